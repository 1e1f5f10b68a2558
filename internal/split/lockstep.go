package split

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// absenceWarningDelay is how long a member waits for one that has not joined before it says so.
const absenceWarningDelay = 30 * time.Second

// lockStep decides step by step where an epoch ends. It never waits for final counts: the members
// that have rows left are blocked in all-reduce, waiting for the one that asks.
type lockStep struct {
	tallies map[int]*tally
	changed chan struct{} // nil while nobody waits
	warned  bool
}

// A tally is one epoch's progress.
type tally struct {
	// ready is how many steps each member is known to have rows for; ended, that it has no more.
	ready []int
	ended []bool
	// steps is how many are to be delivered; final, that there will be no more.
	steps int
	final bool
}

func (l *lockStep) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (m member) Advance(ctx context.Context, id ID, progress Progress) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		return 0, errNotJoined
	}
	epoch := current.tallyOf(progress.Epoch)
	if epoch.record(m.index, progress, current.terms.Tail) {
		current.wake()
	}
	if epoch.final && !epoch.hasSilentMember() {
		// Everyone has spoken of this epoch, so nobody will ask about an earlier one.
		maps.DeleteFunc(current.tallies, func(number int, _ *tally) bool { return number < progress.Epoch })
	}
	overdue := time.NewTimer(absenceWarningDelay)
	defer overdue.Stop()
	for progress.Step >= epoch.steps && !epoch.final {
		for other, left := range current.left {
			if left && !epoch.ended[other] && epoch.ready[other] <= progress.Step {
				return 0, fmt.Errorf("%s left the feed before step %d of epoch %d, and with tail=%q all workers must take the same steps",
					m.members[other], progress.Step, progress.Epoch, current.terms.Tail)
			}
		}
		if current.changed == nil {
			current.changed = make(chan struct{})
		}
		changed := current.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-overdue.C:
			m.warnOfAbsence(current)
		case <-ctx.Done():
		}
		m.mu.Lock()
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	return epoch.steps, nil
}

func (m member) warnOfAbsence(current *iteration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if absent := slices.Index(current.joined, false); absent >= 0 && !current.warned {
		current.warned = true
		m.warn(fmt.Sprintf("%s is waiting for %s, which has not opened the same feed of %q. With tail=%q every worker must iterate it, "+
			"with the same paths, features and batch_size; a feed that is one task's own needs shard=False",
			m.members[m.index], m.members[absent], current.terms.Inputs[0][0], current.terms.Tail))
	}
}

func (it *iteration) tallyOf(epoch int) *tally {
	if it.tallies == nil {
		it.tallies = map[int]*tally{}
	}
	if it.tallies[epoch] == nil {
		it.tallies[epoch] = &tally{ready: make([]int, len(it.left)), ended: make([]bool, len(it.left))}
	}
	return it.tallies[epoch]
}

// record says whether the verdict has changed.
func (t *tally) record(index int, progress Progress, tail Tail) bool {
	if progress.HasRows {
		t.ready[index] = max(t.ready[index], progress.Step+1)
	} else {
		t.ended[index] = true
	}
	steps, final := t.steps, t.final
	if tail == Pad {
		t.steps, t.final = max(t.steps, t.ready[index]), !slices.Contains(t.ended, false)
	} else {
		// A member asks about a step only after all have had the one before.
		t.steps, t.final = slices.Min(t.ready), t.final || !progress.HasRows
	}
	return steps != t.steps || final != t.final
}

func (t *tally) hasSilentMember() bool {
	for index, ready := range t.ready {
		if ready == 0 && !t.ended[index] {
			return true
		}
	}
	return false
}
