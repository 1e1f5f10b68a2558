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
	// rollCallTimeout lets a runner notice that its master's node has gone, and look the next one up.
	rollCallTimeout = 75 * time.Second
	// absenceNotice is when the job says whom it waits for.
	absenceNotice = 10 * time.Second
)

// A rollCall gathers the runners' testimonies, and holds their calls back until the job is under way.
type rollCall struct {
	testimonies chan control.Testimony
	// over is closed then.
	over chan struct{}
}

func (m *master) enrol(ctx context.Context, testimony control.Testimony) (attempt int, _ error) {
	for testimonies := m.rollCall.testimonies; ; testimonies = nil {
		select {
		case testimonies <- testimony:
		case <-m.rollCall.over:
			return m.attempt, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// begin gives the job its machine, and returns that one's first events.
func (m *master) begin(ctx context.Context) []job.Event {
	earlierStarts := m.attempt - 1
	saved, err := m.inherit(ctx)
	var meanwhile []job.Event
	if saved != nil && err == nil {
		var testimonies []control.Testimony
		var lost []job.ContainerEnded
		testimonies, lost, meanwhile = m.callRoll(ctx)
		err = m.adopt(ctx, saved, testimonies)
		if err == nil {
			return slices.Insert(meanwhile, 0, job.Event(job.Adopt{Lost: lost}))
		}
		earlierStarts = max(earlierStarts, m.machine.Starts())
		for _, each := range testimonies {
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
	m.feeds.reset()
	return slices.Insert(meanwhile, 0, job.Event(job.Start{}))
}

func (m *master) inherit(ctx context.Context) (saved *snapshot.Checkpoint, err error) {
	if m.keeper == nil {
		return nil, nil
	}
	saved, err = m.shelf.Load(ctx)
	if saved != nil {
		m.feeds.addTallies(saved.Results...) // they hold even if the tasks cannot be adopted
		m.machine, err = job.Restore(m.manifest.Spec, m.manifest.Seed, saved.Job)
	}
	return saved, err
}

func (m *master) adopt(ctx context.Context, saved *snapshot.Checkpoint, testimonies []control.Testimony) error {
	if slices.ContainsFunc(testimonies, func(each control.Testimony) bool { return each.Needs > saved.Stamp }) {
		return errors.New("the last master could not store all that it told them")
	}
	if err := m.feeds.restore(ctx, saved, testimonies); err != nil {
		return fmt.Errorf("the state of their feeds is damaged: %w", err)
	}
	for _, runner := range m.machine.Runners() {
		m.mailboxes.open(runner.Container)
	}
	m.keeper.Landmark()
	return nil
}

// callRoll waits for each inherited runner to testify, or for its container to end.
func (m *master) callRoll(
	ctx context.Context,
) (testimonies []control.Testimony, lost []job.ContainerEnded, meanwhile []job.Event) {
	runners, absent := m.machine.Runners(), map[string]bool{}
	for _, runner := range runners {
		absent[runner.Container] = true
	}
	ctx, giveUp := context.WithTimeout(ctx, rollCallTimeout)
	defer giveUp()
	for notice := time.After(absenceNotice); len(absent) > 0 && ctx.Err() == nil; {
		select {
		case testimony := <-m.rollCall.testimonies:
			if absent[testimony.Container] {
				delete(absent, testimony.Container)
				testimonies = append(testimonies, testimony)
			}
		case event := <-m.events:
			if ended, isEnd := event.(job.ContainerEnded); isEnd && absent[ended.Container] {
				delete(absent, ended.Container)
				lost = append(lost, ended)
			} else if abort, isAbort := event.(job.Abort); isAbort {
				return testimonies, lost, append(meanwhile, abort)
			} else {
				meanwhile = append(meanwhile, event)
			}
		case <-notice:
			m.record(history.Event{Time: time.Now(), Kind: history.Notice, Text: fmt.Sprintf(
				"waiting up to %s for %s to find this master",
				rollCallTimeout-absenceNotice, plural.Count(len(absent), "runner"))})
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
	return testimonies, lost, meanwhile
}

// keepCheckpoints returns what ends that, after the last landmark.
func (m *master) keepCheckpoints(ctx context.Context) (stop func()) {
	if m.keeper == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var keeping sync.WaitGroup
	var warning sync.Once
	keeping.Go(func() {
		m.keeper.Run(ctx, m.saveCheckpoint, func(err error) {
			m.logger.Warn("cannot write a checkpoint", zap.Error(err))
			warning.Do(func() {
				m.warn("if the application master fails now, all tasks will be started again: " + err.Error())
			})
		})
	})
	return func() {
		_, _ = m.keeper.Await(ctx) // which has not ended
		cancel()
		keeping.Wait()
	}
}

func (m *master) saveCheckpoint(ctx context.Context) (_ control.Stamp, err error) {
	var state snapshot.Checkpoint
	m.turn.Lock()
	m.keeper.Freeze(func(stamp control.Stamp) {
		state, err = m.feeds.snapshot()
		if err == nil {
			state.Stamp = stamp
			state.Job, err = m.machine.Snapshot()
		}
	})
	m.turn.Unlock()
	if err == nil {
		err = m.shelf.Save(ctx, state)
	}
	return state.Stamp, err
}
