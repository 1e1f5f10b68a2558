package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

type phase int

const (
	later phase = iota
	unplaced
	requested
	launching
	ready
	running
	ended
)

type task struct {
	id   jobspec.TaskID
	kind jobspec.TaskType
	// phase began at since. wanted is when the task came to need the container that it lacks.
	phase         phase
	since, wanted time.Time

	ask int64
	// address outlasts the container, since later stages are told it.
	address string
	placement

	// runs counts its starts, and restarts those that its own budget has paid for.
	runs, restarts int
	activity       control.Activity
	// stopped is when this run was ordered to stop, in orders of stopVersion. If verdict is set, that
	// is how the run is to count.
	stopped     time.Time
	stopVersion int
	verdict     *history.Event
	// failing says that its command has failed, and that its runner is cleaning up.
	failing bool
	// excused tasks are no longer waited for.
	excused bool
	result  history.Result
	// lastEnd is what the next master repeats of it.
	lastEnd history.Event
}

// placement is a task's current container.
type placement struct {
	container, host, node string
	size                  jobspec.Resources
	orders                control.Orders
	// heard is zero until the runner's first report.
	heard   time.Time
	obeying int
}

func (t *task) isTracked() bool  { return t.kind.Role == jobspec.Tracked && !t.excused }
func (t *task) isAwaited() bool  { return t.isTracked() && t.phase != ended }
func (t *task) isSidecar() bool  { return t.kind.Role == jobspec.Sidecar }
func (t *task) isRunning() bool  { return t.phase == running }
func (t *task) isWatching() bool { return t.isRunning() && t.activity.Watching }
func (t *task) lacksRoom() bool  { return t.phase == unplaced || t.phase == requested }
func (t *task) isComing() bool   { return t.phase >= unplaced && t.phase <= launching }

func inPhase(p phase) func(*task) bool { return func(t *task) bool { return t.phase == p } }

// Machine is one job's state. It is not safe for concurrent use.
type Machine struct {
	spec        *jobspec.Spec
	tasks       []*task
	byAsk       map[int64]*task
	byContainer map[string]*task
	lastAsk     int64
	// given has every container that has been granted, and leaving those that have been told to
	// leave, with the time.
	given   map[string]bool
	leaving []departure
	// failures counts by node, and avoided lists the nodes with too many.
	failures map[string]int
	avoided  []string

	// started is when the job did, and adopted when this master took it over.
	started, adopted time.Time
	// cluster is what tasks were last told.
	cluster control.Cluster
	stage   jobspec.Stage
	gang    gang
	// gangRestarts counts all, retries those that the budget has paid for.
	gangRestarts, retries, interruptions int
	modelParameters                      string
	chiefSucceeded                       time.Time
	explainedChief, stalled              bool
	firstRestart                         string
	// firstTolerated is the failure to blame if every tracked task fails.
	firstTolerated *failure

	// draining is set for good by Stop.
	draining bool
	// lastWatch is when a task that the job waits for last said that it waits for files.
	lastWatch time.Time

	// halt is set while tasks are being stopped, for a restart or for good.
	halt     *halt
	finished bool

	// These belong to the current call of Handle.
	now     time.Time
	moved   bool
	actions []Action
}

// New returns the machine of a job that earlier application masters have started so many times.
// The seed tells it from the jobs that it competes with.
func New(spec *jobspec.Spec, earlierStarts int, seed uint64) *Machine {
	m := &Machine{
		spec: spec, gangRestarts: earlierStarts, stage: jobspec.Preprocessing - 1, gang: gang{seed: seed},
		byAsk: map[int64]*task{}, byContainer: map[string]*task{}, given: map[string]bool{}, failures: map[string]int{},
	}
	for _, id := range spec.Tasks(func(jobspec.TaskType) bool { return true }) {
		m.tasks = append(m.tasks, &task{id: id, kind: spec.Type(id.Type), runs: earlierStarts})
	}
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
		m.started, m.moved = now, true
	case Adopt:
		m.adopt(event)
	case Tick:
		m.checkTimes()
	case Granted:
		m.launch(event)
	case Rejected:
		if t := m.byAsk[event.Ask]; t != nil {
			// The cause may be a passing lack of room.
			delete(m.byAsk, event.Ask)
			m.move(t, unplaced)
			m.gang.pausedUntil = now.Add(rejectionPause)
		}
	case Headroom:
		m.gang.headroom = (*jobspec.Resources)(&event)
	case Reported:
		m.hear(control.Report(event))
	case ContainerEnded:
		m.containerEnded(event)
	case Stop:
		m.drain()
	case Abort:
		m.abort(event.Result, "%s", event.Reason)
	}
	// Most events are heartbeats, which must not cost a look at every task.
	for m.moved && !m.finished {
		m.moved = false
		if m.halt != nil {
			m.advanceHalt()
		} else {
			m.advance()
		}
	}
	return m.actions
}

// advance takes the steps that depend on all tasks.
func (m *Machine) advance() {
	if !m.any(func(t *task) bool { return t.isAwaited() && t.phase != later }) {
		m.endStage()
		return
	}
	if !m.now.Before(m.gang.pausedUntil) {
		m.each(inPhase(unplaced), m.request)
	}
	if m.gang.assembling && m.any((*task).isComing) {
		return
	}
	m.gang.assembling = false
	if m.any(inPhase(ready)) {
		m.startReady()
	}
}

func (m *Machine) endStage() {
	if m.stage < jobspec.Training {
		m.stage, m.moved = m.stage+1, true
		m.each(func(t *task) bool { return t.kind.Stage == m.stage }, m.want)
		m.assemble()
		return
	}
	if m.firstTolerated != nil && !m.any(func(t *task) bool {
		return t.kind.Role == jobspec.Tracked && t.kind.Stage != jobspec.Preprocessing && t.result != history.Failed
	}) {
		m.haltFor(*m.firstTolerated)
		return
	}
	m.abort(history.Succeeded, "")
}

func (m *Machine) do(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) record(kind history.Kind, event history.Event) {
	event.Kind, event.Time = kind, m.now
	m.do(Record(event))
}

func (m *Machine) sayf(kind history.Kind, format string, args ...any) {
	m.record(kind, history.Event{Text: fmt.Sprintf(format, args...)})
}

func (m *Machine) move(t *task, to phase) { t.phase, t.since, m.moved = to, m.now, true }

func (m *Machine) order(t *task, change func(*control.Orders)) {
	t.orders.Version++
	change(&t.orders)
	m.do(Order{t.container, t.orders})
}

func (m *Machine) any(match func(*task) bool) bool { return slices.ContainsFunc(m.tasks, match) }

func (m *Machine) each(match func(*task) bool, act func(*task)) {
	for _, t := range m.tasks {
		if match(t) {
			act(t)
		}
	}
}

func (m *Machine) names(match func(*task) bool) string {
	const mostNames = 5
	var names []string
	m.each(match, func(t *task) { names = append(names, t.id.String()) })
	if len(names) > mostNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames], ", "), len(names)-mostNames)
	}
	return strings.Join(names, ", ")
}
