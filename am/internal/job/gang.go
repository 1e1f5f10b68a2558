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
	maxPatience    = 10 * time.Minute
	maxPause       = time.Minute
	rejectionPause = 2 * time.Second
)

// gang is the state of the wait for containers. YARN grants them one by one, so two jobs can each
// hold a part of the cluster and wait for the other's. The one that loses patience first gives way.
type gang struct {
	// assembling holds ready tasks back until all are.
	assembling bool
	seed       uint64
	yields     int
	// progressed is the time of the last grant, and pausedUntil when to ask again after giving way.
	progressed, pausedUntil time.Time
	// explained is when the job last said what it waits for.
	explained time.Time
	headroom  *jobspec.Resources
}

func (m *Machine) assemble() {
	m.gang.assembling, m.gang.progressed, m.gang.yields = m.spec.Gang, m.now, 0
}

// patience doubles, so that a big job is not starved by small ones, and differs between jobs.
func (m *Machine) patience() time.Duration {
	base := max(m.spec.GangPatience, min(m.spec.GangPatience<<min(m.gang.yields, 10), maxPatience))
	const goldenRatio = 0x9e3779b97f4a7c15
	share := (m.gang.seed + 1) * goldenRatio * uint64(2*m.gang.yields+1) >> 54
	return base + base/1024*time.Duration(share)
}

func (m *Machine) checkWait() {
	var longest *task
	m.each((*task).isComing, func(t *task) {
		if longest == nil || t.wanted.Before(longest.wanted) {
			longest = t
		}
	})
	if longest == nil {
		return
	}
	m.moved = m.moved || m.any(inPhase(unplaced)) // a pause may be over
	waited := m.now.Sub(longest.wanted)
	switch {
	case m.expired(longest.wanted, m.spec.AllocationTimeout):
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
	case m.gang.assembling && m.expired(m.gang.progressed, m.patience()) &&
		m.any((*task).lacksRoom) && m.any((*task).holdsRoom) && !m.any(inPhase(launching)):
		m.giveWay()
	case waited >= explainAfter && m.expired(m.gang.progressed, explainAfter/2) &&
		m.now.Sub(m.gang.explained) >= waited/2:
		m.gang.explained = m.now
		m.sayf(history.Notice, "%s", m.describeWait())
	}
}

// holdsRoom is true of a waiting task whose container another job could have.
func (t *task) holdsRoom() bool { return t.phase == ready && !t.kind.InMaster }

func (m *Machine) giveWay() {
	pause := min(m.patience()/2, maxPause).Round(100 * time.Millisecond)
	m.sayf(history.Notice,
		"%s; giving back the other containers for %s, in case another job needs them to start (treadle.gang.patience)",
		m.describeWait(), pause)
	m.each(func(t *task) bool { return t.phase == requested || t.holdsRoom() }, func(t *task) {
		if t.phase == ready {
			m.recordEnd(t, history.Event{Result: history.Stopped, Text: "its container was given back"})
			t.wanted, t.result = m.now, ""
		}
		m.vacate(t)
	})
	m.gang.yields++
	m.gang.pausedUntil = m.now.Add(pause)
	m.gang.progressed = m.gang.pausedUntil
}

func (m *Machine) describeWait() string {
	var first *task
	m.each((*task).lacksRoom, func(t *task) {
		if first == nil {
			first = t
		}
	})
	if first != nil {
		return fmt.Sprintf("waiting for room in queue %s for %s%s",
			m.spec.Queue, m.names((*task).lacksRoom), m.describeShortage(first))
	}
	if unheard := m.names(func(t *task) bool { return t.phase == launching && t.heard.IsZero() }); unheard != "" {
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
