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
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/remote"
)

const followBytes = 4 << 20

// route registers the handlers of the control channel's calls.
func (m *master) route() {
	control.Handle(m.server, control.Reregister, m.reregister)
	control.HandleRunners(m.server, m.attempt, control.Heartbeat, m.heartbeat)
	control.HandleRunners(m.server, m.attempt, control.Print, m.print)
	control.Handle(m.server, control.Follow, m.follow)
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
	control.HandleRunners(m.server, m.attempt, remote.Endpoint, m.serveFeed)
	m.routePasses()
}

func (m *master) follow(ctx context.Context, after history.Position) ([]history.Event, error) {
	return m.log.After(ctx, after, followBytes)
}

// serveFeed answers a runner's request about a shared feed, and makes sure that the next master can learn of it. It
// waits for a snapshot of any durable change, and puts the request's log entry in the receipt, for the runner to keep.
func (m *master) serveFeed(
	ctx context.Context, caller control.Runner, request core.Request,
) (response core.Response, receipt control.Receipt, err error) {
	index, isSharer := m.feeds.sharerIndex[caller.Task]
	if !isSharer || m.mailboxes.find(caller.Container) == nil {
		return response, receipt, fmt.Errorf("%s has no part in the job's feeds", caller.Task)
	}
	response, err = m.feeds.coordinator.Task(index)(ctx, request)
	if err != nil || m.snapshotter == nil {
		return response, receipt, err
	}
	sequence := m.snapshotter.NextSequence()
	m.feeds.reportDurableChanges(m.snapshotter)
	receipt, err = m.snapshotter.Await(ctx)
	if entry := core.EntryOf(request, response); err == nil && entry != nil {
		receipt.Entry = &control.LogEntry{Sequence: sequence, CompactionKey: entry.CompactionKey()}
		receipt.Entry.Content, err = json.Marshal(entry)
	}
	return response, receipt, err
}

// heartbeat passes a runner's report to the state machine. It answers as soon as there is a newer desired state, or
// else after heartbeatHold.
func (m *master) heartbeat(
	ctx context.Context, caller control.Runner, report control.Report,
) (control.HeartbeatResponse, control.Receipt, error) {
	box := m.mailboxes.find(caller.Container)
	if box == nil {
		// The master has released this container, or has not adopted it, so the runner must leave.
		leave := control.DesiredState{Version: math.MaxInt32, Stop: true, Leave: true}
		return control.HeartbeatResponse{Desired: leave}, control.Receipt{}, nil
	}
	report.Runner = caller
	if report.Activity.Latest.Seconds > 0 {
		run := history.RunID{Task: caller.Task, Restarts: report.Run - 1}
		m.series.Add(run, report.Activity.Usage, report.Activity.Latest)
	}
	m.feeds.addPartCounts(report.PartCounts...)
	m.post(job.Reported(report))
	ctx, cancel := context.WithTimeout(ctx, m.heartbeatHold())
	defer cancel()
	if desired := box.await(ctx, report.AckedVersion); desired.Version > 0 {
		if receipt, err := m.snapshotter.Await(ctx); err == nil {
			return control.HeartbeatResponse{Desired: desired, Archived: m.archiver.Archived()}, receipt, nil
		}
	}
	return control.HeartbeatResponse{Archived: m.archiver.Archived()}, m.snapshotter.Receipt(), nil
}

// heartbeatHold is how long a heartbeat's response may be held back. It keeps a big job to about a thousand
// heartbeats a second. A new desired state is never held back.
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
