package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

type departure struct {
	container string
	ordered   time.Time
}

// want says that a task needs a container.
func (m *Machine) want(t *task) {
	t.wanted, t.result = m.now, ""
	m.move(t, unplaced)
}

func (m *Machine) request(t *task) {
	m.lastAsk++
	t.ask, m.byAsk[m.lastAsk] = m.lastAsk, t
	m.move(t, requested)
	m.do(Request{t.ask, t.kind.Name})
}

func (m *Machine) launch(grant Granted) {
	if m.given[grant.Container] {
		return
	}
	m.given[grant.Container] = true
	t := m.byAsk[grant.Ask]
	if t == nil {
		m.do(Release{grant.Container})
		return
	}
	delete(m.byAsk, grant.Ask)
	t.placement = placement{container: grant.Container, host: grant.Host, node: grant.Node, size: grant.Resources}
	m.byContainer[t.container], m.gang.progressed = t, m.now
	m.move(t, launching)
	m.record(history.TaskAllocated,
		history.Event{Task: t.id, Container: t.container, Host: t.host, Resources: &grant.Resources})
	if grant.Resources.GPUs < t.kind.Resources.GPUs {
		// YARN drops a resource type that it does not know, and grants the rest.
		m.abort(history.Failed,
			"%s asked for %s and was granted %d; is yarn.io/gpu among the cluster's resource types?",
			t.id, plural.Count(t.kind.Resources.GPUs, "GPU"), grant.Resources.GPUs)
		return
	}
	m.do(Launch{t.id, t.container})
}

// vacate gives up a task's request or container. An idle runner is told to leave, so that YARN
// records a clean exit.
func (m *Machine) vacate(t *task) {
	switch {
	case t.phase == requested:
		delete(m.byAsk, t.ask)
		m.do(Withdraw{t.ask, t.kind.Name})
	case t.phase == ready:
		m.order(t, func(o *control.Orders) { o.Stop, o.Leave = true, true })
		m.leaving = append(m.leaving, departure{t.container, m.now})
	case t.container != "":
		m.do(Release{t.container})
	}
	m.unplace(t)
}

func (m *Machine) unplace(t *task) {
	delete(m.byContainer, t.container)
	t.placement = placement{}
	m.move(t, unplaced)
}

// retire ends a task that is not running, for good or until the gang restarts.
func (m *Machine) retire(t *task) {
	m.vacate(t)
	m.move(t, ended)
	m.do(Depart(t.id))
}

func (m *Machine) containerEnded(event ContainerEnded) {
	if t := m.byContainer[event.Container]; t != nil {
		m.lose(t, event.Loss, "its container "+event.Cause)
	} else if at := slices.IndexFunc(m.leaving, func(d departure) bool {
		return d.container == event.Container
	}); at >= 0 {
		m.leaving = slices.Delete(m.leaving, at, at+1)
		m.do(Forget{event.Container})
	}
}

func (m *Machine) releaseLingerers() {
	for len(m.leaving) > 0 && m.expired(m.leaving[0].ordered, reportAllowance) {
		m.do(Release{m.leaving[0].container})
		m.leaving = m.leaving[1:]
	}
}

// countAgainst holds a failure against its node.
func (m *Machine) countAgainst(f failure) {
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
	m.do(Avoid{f.Node, true})
	m.sayf(history.Notice, "avoiding the node %s, as %s", f.Node, reason)
}

// allowAllNodes keeps a fault of the job's own, which follows it from node to node, from leaving it
// none to run on.
func (m *Machine) allowAllNodes() {
	for _, node := range m.avoided {
		m.do(Avoid{node, false})
		m.sayf(history.Notice, "no other node has room, so %s may be used again", node)
		delete(m.failures, node)
	}
	m.avoided = nil
}

// prepareRestart keeps a task's container if it has one on a good node.
func (m *Machine) prepareRestart(t *task) {
	if t.phase == ready && slices.Contains(m.avoided, t.node) {
		m.vacate(t)
	}
	if t.phase == unplaced || t.phase == ended {
		m.want(t)
	}
	t.result, t.excused, t.since, m.moved = "", false, m.now, true
}
