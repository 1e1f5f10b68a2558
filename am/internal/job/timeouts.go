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
	// reportGrace is the time that a runner gets, beyond its task's grace period, to clean up and report.
	reportGrace = 10 * time.Second
)

// expired says whether limit has passed since a time. A limit of zero never expires.
func (m *Machine) expired(since time.Time, limit time.Duration) bool {
	return limit > 0 && m.now.Sub(since) >= limit
}

func (m *Machine) checkTimes() {
	m.releaseOverdueRunners()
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
		m.recordf(history.Notice, "giving %s up to %s to stop (treadle.stop.grace)",
			m.names(stopping), m.spec.StopGrace)
	}
}

func (m *Machine) checkRunner(t *task) {
	overdue := t.isRunning() && !t.stopped.IsZero() && m.expired(t.stopped, m.spec.StopGrace+reportGrace)
	switch {
	case t.lastHeartbeat.IsZero():
		if m.expired(t.since, m.spec.RegistrationTimeout) {
			m.loseContainer(t, Unexplained,
				fmt.Sprintf("its runner did not start within %s (tony.container.registration.timeout)",
					m.spec.RegistrationTimeout))
		}
	// The ResourceManager takes ten minutes to notice a lost node, so a silent runner is taken as the sign of one.
	case m.expired(t.lastHeartbeat, m.spec.MaxSilence()):
		m.loseContainer(t, NodeLost, fmt.Sprintf("its runner has been silent for %s (tony.task.max-missed-heartbeats)",
			m.spec.MaxSilence()))
	case overdue && t.ackedVersion < t.stopVersion:
		m.loseContainer(t, NodeLost, "its runner has fallen silent")
	case overdue:
		m.loseContainer(t, Unexplained, "it did not stop in time")
	case t.isRunning() && !t.isSidecar() && m.expired(t.since, m.spec.CommandTimeout):
		m.stop(t, &history.Event{Result: history.Failed, Text: fmt.Sprintf(
			"it ran for more than %s (tony.task.executor.execution-timeout-ms)", m.spec.CommandTimeout)})
	}
}

func (m *Machine) checkDeadlines() {
	for _, kind := range m.spec.Types {
		outliving := func(t *task) bool { return t.id.Type == kind.Name && t.isRunning() && !t.pastDeadline }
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
		m.recordf(history.Notice, "%s; the job no longer waits for that type", text)
		m.each(outliving, func(t *task) { t.pastDeadline, m.changed = true, true })
	}
}

func (m *Machine) hasOutlived(deadline *jobspec.Deadline) bool {
	return !m.any(func(t *task) bool {
		return slices.Contains(deadline.Types, t.id.Type) && (t.phase != ended || m.now.Sub(t.since) < deadline.Limit)
	})
}
