package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
)

type phase int

const (
	requested phase = iota
	launching
	ready
	running
	ended
	phaseCount
)

type task struct {
	id   jobspec.TaskID
	kind jobspec.TaskType
	// ask is the task's index plus one.
	ask   int64
	phase phase

	container, host, address string
	// heard is the time of the last report or, before the first, of the launch.
	heard  time.Time
	orders control.Orders
}

// Machine is one job's state. It is not safe for concurrent use.
type Machine struct {
	spec        *jobspec.Spec
	tasks       []*task
	byContainer map[string]*task
	inPhase     [phaseCount]int
	trackedLeft int

	started, chiefSucceeded time.Time
	// cluster is nil until the gang barrier opens.
	cluster                                      map[string][]string
	explainedWait, explainedChief, explainedStop bool
	// result is nil until it is decided.
	result   *history.Event
	decided  time.Time
	finished bool

	// now and actions belong to the current call of Handle.
	now     time.Time
	actions []Action
}

// New returns the machine of a job whose tasks have been started restarts times before.
func New(spec *jobspec.Spec, restarts int) *Machine {
	m := &Machine{spec: spec, byContainer: map[string]*task{}}
	for _, id := range spec.Tasks(func(jobspec.TaskType) bool { return true }) {
		added := &task{id: id, kind: spec.Type(id.Type), ask: int64(len(m.tasks) + 1), orders: control.Orders{Restarts: restarts}}
		m.tasks = append(m.tasks, added)
		if added.kind.Role == jobspec.Tracked {
			m.trackedLeft++
		}
	}
	m.inPhase[requested] = len(m.tasks)
	return m
}

// Handle returns what to do about an event. After Finish that is nothing.
func (m *Machine) Handle(now time.Time, event Event) []Action {
	if m.finished {
		return nil
	}
	m.now, m.actions = now, nil
	switch event := event.(type) {
	case Start:
		m.started = now
		for _, t := range m.tasks {
			m.do(Request{t.ask, t.kind.Resources})
		}
	case Tick:
		m.checkTimes()
	case Granted:
		m.launch(event)
	case Reported:
		m.hear(control.Report(event))
	case ContainerEnded:
		if t := m.byContainer[event.Container]; t != nil && t.phase != ended {
			m.lose(t, "its container "+event.Cause)
		}
	case Abort:
		m.decide(history.Event{Result: event.Result, Text: event.Reason})
	}
	m.advance()
	return m.actions
}

func (m *Machine) do(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) record(kind history.Kind, event history.Event) {
	event.Kind, event.Time = kind, m.now
	m.do(Record(event))
}

func (m *Machine) move(t *task, to phase) {
	m.inPhase[t.phase]--
	m.inPhase[to]++
	t.phase = to
}

func (m *Machine) order(t *task, change func(*control.Orders)) {
	t.orders.Version++
	change(&t.orders)
	m.do(Order{t.container, t.orders})
}

func (m *Machine) launch(grant Granted) {
	if m.byContainer[grant.Container] != nil {
		return
	}
	if grant.Ask < 1 || grant.Ask > int64(len(m.tasks)) || m.tasks[grant.Ask-1].phase != requested {
		m.do(Release{grant.Container})
		return
	}
	t := m.tasks[grant.Ask-1]
	t.container, t.host, t.heard = grant.Container, grant.Host, m.now
	m.byContainer[t.container] = t
	m.move(t, launching)
	m.record(history.TaskAllocated, history.Event{Task: t.id, Container: t.container, Host: t.host, Resources: &grant.Resources})
	if grant.Resources.GPUs < t.kind.Resources.GPUs {
		// YARN drops a resource type that it does not know, and grants the rest.
		m.lose(t, fmt.Sprintf("it asked for %s and was granted %d; is yarn.io/gpu among the cluster's resource types?",
			jobspec.Count(t.kind.Resources.GPUs, "GPU"), grant.Resources.GPUs))
		return
	}
	m.do(Launch{t.id, t.container})
}

func (m *Machine) hear(report control.Report) {
	t := m.byContainer[report.Container]
	if t == nil || t.phase == ended {
		return
	}
	t.heard = m.now
	switch end := report.End; {
	case end == nil && report.Failure != nil:
		m.blame(t, failureOf(report.Failure))
	case end == nil:
		if t.phase == launching {
			t.address = report.Address
			m.move(t, ready)
			m.record(history.TaskReady, history.Event{Task: t.id, Address: t.address})
		}
	case end.Stopped && m.result != nil:
		m.end(t, history.Event{Result: history.Stopped, Exit: end.Exit})
	case end.Exit == nil:
		m.end(t, history.Event{Result: history.Failed, Text: end.Problem})
	case end.Exit.Code != 0:
		m.end(t, failureOf(end.Exit))
	default:
		m.end(t, history.Event{Result: history.Succeeded, Exit: end.Exit})
	}
}

func failureOf(exit *history.Exit) history.Event {
	text := fmt.Sprintf("exit code %d", exit.Code)
	if exit.Signal != "" {
		text = fmt.Sprintf("killed by %s (%s)", exit.Signal, text)
	}
	return history.Event{Result: history.Failed, Exit: exit, Text: text}
}

// blame fails the job for a task's failure, or completes the account of the one that has.
func (m *Machine) blame(t *task, how history.Event) {
	how.Task, how.Host, how.Text = t.id, t.host, fmt.Sprintf("%s on %s failed: %s", t.id, t.host, how.Text)
	if m.result != nil && m.result.Task == t.id {
		m.result = &how
	} else if t.kind.Role != jobspec.Sidecar {
		m.decide(how)
	}
}

// lose ends a task whose runner will not say how it ended.
func (m *Machine) lose(t *task, cause string) {
	m.do(Release{t.container})
	if m.result != nil {
		m.end(t, history.Event{Result: history.Stopped, Text: cause})
	} else {
		m.end(t, history.Event{Result: history.Failed, Text: cause})
	}
}

func (m *Machine) end(t *task, how history.Event) {
	m.move(t, ended)
	how.Task, how.Host = t.id, t.host
	m.record(history.TaskEnded, how)
	switch {
	case how.Result == history.Failed:
		m.blame(t, how)
	case how.Result != history.Succeeded || t.kind.Role != jobspec.Tracked || m.result != nil:
	case m.trackedLeft == 1:
		m.decide(history.Event{Result: history.Succeeded})
	default:
		m.trackedLeft--
		if m.spec.IsChief(t.id) {
			m.chiefSucceeded = m.now
			for _, other := range m.tasks {
				if other.phase == running {
					m.order(other, func(o *control.Orders) { o.TrainingDone = true })
				}
			}
		}
	}
}

// decide fixes the job's result, unless it is fixed, and stops what remains.
func (m *Machine) decide(result history.Event) {
	if m.result != nil {
		return
	}
	m.result, m.decided = &result, m.now
	for _, t := range m.tasks {
		switch t.phase {
		case requested:
			m.do(Withdraw{t.ask, t.kind.Resources})
			m.move(t, ended)
		case launching:
			m.lose(t, "it had not started")
		case ready, running:
			m.order(t, func(o *control.Orders) { o.Stop = true })
		}
	}
}

// advance takes the steps that wait for all tasks.
func (m *Machine) advance() {
	if m.result != nil && m.inPhase[ended] == len(m.tasks) {
		m.finished = true
		m.record(history.JobEnded, *m.result)
		reason := m.result.Text
		if m.result.Exit != nil {
			reason = strings.Join(append([]string{reason}, m.result.Exit.Stderr...), "\n")
		}
		m.do(Finish{m.result.Result, reason})
	}
	if m.result == nil && m.cluster == nil && m.inPhase[requested]+m.inPhase[launching] == 0 {
		m.openBarrier()
	}
}

func (m *Machine) openBarrier() {
	m.cluster = map[string][]string{}
	for _, t := range m.tasks {
		m.cluster[t.id.Type] = append(m.cluster[t.id.Type], t.address)
	}
	for _, t := range m.tasks {
		if t.phase == ready {
			m.move(t, running)
			m.record(history.TaskStarted, history.Event{Task: t.id, Address: t.address})
			m.order(t, func(o *control.Orders) { o.Cluster = m.cluster })
		}
	}
}
