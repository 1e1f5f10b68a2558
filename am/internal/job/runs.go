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

func (m *Machine) startReady() {
	if m.spec.Gang {
		m.cluster = control.PackCluster(m.addresses())
	}
	if m.spec.Gang && m.any(func(t *task) bool { return t.phase == ready && t.orders.Run == 0 }) {
		// A task has a new address, which those that are running can look up.
		m.each(func(t *task) bool { return t.isRunning() && !t.isSidecar() }, func(t *task) {
			m.order(t, func(o *control.Orders) { o.Cluster = m.cluster })
		})
	}
	m.each(inPhase(ready), func(t *task) {
		m.move(t, running)
		m.record(history.TaskStarted, history.Event{Task: t.id, Address: t.address, Restarts: t.runs})
		t.runs, t.activity, t.stopped, t.verdict, t.failing = t.runs+1, control.Activity{}, time.Time{}, nil, false
		m.order(t, func(o *control.Orders) {
			o.Run, o.Cluster, o.Stop, o.Drain = t.runs, m.cluster, false, m.draining
			o.GangRestarts, o.ModelParameters, o.TrainingDone = m.gangRestarts, m.modelParameters,
				!m.chiefSucceeded.IsZero()
		})
	})
}

// stop ends a task's run gently. A verdict, if there is one, says how the run is then to count.
func (m *Machine) stop(t *task, verdict *history.Event) {
	if t.stopped.IsZero() {
		m.order(t, func(o *control.Orders) { o.Stop = true })
		t.stopped, t.stopVersion, t.verdict = m.now, t.orders.Version, verdict
	}
}

func (m *Machine) hear(report control.Report) {
	t := m.byContainer[report.Container]
	if t == nil {
		return
	}
	t.heard, t.obeying = m.now, max(t.obeying, report.Obeying)
	switch {
	case t.phase == launching && report.Problem != "":
		m.lose(t, Unexplained, report.Problem)
	case t.phase == launching && report.Address != "":
		t.address = report.Address
		m.move(t, ready)
		m.record(history.TaskReady, history.Event{Task: t.id, Address: t.address})
	case !t.isRunning() || report.Run != t.runs:
	case report.End != nil:
		t.activity = report.Activity
		if report.End.ModelParameters != "" {
			m.modelParameters = report.End.ModelParameters
		}
		m.endRun(t, outcomeOf(report.End, t.verdict))
	default:
		t.activity, t.failing = report.Activity, t.failing || report.Failure != nil
		if t.isWatching() && t.isAwaited() {
			m.lastWatch = m.now
		}
		if report.Failure != nil && m.halt == nil && t.stopped.IsZero() && m.isVital(t) &&
			t.restarts >= t.kind.MaxRestarts {
			m.haltFor(m.blame(t, failureOf(report.Failure), Unexplained))
		}
	}
}

func outcomeOf(end *control.End, verdict *history.Event) history.Event {
	switch {
	case end.Stopped && verdict != nil:
		return *verdict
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

func (m *Machine) isVital(t *task) bool { return t.kind.Vital || t.excused || m.spec.IsChief(t.id) }

// blame puts a task's failure as the job's.
func (m *Machine) blame(t *task, how history.Event, loss Loss) failure {
	how.Result, how.Task, how.Host = history.Failed, t.id, t.host
	how.Text = fmt.Sprintf("%s on %s failed: %s", t.id, t.host, how.Text)
	how.Advice = m.advise(t, how, loss)
	return failure{how, loss, t.node}
}

func (m *Machine) recordEnd(t *task, how history.Event) {
	how.Task, how.Host, t.result = t.id, t.host, how.Result
	if usage := t.activity.Usage; t.isRunning() && usage != (history.Usage{}) {
		how.Usage = &usage
	}
	t.lastEnd = history.Event{Container: t.container, Host: t.host, Exit: how.Exit, Usage: how.Usage}
	m.record(history.TaskEnded, how)
}

// endRun takes the end that a runner reports. The runner stays, and can run the command again.
func (m *Machine) endRun(t *task, how history.Event) {
	m.recordEnd(t, how)
	m.move(t, ready)
	switch {
	case m.halt != nil:
		if m.halt.Task == t.id && m.halt.Provisional && how.Result == history.Failed {
			m.halt.failure = m.blame(t, how, Unexplained) // now with the end of its stderr
		}
		if t.isSidecar() {
			m.retire(t)
		}
	case how.Result == history.Failed:
		m.absorb(t, m.blame(t, how, Unexplained), true)
	default:
		m.retire(t)
		if m.spec.IsChief(t.id) && how.Result == history.Succeeded && !m.any(inPhase(later)) {
			m.chiefSucceeded = m.now
			if m.any((*task).isAwaited) {
				m.each((*task).isRunning, func(t *task) {
					m.order(t, func(o *control.Orders) { o.TrainingDone = true })
				})
			}
		}
	}
}

// lose gives up a task's container, whose runner will not say how the task ended.
func (m *Machine) lose(t *task, loss Loss, cause string) {
	how, hadStarted := history.Event{Result: history.Failed, Text: cause}, t.isRunning()
	// A task that never heard that it was to stop was gone first, and the failure that halted the
	// gang was a peer's symptom of that.
	wasFirst := m.halt != nil && m.halt.Provisional && hadStarted && !t.isSidecar() && t.obeying < t.stopVersion &&
		(m.halt.Task != t.id || loss != Unexplained)
	switch {
	case wasFirst:
		m.halt.failure, m.halt.Provisional = m.blame(t, how, loss), false
	case m.halt != nil && m.halt.Task != t.id:
		how.Result = history.Stopped
	case m.halt == nil && hadStarted && t.verdict != nil:
		how, loss = *t.verdict, Unexplained
	}
	f := m.blame(t, how, loss)
	m.recordEnd(t, how)
	m.do(Release{t.container})
	m.unplace(t)
	switch {
	case m.halt != nil:
	case how.Result == history.Failed:
		m.absorb(t, f, hadStarted)
	default:
		m.retire(t)
	}
}

// absorb deals with a task's failure by itself if it can, and otherwise halts the gang.
func (m *Machine) absorb(t *task, f failure, hadStarted bool) {
	var paidBy string
	switch {
	case f.Loss.isInterruption() && (!hadStarted || t.kind.MaxRestarts > 0) &&
		m.interruptions < m.spec.MaxInterruptions:
		m.interruptions++
		paidBy = freeOfCharge
	case !f.Loss.isInterruption() && t.restarts < t.kind.MaxRestarts:
		t.restarts++
		paidBy = fmt.Sprintf("restart %d of %d", t.restarts, t.kind.MaxRestarts)
	case t.isSidecar() && !m.isVital(t):
		m.adviseOnSidecar(t, f)
		m.retire(t)
		return
	case hadStarted && !m.isVital(t):
		if m.firstTolerated == nil {
			m.firstTolerated = &f
		}
		m.sayf(history.Warning,
			"the job goes on without %s, as tony.application.fail-on-worker-failure-enabled is false", t.id)
		m.retire(t)
		return
	default:
		m.haltFor(f)
		return
	}
	m.record(history.Restarted, history.Event{Task: t.id, Text: fmt.Sprintf("starting %s again (%s)", t.id, paidBy)})
	m.do(Reset(t.id))
	m.noteRestart(f)
	m.countAgainst(f)
	m.prepareRestart(t)
}
