package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	// explainAfter is how long the job waits for something before it says what for.
	explainAfter = 10 * time.Second
	// reportAllowance is what a runner gets, beyond its task's grace, to clean up and report.
	reportAllowance = 10 * time.Second
)

// expired is never true of a limit of zero.
func (m *Machine) expired(since time.Time, limit time.Duration) bool {
	return limit > 0 && m.now.Sub(since) >= limit
}

func (m *Machine) checkTimes() {
	m.releaseLingerers()
	m.each(func(t *task) bool { return t.container != "" }, m.checkRunner)
	if m.expired(m.started, m.spec.Timeout) {
		m.abort(history.Failed, "the job ran for more than %s (tony.application.timeout)", m.spec.Timeout)
	}
	for _, check := range []func(){m.checkWait, m.checkDeadlines, m.checkStragglers, m.checkStall} {
		if m.halt == nil {
			check()
		}
	}
	stopping := func(t *task) bool { return t.isRunning() && !t.stopped.IsZero() && !t.failing }
	if m.halt != nil && !m.halt.explained && m.expired(m.halt.Began, time.Second) && m.any(stopping) {
		m.halt.explained = true
		m.sayf(history.Notice, "giving %s up to %s to stop (treadle.stop.grace)", m.names(stopping), m.spec.StopGrace)
	}
}

func (m *Machine) checkRunner(t *task) {
	overdue := t.isRunning() && !t.stopped.IsZero() && m.expired(t.stopped, m.spec.StopGrace+reportAllowance)
	switch {
	case t.heard.IsZero():
		if m.expired(t.since, m.spec.RegistrationTimeout) {
			m.lose(t, Unexplained,
				fmt.Sprintf("its runner did not start within %s (tony.container.registration.timeout)",
					m.spec.RegistrationTimeout))
		}
	// The ResourceManager takes ten minutes to miss a node, so silence is how its loss shows.
	case m.expired(t.heard, m.spec.MaxSilence()):
		m.lose(t, NodeLost, fmt.Sprintf("its runner has been silent for %s (tony.task.max-missed-heartbeats)",
			m.spec.MaxSilence()))
	case overdue && t.obeying < t.stopVersion:
		m.lose(t, NodeLost, "its runner has fallen silent")
	case overdue:
		m.lose(t, Unexplained, "it did not stop in time")
	case t.isRunning() && !t.isSidecar() && m.expired(t.since, m.spec.CommandTimeout):
		m.stop(t, &history.Event{Result: history.Failed, Text: fmt.Sprintf(
			"it ran for more than %s (tony.task.executor.execution-timeout-ms)", m.spec.CommandTimeout)})
	}
}

func (m *Machine) checkDeadlines() {
	for _, kind := range m.spec.Types {
		outliving := func(t *task) bool { return t.id.Type == kind.Name && t.isRunning() && !t.excused }
		if kind.Deadline == nil || !m.any(outliving) || !m.hasOutlived(kind.Deadline) || m.halt != nil {
			continue
		}
		text := fmt.Sprintf("%s outlived %s by %s (tony.application.dependency.%s.timeout.after.%s)",
			m.names(outliving), strings.Join(kind.Deadline.Types, ", "), kind.Deadline.Limit, kind.Name,
			kind.Deadline.Group)
		if !kind.Deadline.Lenient {
			m.haltFor(failure{Event: history.Event{Result: history.Failed, Text: text}})
			continue
		}
		m.sayf(history.Notice, "%s; the job no longer waits for that type", text)
		m.each(outliving, func(t *task) { t.excused, m.moved = true, true })
	}
}

func (m *Machine) hasOutlived(deadline *jobspec.Deadline) bool {
	return !m.any(func(t *task) bool {
		return slices.Contains(deadline.Types, t.id.Type) && (t.phase != ended || m.now.Sub(t.since) < deadline.Limit)
	})
}
