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
			&t.phase, &t.since, &t.address, &t.container, &t.host, &t.node, &t.size, &t.orders, &t.obeying,
			&t.runs, &t.restarts, &t.stopped, &t.stopVersion, &t.verdict, &t.failing, &t.excused, &t.result, &t.lastEnd,
		})
	}
	return &fields{
		&tasks, &m.failures, &m.avoided, &m.started, &m.cluster, &m.stage, &m.gang.assembling, &m.gangRestarts,
		&m.retries, &m.interruptions,
		&m.modelParameters, &m.chiefSucceeded, &m.firstRestart, &m.firstTolerated, &m.draining, &m.halt,
	}
}

// Snapshot gives what [Restore] takes. Orders must not reach a runner before a snapshot that has
// them is stored.
func (m *Machine) Snapshot() ([]byte, error) { return json.Marshal(m.fields()) }

// Restore returns an earlier master's machine, whose first event is [Adopt].
func Restore(spec *jobspec.Spec, seed uint64, snapshot []byte) (*Machine, error) {
	m := New(spec, 0, seed)
	return m, json.Unmarshal(snapshot, m.fields())
}

// Runners lists those that are ready or running.
func (m *Machine) Runners() (runners []control.Runner) {
	m.each((*task).hasRunner, func(t *task) {
		runners = append(runners, control.Runner{Task: t.id, Container: t.container})
	})
	return runners
}

// Starts is how often any one task has been started, at most.
func (m *Machine) Starts() (most int) {
	for _, t := range m.tasks {
		most = max(most, t.runs)
	}
	return most
}

func (t *task) hasRunner() bool { return t.phase == ready || t.phase == running }

func (m *Machine) adopt(event Adopt) {
	m.adopted, m.lastWatch, m.gang.progressed, m.moved = m.now, m.now, m.now, true
	for _, node := range m.avoided {
		m.do(Avoid{node, true})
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
	m.sayf(history.Notice, "carrying on with %s", plural.Count(max(len(m.byContainer)-len(event.Lost), 0), "container"))
	wasHalted := m.halt != nil
	for _, lost := range event.Lost {
		m.containerEnded(lost)
	}
	// YARN has granted the job another attempt, so what took the last master may take tasks too.
	if !wasHalted && m.halt != nil && m.halt.Loss.isInterruption() {
		m.halt.Final = false
	}
}

// adoptTask starts its deadlines anew, since it is not to blame for the time without a master.
func (m *Machine) adoptTask(t *task) {
	news := t.lastEnd
	t.wanted = m.now
	switch {
	case t.hasRunner():
		m.byContainer[t.container], m.given[t.container], t.heard = t, true, m.now
		if !t.stopped.IsZero() {
			t.stopped = m.now
		}
		if t.orders.Run > 0 {
			t.orders.Cluster = m.cluster
		}
		if t.orders.Version > 0 {
			m.do(Order{t.container, t.orders})
		}
		if t.isRunning() || t.result == "" {
			news = history.Event{Container: t.container, Host: t.host}
		}
	case t.isComing():
		// Its ask has gone with the last master. If it has a container, that will be released as surplus.
		m.unplace(t)
	}
	news.Task, news.Address, news.Restarts = t.id, t.address, max(t.runs-1, 0)
	switch {
	case t.isRunning():
		m.record(history.TaskAdopted, news)
	case t.result != "":
		news.Result = t.result
		m.record(history.TaskAdopted, news)
	case t.phase == ready:
		news.Resources = &t.size
		m.record(history.TaskAllocated, news)
		m.record(history.TaskReady, history.Event{Task: t.id, Address: t.address})
	}
	if t.phase == ready {
		t.since = m.now
	}
}
