package job

import (
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A failure is why a task or the gang cannot go on.
type failure struct {
	history.Event
	Loss Loss
	Node string
}

func (m *Machine) addresses() map[string][]string {
	addresses := map[string][]string{}
	m.each(func(t *task) bool { return t.address != "" && t.kind.Name != jobspec.Solo }, func(t *task) {
		addresses[t.id.Type] = append(addresses[t.id.Type], t.address)
	})
	return addresses
}

// startReady starts the command of every task that is ready.
func (m *Machine) startReady() {
	if m.spec.Gang {
		m.cluster = control.PackCluster(m.addresses())
	}
	if m.spec.Gang && m.any(func(t *task) bool { return t.phase == ready && t.desired.Run == 0 }) {
		// A task in a new container has a new address. Running tasks are sent it, so that they can look it up.
		m.each(func(t *task) bool { return t.isRunning() && !t.isSidecar() }, func(t *task) {
			m.setDesired(t, func(desired *control.DesiredState) { desired.Cluster = m.cluster })
		})
	}
	m.each(inPhase(ready), func(t *task) {
		m.setPhase(t, running)
		m.record(history.TaskStarted, history.Event{Task: t.id, Address: t.address, Restarts: t.runs})
		t.runs++
		t.activity = control.Activity{}
		t.stopped = time.Time{}
		t.forcedOutcome = nil
		t.failing = false
		m.setDesired(t, func(desired *control.DesiredState) {
			desired.Run = t.runs
			desired.Cluster = m.cluster
			desired.Stop = false
			desired.Drain = m.draining
			desired.GangRestarts = m.gangRestarts
			desired.ModelParameters = m.modelParameters
			desired.TrainingDone = !m.chiefSucceeded.IsZero()
		})
	})
}

// stop tells a runner to end its task's run. If forcedOutcome is not nil, it is recorded as the run's end.
func (m *Machine) stop(t *task, forcedOutcome *history.Event) {
	if t.stopped.IsZero() {
		m.setDesired(t, func(desired *control.DesiredState) { desired.Stop = true })
		t.stopped = m.now
		t.stopVersion = t.desired.Version
		t.forcedOutcome = forcedOutcome
	}
}

func (m *Machine) handleHeartbeat(report control.Report) {
	t := m.byContainer[report.Container]
	if t == nil {
		return
	}
	t.lastHeartbeat = m.now
	t.ackedVersion = max(t.ackedVersion, report.AckedVersion)
	switch {
	case t.phase == launching && report.Problem != "":
		m.loseContainer(t, Unexplained, report.Problem)
	case t.phase == launching && report.Address != "":
		t.address = report.Address
		m.setPhase(t, ready)
		m.record(history.TaskReady, history.Event{Task: t.id, Address: t.address})
	case !t.isRunning() || report.Run != t.runs:
	case report.End != nil:
		t.activity = report.Activity
		if report.End.ModelParameters != "" {
			m.modelParameters = report.End.ModelParameters
		}
		m.endRun(t, outcomeOf(report.End, t.forcedOutcome))
	default:
		t.activity = report.Activity
		t.failing = t.failing || report.Failure != nil
		if t.isWatching() && t.isAwaited() {
			m.lastWatch = m.now
		}
		if report.Failure != nil && m.halt == nil && t.stopped.IsZero() && m.isVital(t) &&
			t.restarts >= t.kind.MaxRestarts {
			m.haltFor(m.blame(t, failureOf(report.Failure), Unexplained))
		}
	}
}

func outcomeOf(end *control.End, forcedOutcome *history.Event) history.Event {
	switch {
	case end.Stopped && forcedOutcome != nil:
		return *forcedOutcome
	case end.Stopped:
		return history.Event{Result: history.Stopped, Exit: end.Exit}
	case end.Exit == nil:
		return history.Event{Result: history.Failed, Text: end.Problem}
	case end.Exit.Code != 0:
		return failureOf(end.Exit)
	default:
		return history.Event{Result: history.Succeeded, Exit: end.Exit}
	}
}

func failureOf(exit *history.Exit) history.Event {
	text := fmt.Sprintf("exit code %d", exit.Code)
	if exit.Signal != "" {
		text = fmt.Sprintf("killed by %s (%s)", exit.Signal, text)
	}
	return history.Event{Result: history.Failed, Exit: exit, Text: text}
}

// isVital says whether the job cannot go on without the task.
func (m *Machine) isVital(t *task) bool {
	return t.kind.Vital || t.pastDeadline || m.spec.IsChief(t.id)
}

// blame turns a task's failure into the job's, with the task's name, its host and advice.
func (m *Machine) blame(t *task, outcome history.Event, loss Loss) failure {
	outcome.Result = history.Failed
	outcome.Task = t.id
	outcome.Host = t.host
	outcome.Text = fmt.Sprintf("%s on %s failed: %s", t.id, t.host, outcome.Text)
	outcome.Advice = m.advise(t, outcome, loss)
	return failure{outcome, loss, t.node}
}

func (m *Machine) recordEnd(t *task, outcome history.Event) {
	outcome.Task = t.id
	outcome.Host = t.host
	t.result = outcome.Result
	if usage := t.activity.Usage; t.isRunning() && usage != (history.Usage{}) {
		outcome.Usage = &usage
	}
	t.lastEnd = history.Event{Container: t.container, Host: t.host, Exit: outcome.Exit, Usage: outcome.Usage}
	m.record(history.TaskEnded, outcome)
}

// endRun handles the end of a run that a runner has reported. The runner stays, and can run the command again.
func (m *Machine) endRun(t *task, outcome history.Event) {
	m.recordEnd(t, outcome)
	m.setPhase(t, ready)
	switch {
	case m.halt != nil:
		if m.halt.Task == t.id && m.halt.Provisional && outcome.Result == history.Failed {
			m.halt.failure = m.blame(t, outcome, Unexplained) // now with the end of its stderr
		}
		if t.isSidecar() {
			m.endTask(t)
		}
	case outcome.Result == history.Failed:
		m.handleFailure(t, m.blame(t, outcome, Unexplained), true)
	default:
		m.endTask(t)
		if m.spec.IsChief(t.id) && outcome.Result == history.Succeeded && !m.any(inPhase(laterStage)) {
			m.chiefSucceeded = m.now
			if m.any((*task).isAwaited) {
				m.each((*task).isRunning, func(t *task) {
					m.setDesired(t, func(desired *control.DesiredState) { desired.TrainingDone = true })
				})
			}
		}
	}
}

// loseContainer releases the container of a task whose runner will never report how the task ended.
func (m *Machine) loseContainer(t *task, loss Loss, cause string) {
	outcome, hadStarted := history.Event{Result: history.Failed, Text: cause}, t.isRunning()
	// If a task never acknowledged the stop, it was gone before the halt began. Then the failure that halted the gang
	// was only a peer's symptom of this loss, and this task takes the blame.
	wasFirst := m.halt != nil && m.halt.Provisional && hadStarted && !t.isSidecar() && t.ackedVersion < t.stopVersion &&
		(m.halt.Task != t.id || loss != Unexplained)
	switch {
	case wasFirst:
		m.halt.failure = m.blame(t, outcome, loss)
		m.halt.Provisional = false
	case m.halt != nil && m.halt.Task != t.id:
		outcome.Result = history.Stopped
	case m.halt == nil && hadStarted && t.forcedOutcome != nil:
		outcome = *t.forcedOutcome
		loss = Unexplained
	}
	f := m.blame(t, outcome, loss)
	m.recordEnd(t, outcome)
	m.emit(Release{t.container})
	m.unplace(t)
	switch {
	case m.halt != nil:
	case outcome.Result == history.Failed:
		m.handleFailure(t, f, hadStarted)
	default:
		m.endTask(t)
	}
}

// handleFailure restarts a failed task or goes on without it, where the settings allow. Otherwise it halts the gang.
func (m *Machine) handleFailure(t *task, f failure, hadStarted bool) {
	var budget string
	switch {
	case f.Loss.isInterruption() && (!hadStarted || t.kind.MaxRestarts > 0) &&
		m.interruptions < m.spec.MaxInterruptions:
		m.interruptions++
		budget = usesNoRetry
	case !f.Loss.isInterruption() && t.restarts < t.kind.MaxRestarts:
		t.restarts++
		budget = fmt.Sprintf("restart %d of %d", t.restarts, t.kind.MaxRestarts)
	case t.isSidecar() && !m.isVital(t):
		m.adviseOnSidecar(t, f)
		m.endTask(t)
		return
	case hadStarted && !m.isVital(t):
		if m.firstTolerated == nil {
			m.firstTolerated = &f
		}
		m.recordf(history.Warning,
			"the job goes on without %s, as tony.application.fail-on-worker-failure-enabled is false", t.id)
		m.endTask(t)
		return
	default:
		m.haltFor(f)
		return
	}
	m.record(history.Restarted, history.Event{Task: t.id, Text: fmt.Sprintf("starting %s again (%s)", t.id, budget)})
	m.emit(RestartMember(t.id))
	m.noteRestart(f)
	m.countNodeFailure(f)
	m.prepareRestart(t)
}
