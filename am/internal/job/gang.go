package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	maxYieldAfter  = 10 * time.Minute
	maxPause       = time.Minute
	rejectionPause = 2 * time.Second
)

// gang is the state of the wait for containers. YARN grants them one by one, so two jobs can each hold a part of the
// cluster and wait for the other's part. The job whose wait runs out first gives its containers back.
type gang struct {
	// assembling holds the ready tasks back until all tasks are ready.
	assembling bool
	seed       uint64
	yields     int
	// progressed is the time of the last grant. pausedUntil is when to request containers again, after giving them
	// back or after a rejection.
	progressed, pausedUntil time.Time
	// explained is when the job last said what it waits for.
	explained time.Time
	headroom  *jobspec.Resources
}

func (m *Machine) beginAssembly() {
	m.gang.assembling = m.spec.Gang
	m.gang.progressed = m.now
	m.gang.yields = 0
}

// yieldAfter is how long part of a gang keeps its containers without a new grant. It doubles with each yield, so that
// small jobs cannot starve a big one. It differs between jobs, so that two do not yield at once.
func (m *Machine) yieldAfter() time.Duration {
	base := max(m.spec.GangPatience, min(m.spec.GangPatience<<min(m.gang.yields, 10), maxYieldAfter))
	const goldenRatio = 0x9e3779b97f4a7c15
	jitter := (m.gang.seed + 1) * goldenRatio * uint64(2*m.gang.yields+1) >> 54
	return base + base/1024*time.Duration(jitter)
}

// checkWait acts on a long wait for containers: it fails the job, allows avoided nodes, yields or explains the wait.
func (m *Machine) checkWait() {
	var longest *task
	m.each((*task).isPending, func(t *task) {
		if longest == nil || t.waitingSince.Before(longest.waitingSince) {
			longest = t
		}
	})
	if longest == nil {
		return
	}
	m.changed = m.changed || m.any(inPhase(unplaced)) // a pause may be over
	waited := m.now.Sub(longest.waitingSince)
	switch {
	case m.expired(longest.waitingSince, m.spec.AllocationTimeout):
		m.abort(history.Failed, "after %s (tony.container.allocation.timeout) the job was still %s",
			m.spec.AllocationTimeout, m.describeWait())
	case m.gang.assembling && m.any(func(t *task) bool {
		return t.phase == ready && m.expired(t.since, m.spec.BarrierTimeout)
	}):
		m.abort(history.Failed, "after %s (tony.task.executor.registry-timeout-sec) the job was still %s",
			m.spec.BarrierTimeout, m.describeWait())
	case len(m.avoided) > 0 && m.any(func(t *task) bool {
		return t.phase == requested && m.expired(t.since, explainAfter)
	}):
		m.allowAllNodes()
	case m.gang.assembling && m.expired(m.gang.progressed, m.yieldAfter()) &&
		m.any((*task).lacksContainer) && m.any((*task).holdsIdleContainer) && !m.any(inPhase(launching)):
		m.yieldContainers()
	case waited >= explainAfter && m.expired(m.gang.progressed, explainAfter/2) &&
		m.now.Sub(m.gang.explained) >= waited/2:
		m.gang.explained = m.now
		m.recordf(history.Notice, "%s", m.describeWait())
	}
}

// holdsIdleContainer is true of a task that waits at the barrier, in a container that another job could use.
func (t *task) holdsIdleContainer() bool { return t.phase == ready && !t.kind.InMaster }

func (m *Machine) yieldContainers() {
	pause := min(m.yieldAfter()/2, maxPause).Round(100 * time.Millisecond)
	m.recordf(history.Notice,
		"%s; giving back the other containers for %s, in case another job needs them to start (treadle.gang.patience)",
		m.describeWait(), pause)
	m.each(func(t *task) bool { return t.phase == requested || t.holdsIdleContainer() }, func(t *task) {
		if t.phase == ready {
			m.recordEnd(t, history.Event{Result: history.Stopped, Text: "its container was given back"})
			t.waitingSince, t.result = m.now, ""
		}
		m.giveUpContainer(t)
	})
	m.gang.yields++
	m.gang.pausedUntil = m.now.Add(pause)
	m.gang.progressed = m.gang.pausedUntil
}

func (m *Machine) describeWait() string {
	var first *task
	m.each((*task).lacksContainer, func(t *task) {
		if first == nil {
			first = t
		}
	})
	if first != nil {
		return fmt.Sprintf("waiting for room in queue %s for %s%s",
			m.spec.Queue, m.names((*task).lacksContainer), m.describeShortage(first))
	}
	unheard := m.names(func(t *task) bool { return t.phase == launching && t.lastHeartbeat.IsZero() })
	if unheard != "" {
		return "waiting for files to reach the containers of " + unheard
	}
	return "waiting for the runners of " + m.names(inPhase(launching)) + " to copy src_dir and get their GPUs"
}

func (m *Machine) describeShortage(t *task) string {
	free, need := m.gang.headroom, t.kind.Resources
	if free == nil {
		return ""
	}
	var short []string
	if free.MemoryMB < need.MemoryMB {
		short = append(short, fmt.Sprintf("%d MB", max(free.MemoryMB, 0)))
	}
	if free.GPUs < need.GPUs {
		short = append(short, plural.Count(max(free.GPUs, 0), "GPU"))
	}
	// A scheduler that counts only memory reports one vcore, or none.
	if free.VCores < need.VCores && len(short) == 0 {
		short = append(short, plural.Count(max(free.VCores, 0), "vcore"))
	}
	switch needs := fmt.Sprintf("; each %s needs %s", t.id.Type, need); {
	case len(short) > 0:
		return needs + ", and YARN has " + strings.Join(short, " and ") + " free for this job"
	case t.kind.Placement != "":
		return needs + ", on a node that meets " + t.kind.Placement
	case t.kind.Label != "":
		return needs + ", on a node with the label " + t.kind.Label
	default:
		return needs + ", which the queue allows, but no one node has free"
	}
}
