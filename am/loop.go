package am

import (
	"context"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/job/resident"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const tickInterval = 250 * time.Millisecond

// loop gives the state machine its events, and carries out its actions. Finished is false if the master has to leave
// the job to the next attempt.
func (m *master) loop(ctx context.Context) (_ job.Finish, finished bool) {
	first := m.initMachine(ctx)
	if ctx.Err() != nil && !m.manifest.Local {
		return job.Finish{}, false // the recovery window was cut short
	}
	stopSnapshots := m.startSnapshots(ctx)
	defer stopSnapshots()
	end := m.handle(first...)
	close(m.recovery.over)

	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	interrupted := ctx.Done()
	for end == nil {
		var event job.Event
		select {
		case event = <-m.events:
		case <-ticker.C:
			event = job.Tick{}
		case <-interrupted:
			if !m.manifest.Local {
				m.warn("the application master has to leave: " + context.Cause(ctx).Error())
				return job.Finish{}, false
			}
			event = job.Abort{Result: history.Killed, Reason: submitterGone}
			interrupted = nil
		}
		end = m.handle(event)
	}
	return *end, true
}

// handle passes events to the state machine. It returns nil until the job has ended.
func (m *master) handle(events ...job.Event) *job.Finish {
	m.machineMu.Lock()
	defer m.machineMu.Unlock()
	for _, event := range events {
		for _, action := range m.machine.Handle(time.Now(), event) {
			if end, isRecord := action.(job.Record); isRecord && end.Kind == history.JobEnded {
				m.snapshotter.NoteDurableChange()
				return new(m.recordEnd(history.Event(end)))
			}
			m.perform(action)
		}
	}
	return nil
}

// perform carries out one action.
func (m *master) perform(action job.Action) {
	// Runners can see the effect of these actions, so the next master must know of them.
	switch action.(type) {
	case job.SetDesiredState, job.RemoveMember, job.RestartMember, job.ResetFeeds, job.Drain:
		m.snapshotter.NoteDurableChange()
	}
	switch action := action.(type) {
	case job.Request:
		m.backend.request(action)
	case job.Withdraw:
		m.backend.withdraw(action)
	case job.Avoid:
		m.backend.avoid(action)
	case job.Launch:
		m.mailboxes.open(action.Container)
		args := control.RunnerArgs(jobmanifest.Executable, action.Task, m.server.Address())
		m.backend.launch(action.Container, action.Task, args)
	case job.SetDesiredState:
		m.mailboxes.find(action.Container).put(action.DesiredState)
	case job.Release:
		m.mailboxes.close(action.Container)
		m.backend.release(action.Container)
	case job.Forget:
		m.mailboxes.close(action.Container)
		m.backend.forget(action.Container)
	case job.RemoveMember:
		m.feeds.depart(action.Task, action.HasFailed)
	case job.RestartMember:
		m.feeds.restart(jobspec.TaskID(action))
	case job.ResetFeeds:
		m.feeds.coordinator.Reset()
	case job.Drain:
		m.feeds.drain()
	case job.Record:
		m.record(history.Event(action))
		if action.Kind == history.TaskStarted || action.Kind == history.TaskAdopted && action.Result == "" {
			m.releasePagesOnce.Do(resident.ReleasePages)
		}
	default:
		panic(fmt.Sprintf("the state machine asked for %T", action))
	}
}
