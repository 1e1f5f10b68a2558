package am

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/remote"
)

const followBytes = 4 << 20

func (m *master) route() {
	control.Handle(m.server, control.Enrol, m.enrol)
	control.HandleRunners(m.server, m.attempt, control.Sync, m.sync)
	control.HandleRunners(m.server, m.attempt, control.Print, m.print)
	control.Handle(m.server, control.Follow, func(ctx context.Context,
		after history.Position) ([]history.Event, error) {
		return m.log.After(ctx, after, followBytes)
	})
	control.Handle(m.server, control.Events, func(context.Context, control.Nothing) ([]history.Event, error) {
		return m.log.Events(), nil
	})
	control.Handle(m.server, control.Kill, func(_ context.Context, reason string) (control.Nothing, error) {
		m.post(job.Abort{Result: history.Killed, Reason: reason})
		return control.Nothing{}, nil
	})
	control.Handle(m.server, control.Stop, func(context.Context, control.Nothing) (control.Nothing, error) {
		m.post(job.Stop{})
		return control.Nothing{}, nil
	})
	remote.Handle(m.server, m.attempt, m.findMember)
}

// findMember gives a runner's call its view of the shared feeds.
func (m *master) findMember(caller control.Runner) (remote.Member, error) {
	index, shares := m.feeds.sharers[caller.Task]
	if !shares || m.mailboxes.find(caller.Container) == nil {
		return remote.Member{}, fmt.Errorf("%s has no part in the job's feeds", caller.Task)
	}
	current := m.feeds.current.Load()
	return remote.Member{
		Splits: current.splits.Member(index),
		Pieces: current.pieces.Member(index),
		Commit: func(ctx context.Context, entry remote.LogEntry) (control.Receipt, error) {
			return m.commit(ctx, current, entry)
		},
	}, nil
}

// commit makes sure that the next master can learn of a feed's call. It waits for a snapshot of any durable change,
// and puts the call's log entry in the receipt, for the runner to keep.
func (m *master) commit(ctx context.Context, current *shares, entry remote.LogEntry) (control.Receipt, error) {
	if m.keeper == nil {
		return control.Receipt{}, nil
	}
	stamp := m.keeper.Stamp()
	current.reportLandmarks(m.keeper)
	receipt, err := m.keeper.Await(ctx)
	if err == nil && !entry.IsEmpty() {
		receipt.Deed = &control.Deed{Stamp: stamp, Slot: entry.CompactionKey()}
		receipt.Deed.Content, err = json.Marshal(entry)
	}
	return receipt, err
}

func (m *master) sync(
	ctx context.Context, caller control.Runner, report control.Report,
) (control.Tidings, control.Receipt, error) {
	box := m.mailboxes.find(caller.Container)
	if box == nil {
		// It has been given up on, or has not been adopted.
		return control.Tidings{
			Orders: control.Orders{Version: math.MaxInt32, Stop: true, Leave: true},
		}, control.Receipt{}, nil
	}
	report.Runner = caller
	if report.Activity.Latest.Seconds > 0 {
		m.series.Add(history.RunID{Task: caller.Task, Restarts: report.Run - 1}, report.Activity.Usage,
			report.Activity.Latest)
	}
	m.feeds.addTallies(report.Results...)
	m.post(job.Reported(report))
	ctx, cancel := context.WithTimeout(ctx, m.heartbeatHold())
	defer cancel()
	if orders := box.await(ctx, report.Obeying); orders.Version > 0 {
		if receipt, err := m.keeper.Await(ctx); err == nil {
			return control.Tidings{Orders: orders, Archived: m.archiver.Archived()}, receipt, nil
		}
	}
	return control.Tidings{Archived: m.archiver.Archived()}, m.keeper.Receipt(), nil
}

// heartbeatHold keeps a big job to about a thousand heartbeats a second. News does not wait for one.
func (m *master) heartbeatHold() time.Duration {
	spec := m.manifest.Spec
	return max(spec.HeartbeatInterval, min(time.Duration(spec.Size())*time.Millisecond, spec.MaxSilence()/5))
}

func (m *master) print(
	_ context.Context, caller control.Runner, lines control.Lines,
) (history.Position, control.Receipt, error) {
	if box := m.mailboxes.find(caller.Container); box != nil && lines.Attempt == m.attempt {
		box.once(lines.Number, func() { m.log.Append(lines.Events...) })
	}
	return m.log.End(), control.Receipt{}, nil
}
