package am

import (
	"context"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/resident"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const tickInterval = 250 * time.Millisecond

// loop feeds the machine its events, and carries out its actions.
func (m *master) loop(ctx context.Context) (_ job.Finish, finished bool) {
	first := m.begin(ctx)
	if ctx.Err() != nil && !m.manifest.Local {
		return job.Finish{}, false // the roll call was cut short
	}
	defer m.keepCheckpoints(ctx)()
	end := m.handle(first...)
	close(m.rollCall.over)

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
			event, interrupted = job.Abort{Result: history.Killed, Reason: "its submitter went away"}, nil
		}
		end = m.handle(event)
	}
	return *end, true
}

// handle returns the job's end, once it has come.
func (m *master) handle(events ...job.Event) *job.Finish {
	m.turn.Lock()
	defer m.turn.Unlock()
	for _, event := range events {
		for _, action := range m.machine.Handle(time.Now(), event) {
			if end, isRecord := action.(job.Record); isRecord && end.Kind == history.JobEnded {
				m.keeper.Landmark()
				return new(m.recordEnd(history.Event(end)))
			}
			m.perform(action)
		}
	}
	return nil
}

func (m *master) perform(action job.Action) {
	switch action.(type) {
	case job.Order, job.Depart, job.Reset, job.Drain:
		m.keeper.Landmark()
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
		m.backend.launch(action.Container, action.Task,
			[]string{staging.Executable, "container", "--task", action.Task.String(), "--master", m.server.Address()})
	case job.Order:
		m.mailboxes.find(action.Container).put(action.Orders)
	case job.Release:
		m.mailboxes.close(action.Container)
		m.backend.release(action.Container)
	case job.Forget:
		m.mailboxes.close(action.Container)
		m.backend.forget(action.Container)
	case job.Depart:
		m.feeds.depart(jobspec.TaskID(action))
	case job.Reset:
		if action.Type != "" {
			m.feeds.restart(jobspec.TaskID(action))
		} else {
			m.feeds.reset()
		}
	case job.Drain:
		m.feeds.drain()
	case job.Record:
		m.record(history.Event(action))
		if action.Kind == history.TaskStarted || action.Kind == history.TaskAdopted && action.Result == "" {
			m.startedUp.Do(resident.Shed)
		}
	default:
		panic(fmt.Sprintf("the state machine asked for %T", action))
	}
}
