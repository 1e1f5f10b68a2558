package am

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// recoveryTimeout is the length of the recovery window. It gives a runner the time to notice that its master's
	// node has gone, and to look up the next master.
	recoveryTimeout = 75 * time.Second
	// recoveryNoticeDelay is how long a new master waits before it tells the user that runners are missing.
	recoveryNoticeDelay = 10 * time.Second
)

// A recoveryWindow is the time in which a new master collects the runners' resync states. No runner's call is
// answered until the window is over.
type recoveryWindow struct {
	states chan control.ResyncState
	// over is closed once the state machine has handled its first events.
	over chan struct{}
}

// reregister hands a runner's resync state to awaitRunners, if that still listens, and answers when the recovery
// window is over.
func (m *master) reregister(ctx context.Context, state control.ResyncState) (attempt int, _ error) {
	for states := m.recovery.states; ; states = nil {
		select {
		case states <- state:
		case <-m.recovery.over:
			return m.attempt, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// initMachine restores the last attempt's state machine or, if the job cannot be adopted, makes a new one. It returns
// the events that the machine must handle first.
func (m *master) initMachine(ctx context.Context) []job.Event {
	earlierStarts := m.attempt - 1
	saved, err := m.loadSnapshot(ctx)
	var deferred []job.Event
	if saved != nil && err == nil {
		var states []control.ResyncState
		var lost []job.ContainerEnded
		states, lost, deferred = m.awaitRunners(ctx)
		err = m.adopt(ctx, saved, states)
		if err == nil {
			return slices.Insert(deferred, 0, job.Event(job.Adopt{Lost: lost}))
		}
		earlierStarts = max(earlierStarts, m.machine.Starts())
		for _, each := range states {
			earlierStarts = max(earlierStarts, each.Run)
		}
	}
	switch {
	case ctx.Err() != nil: // this master is about to leave
	case err != nil:
		m.warn("starting all tasks again, since they cannot be adopted: " + err.Error())
	case m.attempt > 1:
		m.record(history.Event{Time: time.Now(), Kind: history.Notice, Text: "starting all tasks again"})
	}
	m.machine = job.New(m.manifest.Spec, earlierStarts, m.manifest.Seed)
	m.feeds.coordinator.Reset()
	return slices.Insert(deferred, 0, job.Event(job.Start{}))
}

// loadSnapshot restores the state machine from the last snapshot. It returns nil if no attempt has saved one.
func (m *master) loadSnapshot(ctx context.Context) (saved *snapshot.Snapshot, err error) {
	if m.snapshotter == nil {
		return nil, nil
	}
	saved, err = m.snapshots.Load(ctx)
	if saved != nil {
		// The part counts are valid even if the tasks cannot be adopted.
		m.feeds.addPartCounts(saved.PartCounts...)
		m.machine, err = job.Restore(m.manifest.Spec, m.manifest.Seed, saved.Job)
	}
	return saved, err
}

// adopt rebuilds the feeds from the snapshot and the runners' log entries. It fails if a runner was told something
// that the snapshot lacks.
func (m *master) adopt(ctx context.Context, saved *snapshot.Snapshot, states []control.ResyncState) error {
	if slices.ContainsFunc(states, func(each control.ResyncState) bool { return each.Needs > saved.Sequence }) {
		return errors.New("the last master could not store all that it told them")
	}
	if err := m.feeds.restore(ctx, saved, states); err != nil {
		return fmt.Errorf("the state of their feeds is damaged: %w", err)
	}
	for _, runner := range m.machine.Runners() {
		m.mailboxes.open(runner.Container)
	}
	m.snapshotter.NoteDurableChange()
	return nil
}

// awaitRunners waits until each runner in the snapshot has re-registered or lost its container. Other events that
// arrive in that time are returned as deferred.
func (m *master) awaitRunners(
	ctx context.Context,
) (states []control.ResyncState, lost []job.ContainerEnded, deferred []job.Event) {
	runners, absent := m.machine.Runners(), map[string]bool{}
	for _, runner := range runners {
		absent[runner.Container] = true
	}
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	for notice := time.After(recoveryNoticeDelay); len(absent) > 0 && ctx.Err() == nil; {
		select {
		case state := <-m.recovery.states:
			if absent[state.Container] {
				delete(absent, state.Container)
				states = append(states, state)
			}
		case event := <-m.events:
			if ended, isEnd := event.(job.ContainerEnded); isEnd && absent[ended.Container] {
				delete(absent, ended.Container)
				lost = append(lost, ended)
			} else if abort, isAbort := event.(job.Abort); isAbort {
				return states, lost, append(deferred, abort)
			} else {
				deferred = append(deferred, event)
			}
		case <-notice:
			text := fmt.Sprintf("waiting up to %s for %s to find this master",
				recoveryTimeout-recoveryNoticeDelay, plural.Count(len(absent), "runner"))
			m.record(history.Event{Time: time.Now(), Kind: history.Notice, Text: text})
		case <-ctx.Done():
		}
	}
	for _, runner := range runners {
		if absent[runner.Container] {
			lost = append(lost, job.ContainerEnded{
				Container: runner.Container, Loss: job.NodeLost, Cause: "did not report to the new application master",
			})
		}
	}
	return states, lost, deferred
}

// startSnapshots saves snapshots in the background. The function that it returns waits for the last durable change to
// be saved, and then stops the saving.
func (m *master) startSnapshots(ctx context.Context) (stop func()) {
	if m.snapshotter == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	var warning sync.Once
	running.Go(func() {
		m.snapshotter.Run(ctx, m.saveSnapshot, func(err error) {
			m.logger.Warn("cannot write a snapshot", zap.Error(err))
			warning.Do(func() {
				m.warn("if the application master fails now, all tasks will be started again: " + err.Error())
			})
		})
	})
	return func() {
		_, _ = m.snapshotter.Await(ctx) // it fails only if ctx has ended
		cancel()
		running.Wait()
	}
}

func (m *master) saveSnapshot(ctx context.Context) (_ control.SequenceNumber, err error) {
	var state snapshot.Snapshot
	m.machineMu.Lock()
	m.snapshotter.Freeze(func(sequence control.SequenceNumber) {
		state, err = m.feeds.snapshot()
		if err == nil {
			state.Sequence = sequence
			state.Job, err = m.machine.Snapshot()
		}
	})
	m.machineMu.Unlock()
	if err == nil {
		err = m.snapshots.Save(ctx, state)
	}
	return state.Sequence, err
}
