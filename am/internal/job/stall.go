package job

import (
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// maxStackDumps keeps the report of a big job's stall readable. Its tasks' stacks are mostly alike.
const maxStackDumps = 8

func (m *Machine) isIdle(t *task) bool {
	return m.spec.StallTimeout > 0 && t.activity.Idle >= m.spec.StallTimeout
}

// checkStragglers stops the tasks that are idle after the chief has succeeded, since they wait for something that
// will not come.
func (m *Machine) checkStragglers() {
	if m.chiefSucceeded.IsZero() {
		return
	}
	straggles := func(t *task) bool { return t.isAwaited() && t.isRunning() && t.stopped.IsZero() }
	watches := func(t *task) bool { return straggles(t) && t.isWatching() }
	if m.any(watches) {
		if !m.explainedChief && m.expired(m.chiefSucceeded, explainAfter) {
			m.explainedChief = true
			m.recordf(history.Notice,
				"the chief has finished, and the job goes on with the feeds of %s, which wait for new files; "+
					"`treadle stop` ends them", m.names(watches))
		}
		return
	}
	if !m.explainedChief && m.expired(m.chiefSucceeded, explainAfter) && m.any(straggles) {
		m.explainedChief = true
		limit := ""
		if m.spec.StallTimeout > 0 {
			limit = fmt.Sprintf(" to end, or to be idle for %s (treadle.stall.timeout)", m.spec.StallTimeout)
		}
		m.recordf(history.Notice,
			"the chief has finished, and the job is waiting for %s%s; "+
				"list types that only serve the chief in tony.application.untracked.jobtypes",
			m.names(straggles), limit)
	}
	// The timeout counts from the chief's end, or from the last wait for files, since the chief's last checkpoint or
	// a feed's last file may still bring these tasks work.
	idle := func(t *task) bool { return straggles(t) && m.isIdle(t) }
	if !m.expired(m.chiefSucceeded, m.spec.StallTimeout) || !m.expired(m.lastWatch, m.spec.StallTimeout) ||
		!m.any(idle) {
		return
	}
	m.recordf(history.Warning, "stopping %s: idle for %s since the chief finished (treadle.stall.timeout)%s",
		m.names(idle), m.spec.StallTimeout, m.describeUnevenFeeds())
	m.dumpStacks(idle)
	m.each(idle, func(t *task) {
		forcedOutcome := history.Event{Result: history.Stopped, Text: "it was idle"}
		leavesRows := m.leavesRowsUnread(t)
		if leavesRows || t.activity.OpenFeeds > 0 {
			forcedOutcome.Text += ", with rows of its feed unread"
		}
		if leavesRows || m.spec.StallFails {
			forcedOutcome.Result = history.Failed
		}
		m.stop(t, &forcedOutcome)
	})
}

// leavesRowsUnread is true of a worker that has read its shared feeds to their end less often than
// the chief. A chief that counts steps, or stops early, leaves rows on purpose, and so may its peers.
func (m *Machine) leavesRowsUnread(t *task) bool {
	if t.id.Type != jobspec.Worker {
		return false
	}
	var chief control.Activity
	m.each(func(other *task) bool { return m.spec.IsChief(other.id) }, func(other *task) { chief = other.activity })
	own := t.activity
	if chief.Batches > 0 || chief.EndedFeeds > 0 {
		return own.EndedFeeds < chief.EndedFeeds
	}
	// A chief that takes no share either schedules the workers' steps, or leaves all rows to them.
	isCoordinated := m.spec.Type(jobspec.ParameterServer).Instances > 0
	return !isCoordinated && (own.OpenFeeds > 0 || own.Batches > 0 && own.EndedFeeds == 0)
}

// checkStall warns once when no task makes progress, and fails the job if treadle.stall.fail is set.
func (m *Machine) checkStall() {
	if m.any((*task).isPending) {
		// The other tasks may be waiting for that task, and checkWait explains the wait.
		return
	}
	// An evaluator's activity says nothing about whether training goes on.
	watched := func(t *task) bool {
		return t.isRunning() && !t.isSidecar() && t.stopped.IsZero() && t.id.Type != jobspec.Evaluator
	}
	if !m.any(func(t *task) bool { return watched(t) && t.isAwaited() }) {
		watched = func(t *task) bool { return t.isRunning() && !t.isSidecar() && t.stopped.IsZero() }
	}
	// The timeout starts again at an adoption, since tasks may have been waiting for a master.
	all := func(match func(*task) bool) bool {
		return m.expired(m.adopted, m.spec.StallTimeout) && m.any(watched) && !m.any(func(t *task) bool {
			return watched(t) && !match(t)
		})
	}
	var symptom string
	switch {
	// One task waits for new files, and the others may be waiting for that task.
	case m.any(func(t *task) bool { return watched(t) && t.isWatching() }):
	case all(m.isIdle):
		if m.chiefSucceeded.IsZero() {
			symptom = "compute, print or take a batch"
		}
	// An all-reduce on GPUs spins while it waits, so a stalled task does not look idle.
	case all(func(t *task) bool { return t.activity.Quiet >= m.spec.StallTimeout }) && len(m.spec.Sharers()) > 1 &&
		m.any(func(t *task) bool {
			return watched(t) && t.kind.Resources.GPUs > 0 && t.activity.OpenFeeds > 0 && t.activity.Batches > 0
		}):
		symptom = "print or take a batch"
	}
	wasStalled := m.stalled
	m.stalled = symptom != ""
	if wasStalled || !m.stalled {
		return
	}
	text := fmt.Sprintf("the job seems stalled: %s did not %s for %s (treadle.stall.timeout)%s",
		m.names(watched), symptom, m.spec.StallTimeout, m.describeUnevenFeeds())
	m.recordf(history.Warning, "%s", text)
	m.dumpStacks(watched)
	if m.spec.StallFails {
		m.haltFor(failure{Event: history.Event{Result: history.Failed, Text: text}})
	}
}

// dumpStacks asks some runners for their tasks' stacks: the first task of each type, and then others.
func (m *Machine) dumpStacks(match func(*task) bool) {
	var chosen []*task
	m.each(match, func(t *task) { chosen = append(chosen, t) })
	slices.SortStableFunc(chosen, func(a, b *task) int { return a.id.Index - b.id.Index })
	for _, t := range chosen[:min(len(chosen), maxStackDumps)] {
		m.setDesired(t, func(desired *control.DesiredState) { desired.Dumps++ })
	}
}

// describeUnevenFeeds names the usual cause of a stall, if it applies.
func (m *Machine) describeUnevenFeeds() string {
	var shortest *task
	m.each(func(t *task) bool {
		return t.activity.EndedFeeds > 0 && t.activity.OpenFeeds == 0 &&
			(t.isRunning() || t.result == history.Succeeded)
	}, func(t *task) {
		if shortest == nil || t.activity.Batches < shortest.activity.Batches {
			shortest = t
		}
	})
	if shortest == nil {
		return ""
	}
	goesOn := m.names(func(t *task) bool {
		return t.result != history.Succeeded && (t.activity.Batches > shortest.activity.Batches ||
			t.activity.OpenFeeds > 0 && t.activity.EndedFeeds < shortest.activity.EndedFeeds)
	})
	if goesOn == "" {
		return ""
	}
	return fmt.Sprintf(". The feed of %s ended after %d batches, before that of %s. "+
		`If the workers train in step, give the feed tail="pad" or tail="drop"`, shortest.id, shortest.activity.Batches,
		goesOn)
}
