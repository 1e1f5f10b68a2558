package job

import (
	"encoding/json"
	"errors"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A fields list points at what a snapshot keeps, in order. All masters of a job are one program, so
// the values need no names.
type fields []any

func (f fields) UnmarshalJSON(text []byte) error {
	var values []json.RawMessage
	err := json.Unmarshal(text, &values)
	if err == nil && len(values) != len(f) {
		return errors.New("it is of another job or release")
	}
	for i := 0; i < len(values) && err == nil; i++ {
		err = json.Unmarshal(values[i], f[i])
	}
	return err
}

func (m *Machine) fields() *fields {
	var tasks fields
	for _, t := range m.tasks {
		tasks = append(tasks, &fields{
			&t.phase, &t.since, &t.address, &t.container, &t.host, &t.node, &t.size, &t.desired, &t.ackedVersion,
			&t.runs, &t.restarts, &t.stopped, &t.stopVersion, &t.forcedOutcome,
			&t.failing, &t.pastDeadline, &t.result, &t.lastEnd,
		})
	}
	return &fields{
		&tasks, &m.failures, &m.avoided, &m.started, &m.cluster, &m.stage, &m.gang.assembling, &m.gangRestarts,
		&m.retries, &m.interruptions, &m.modelParameters, &m.chiefSucceeded, &m.firstRestart, &m.firstTolerated,
		&m.draining, &m.halt,
	}
}

// Snapshot encodes the state for [Restore]. A desired state must not reach a runner before a snapshot that includes
// it is stored.
func (m *Machine) Snapshot() ([]byte, error) { return json.Marshal(m.fields()) }

// Restore returns an earlier master's state machine. Its first event must be [Adopt].
func Restore(spec *jobspec.Spec, seed uint64, snapshot []byte) (*Machine, error) {
	m := New(spec, 0, seed)
	return m, json.Unmarshal(snapshot, m.fields())
}

// Runners lists the runners whose tasks are ready or running.
func (m *Machine) Runners() (runners []control.Runner) {
	m.each((*task).hasRunner, func(t *task) {
		runners = append(runners, control.Runner{Task: t.id, Container: t.container})
	})
	return runners
}

// Starts is the highest number of times that any task has been started.
func (m *Machine) Starts() (most int) {
	for _, t := range m.tasks {
		most = max(most, t.runs)
	}
	return most
}

func (t *task) hasRunner() bool { return t.phase == ready || t.phase == running }

func (m *Machine) adopt(event Adopt) {
	m.adopted = m.now
	m.lastWatch = m.now
	m.gang.progressed = m.now
	m.changed = true
	for _, node := range m.avoided {
		m.emit(Avoid{node, true})
	}
	for _, t := range m.tasks {
		m.adoptTask(t)
	}
	if m.halt != nil {
		m.halt.Began = m.now
	}
	if m.draining {
		m.announceDrain()
	}
	kept := max(len(m.byContainer)-len(event.Lost), 0)
	m.recordf(history.Notice, "carrying on with %s", plural.Count(kept, "container"))
	wasHalted := m.halt != nil
	for _, lost := range event.Lost {
		m.containerEnded(lost)
	}
	// Whatever ended the last master may have ended tasks too. YARN has granted the job another attempt, so the gang
	// restarts even without retries.
	if !wasHalted && m.halt != nil && m.halt.Loss.isInterruption() {
		m.halt.Final = false
	}
}

// adoptTask repeats a task's desired state, and records where the task stands. It restarts the task's timeouts, since
// the task is not to blame for the time without a master.
func (m *Machine) adoptTask(t *task) {
	event := t.lastEnd
	t.waitingSince = m.now
	switch {
	case t.hasRunner():
		m.byContainer[t.container] = t
		m.granted[t.container] = true
		t.lastHeartbeat = m.now
		if !t.stopped.IsZero() {
			t.stopped = m.now
		}
		if t.desired.Run > 0 {
			t.desired.Cluster = m.cluster
		}
		if t.desired.Version > 0 {
			m.emit(SetDesiredState{t.container, t.desired})
		}
		if t.isRunning() || t.result == "" {
			event = history.Event{Container: t.container, Host: t.host}
		}
	case t.isPending():
		// The task's request was lost with the last master. If it was granted a container, that container is released
		// when YARN reports it.
		m.unplace(t)
	}
	event.Task = t.id
	event.Address = t.address
	event.Restarts = max(t.runs-1, 0)
	switch {
	case t.isRunning():
		m.record(history.TaskAdopted, event)
	case t.result != "":
		event.Result = t.result
		m.record(history.TaskAdopted, event)
	case t.phase == ready:
		event.Resources = &t.size
		m.record(history.TaskAllocated, event)
		m.record(history.TaskReady, history.Event{Task: t.id, Address: t.address})
	}
	if t.phase == ready {
		t.since = m.now
	}
}
