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

// A phase is a task's place in its life cycle. The package comment has the diagram.
type phase int

const (
	laterStage phase = iota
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
	// since is when the phase began. waitingSince is when the task began to wait for a container.
	phase               phase
	since, waitingSince time.Time

	// ask is the id of the task's last request for a container.
	ask int64
	// address outlasts the container, since the tasks of later stages are told it.
	address string
	placement

	// runs counts the task's starts, and restarts those that counted against its max-restarts.
	runs, restarts int
	activity       control.Activity
	// stopped is when this run was told to stop, and stopVersion is the version of that desired state. If
	// forcedOutcome is set, it is recorded as the run's end in place of a plain stop.
	stopped       time.Time
	stopVersion   int
	forcedOutcome *history.Event
	// failing says that the task's command has failed, and that its runner is still cleaning up.
	failing bool
	// pastDeadline says that the task has outlived a lenient deadline, so the job no longer waits for it.
	pastDeadline bool
	result       history.Result
	// lastEnd is how the task's last run ended. A new master records it again when it adopts the job.
	lastEnd history.Event
}

// placement is a task's current container.
type placement struct {
	container, host, node string
	size                  jobspec.Resources
	desired               control.DesiredState
	// lastHeartbeat is zero until the runner's first heartbeat.
	lastHeartbeat time.Time
	ackedVersion  int
}

func (t *task) isTracked() bool      { return t.kind.Role == jobspec.Tracked && !t.pastDeadline }
func (t *task) isAwaited() bool      { return t.isTracked() && t.phase != ended }
func (t *task) isSidecar() bool      { return t.kind.Role == jobspec.Sidecar }
func (t *task) isRunning() bool      { return t.phase == running }
func (t *task) isWatching() bool     { return t.isRunning() && t.activity.Watching }
func (t *task) lacksContainer() bool { return t.phase == unplaced || t.phase == requested }
func (t *task) isPending() bool      { return t.phase >= unplaced && t.phase <= launching }

func inPhase(p phase) func(*task) bool { return func(t *task) bool { return t.phase == p } }

// Machine is one job's state. It is not safe for concurrent use.
type Machine struct {
	spec        *jobspec.Spec
	tasks       []*task
	byAsk       map[int64]*task
	byContainer map[string]*task
	lastAsk     int64
	// granted has every container that has been granted. leaving has those whose runners were told to leave.
	granted map[string]bool
	leaving []leavingRunner
	// failures counts the failures on each node, and avoided lists the nodes with too many.
	failures map[string]int
	avoided  []string

	// started is when the job started, and adopted is when this master took it over.
	started, adopted time.Time
	// cluster holds the addresses that tasks were last told.
	cluster control.Cluster
	stage   jobspec.Stage
	gang    gang
	// gangRestarts counts all restarts of the gang, and retries those that counted against tony.am.retry-count.
	// interruptions counts the restarts, of the gang or of one task, after a preemption or a lost node.
	gangRestarts, retries, interruptions int
	modelParameters                      string
	chiefSucceeded                       time.Time
	explainedChief, stalled              bool
	firstRestart                         string
	// firstTolerated is the failure to blame if every tracked task fails.
	firstTolerated *failure

	// draining is set by [Stop], and never cleared.
	draining bool
	// lastWatch is when a tracked task last reported that its feed waits for new files.
	lastWatch time.Time

	// halt is set while tasks are being stopped, for a restart or for good.
	halt     *halt
	finished bool

	// These belong to the current call of Handle. changed says that the tasks must be looked at as a whole again.
	now     time.Time
	changed bool
	actions []Action
}

// New returns the state machine of a job whose tasks earlier masters have started earlierStarts times. The seed makes
// this job's waits differ from those of the jobs that it competes with.
func New(spec *jobspec.Spec, earlierStarts int, seed uint64) *Machine {
	m := &Machine{
		spec: spec, gangRestarts: earlierStarts, stage: jobspec.Preprocessing - 1, gang: gang{seed: seed},
		byAsk: map[int64]*task{}, byContainer: map[string]*task{},
		granted: map[string]bool{}, failures: map[string]int{},
	}
	for _, id := range spec.Tasks(func(jobspec.TaskType) bool { return true }) {
		m.tasks = append(m.tasks, &task{id: id, kind: spec.Type(id.Type), runs: earlierStarts})
	}
	return m
}

// Handle takes one event, and returns the actions to carry out. After [Finish] it returns none.
func (m *Machine) Handle(now time.Time, event Event) []Action {
	if m.finished {
		return nil
	}
	m.now, m.actions = now, nil
	switch event := event.(type) {
	case Start:
		m.started, m.changed = now, true
	case Adopt:
		m.adopt(event)
	case Tick:
		m.checkTimes()
	case Granted:
		m.launch(event)
	case Rejected:
		if t := m.byAsk[event.Ask]; t != nil {
			// The cause may be a temporary lack of room, so the request is repeated after a pause.
			delete(m.byAsk, event.Ask)
			m.setPhase(t, unplaced)
			m.gang.pausedUntil = now.Add(rejectionPause)
		}
	case Headroom:
		m.gang.headroom = (*jobspec.Resources)(&event)
	case Reported:
		m.handleHeartbeat(control.Report(event))
	case ContainerEnded:
		m.containerEnded(event)
	case Stop:
		m.drain()
	case Abort:
		m.abort(event.Result, "%s", event.Reason)
	}
	// Most events are heartbeats, which must not cost a look at every task.
	for m.changed && !m.finished {
		m.changed = false
		if m.halt != nil {
			m.advanceHalt()
		} else {
			m.advance()
		}
	}
	return m.actions
}

// advance takes the steps that depend on all tasks: it ends a stage, requests containers and opens the barrier.
func (m *Machine) advance() {
	if !m.any(func(t *task) bool { return t.isAwaited() && t.phase != laterStage }) {
		m.endStage()
		return
	}
	if !m.now.Before(m.gang.pausedUntil) {
		m.each(inPhase(unplaced), m.request)
	}
	if m.gang.assembling && m.any((*task).isPending) {
		return
	}
	m.gang.assembling = false
	if m.any(inPhase(ready)) {
		m.startReady()
	}
}

func (m *Machine) endStage() {
	if m.stage < jobspec.Training {
		m.stage++
		m.changed = true
		m.each(func(t *task) bool { return t.kind.Stage == m.stage }, m.needContainer)
		m.beginAssembly()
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

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) record(kind history.Kind, event history.Event) {
	event.Kind, event.Time = kind, m.now
	m.emit(Record(event))
}

func (m *Machine) recordf(kind history.Kind, format string, args ...any) {
	m.record(kind, history.Event{Text: fmt.Sprintf(format, args...)})
}

func (m *Machine) setPhase(t *task, to phase) {
	t.phase, t.since = to, m.now
	m.changed = true
}

// setDesired changes a runner's desired state, and sends it under a new version.
func (m *Machine) setDesired(t *task, change func(*control.DesiredState)) {
	t.desired.Version++
	change(&t.desired)
	m.emit(SetDesiredState{t.container, t.desired})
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
	const maxNames = 5
	var names []string
	m.each(match, func(t *task) { names = append(names, t.id.String()) })
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}
