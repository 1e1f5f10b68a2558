package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A leavingRunner has been told to leave, and its container has not ended yet.
type leavingRunner struct {
	container string
	since     time.Time
}

// needContainer marks a task as waiting for a container, which advance then requests.
func (m *Machine) needContainer(t *task) {
	t.waitingSince, t.result = m.now, ""
	m.setPhase(t, unplaced)
}

func (m *Machine) request(t *task) {
	m.lastAsk++
	t.ask = m.lastAsk
	m.byAsk[m.lastAsk] = t
	m.setPhase(t, requested)
	m.emit(Request{t.ask, t.kind.Name})
}

// launch starts a runner in a granted container, or releases a container that no task waits for.
func (m *Machine) launch(grant Granted) {
	if m.granted[grant.Container] {
		return
	}
	m.granted[grant.Container] = true
	t := m.byAsk[grant.Ask]
	if t == nil {
		m.emit(Release{grant.Container})
		return
	}
	delete(m.byAsk, grant.Ask)
	t.placement = placement{container: grant.Container, host: grant.Host, node: grant.Node, size: grant.Resources}
	m.byContainer[t.container] = t
	m.gang.progressed = m.now
	m.setPhase(t, launching)
	m.record(history.TaskAllocated,
		history.Event{Task: t.id, Container: t.container, Host: t.host, Resources: &grant.Resources})
	if grant.Resources.GPUs < t.kind.Resources.GPUs {
		// YARN drops a resource type that it does not know, and grants the rest.
		m.abort(history.Failed,
			"%s asked for %s and was granted %d; is yarn.io/gpu among the cluster's resource types?",
			t.id, plural.Count(t.kind.Resources.GPUs, "GPU"), grant.Resources.GPUs)
		return
	}
	m.emit(Launch{t.id, t.container})
}

// giveUpContainer withdraws a task's request, or gives back its container. An idle runner is told to leave rather
// than killed, so that YARN records a clean exit.
func (m *Machine) giveUpContainer(t *task) {
	switch {
	case t.phase == requested:
		delete(m.byAsk, t.ask)
		m.emit(Withdraw{t.ask, t.kind.Name})
	case t.phase == ready:
		m.setDesired(t, func(desired *control.DesiredState) { desired.Stop, desired.Leave = true, true })
		m.leaving = append(m.leaving, leavingRunner{t.container, m.now})
	case t.container != "":
		m.emit(Release{t.container})
	}
	m.unplace(t)
}

func (m *Machine) unplace(t *task) {
	delete(m.byContainer, t.container)
	t.placement = placement{}
	m.setPhase(t, unplaced)
}

// endTask ends a task that is not running, for good or until the gang restarts.
func (m *Machine) endTask(t *task) {
	m.giveUpContainer(t)
	m.setPhase(t, ended)
	m.removeMember(t)
}

func (m *Machine) removeMember(t *task) {
	isCutShort := t.result != history.Succeeded && m.halt != nil && m.halt.Result.IsFailure()
	m.emit(RemoveMember{Task: t.id, HasFailed: t.result == history.Failed || isCutShort})
}

func (m *Machine) containerEnded(event ContainerEnded) {
	if t := m.byContainer[event.Container]; t != nil {
		m.loseContainer(t, event.Loss, "its container "+event.Cause)
		return
	}
	at := slices.IndexFunc(m.leaving, func(r leavingRunner) bool { return r.container == event.Container })
	if at >= 0 {
		m.leaving = slices.Delete(m.leaving, at, at+1)
		m.emit(Forget{event.Container})
	}
}

func (m *Machine) releaseOverdueRunners() {
	for len(m.leaving) > 0 && m.expired(m.leaving[0].since, reportGrace) {
		m.emit(Release{m.leaving[0].container})
		m.leaving = m.leaving[1:]
	}
}

// countNodeFailure counts a failure against its node, and avoids a node that is lost or has had too many.
func (m *Machine) countNodeFailure(f failure) {
	limit := m.spec.MaxNodeFailures
	if f.Node == "" || f.Loss == Preempted || limit == 0 || slices.Contains(m.avoided, f.Node) {
		return
	}
	reason := "it was lost"
	m.failures[f.Node]++
	if f.Loss != NodeLost {
		if m.failures[f.Node] < limit {
			return
		}
		reason = fmt.Sprintf("tasks have failed there %s (treadle.node.max-failures)", plural.Count(limit, "time"))
	}
	m.avoided = append(m.avoided, f.Node)
	m.emit(Avoid{f.Node, true})
	m.recordf(history.Notice, "avoiding the node %s, as %s", f.Node, reason)
}

// allowAllNodes stops avoiding nodes. A fault of the job's own follows it from node to node, and would otherwise
// leave it none to run on.
func (m *Machine) allowAllNodes() {
	for _, node := range m.avoided {
		m.emit(Avoid{node, false})
		m.recordf(history.Notice, "no other node has room, so %s may be used again", node)
		delete(m.failures, node)
	}
	m.avoided = nil
}

// prepareRestart readies a task to run again. The task keeps its container unless that is on an avoided node.
func (m *Machine) prepareRestart(t *task) {
	if t.phase == ready && slices.Contains(m.avoided, t.node) {
		m.giveUpContainer(t)
	}
	if t.phase == unplaced || t.phase == ended {
		m.needContainer(t)
	}
	t.result = ""
	t.pastDeadline = false
	t.since = m.now
	m.changed = true
}
