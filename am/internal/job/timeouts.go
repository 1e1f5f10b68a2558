package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
)

const (
	// explainAfter is how long the job waits for something before it says what for.
	explainAfter = 15 * time.Second
	// reportAllowance is what a runner gets, beyond its task's grace, to clean up and report.
	reportAllowance = 10 * time.Second
)

// expired is never true of a limit of zero.
func (m *Machine) expired(since time.Time, limit time.Duration) bool {
	return limit > 0 && m.now.Sub(since) >= limit
}

func (m *Machine) checkTimes() {
	for _, t := range m.tasks {
		switch {
		case t.phase == requested || t.phase == ended:
		case m.result != nil && m.expired(m.decided, m.spec.StopGrace+reportAllowance):
			m.lose(t, "it did not stop in time")
		case t.phase == launching && m.expired(t.heard, m.spec.RegistrationTimeout):
			m.lose(t, fmt.Sprintf("its runner did not start within %s (tony.container.registration.timeout)", m.spec.RegistrationTimeout))
		case t.phase != launching && m.expired(t.heard, m.spec.MaxSilence()):
			m.lose(t, fmt.Sprintf("its runner has been silent for %s (tony.task.max-missed-heartbeats)", m.spec.MaxSilence()))
		}
	}
	switch {
	case m.result != nil:
		if !m.explainedStop && m.expired(m.decided, time.Second) && m.inPhase[ended] < len(m.tasks) {
			m.explainedStop = true
			m.record(history.Notice, history.Event{Text: fmt.Sprintf("giving %s up to %s to stop (treadle.stop.grace)",
				m.nameTasks(func(t *task) bool { return t.phase != ended }), m.spec.StopGrace)})
		}
	case m.expired(m.started, m.spec.Timeout):
		m.fail("the job ran for more than %s (tony.application.timeout)", m.spec.Timeout)
	case m.cluster == nil && m.expired(m.started, m.spec.AllocationTimeout):
		m.fail("after %s (tony.container.allocation.timeout) the job was still %s", m.spec.AllocationTimeout, m.describeWait())
	case m.cluster == nil && !m.explainedWait && m.expired(m.started, explainAfter):
		m.explainedWait = true
		m.record(history.Notice, history.Event{Text: m.describeWait()})
	case !m.chiefSucceeded.IsZero() && !m.explainedChief && m.expired(m.chiefSucceeded, explainAfter):
		m.explainedChief = true
		m.record(history.Notice, history.Event{Text: fmt.Sprintf(
			"the chief has finished, and the job is waiting for %s; list types that only serve the chief in tony.application.untracked.jobtypes",
			m.nameTasks(func(t *task) bool { return t.phase == running && t.kind.Role == jobspec.Tracked }))})
	}
}

func (m *Machine) fail(format string, args ...any) {
	m.decide(history.Event{Result: history.Failed, Text: fmt.Sprintf(format, args...)})
}

func (m *Machine) describeWait() string {
	if m.inPhase[requested] > 0 {
		return "waiting for room in queue " + m.spec.Queue + " for " + m.nameTasks(func(t *task) bool { return t.phase == requested })
	}
	return "waiting for files to reach the containers of " + m.nameTasks(func(t *task) bool { return t.phase == launching })
}

func (m *Machine) nameTasks(match func(*task) bool) string {
	const mostNames = 5
	var names []string
	for _, t := range m.tasks {
		if match(t) {
			names = append(names, t.id.String())
		}
	}
	if len(names) > mostNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames], ", "), len(names)-mostNames)
	}
	return strings.Join(names, ", ")
}
