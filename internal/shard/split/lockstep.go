package split

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
)

// A member that waits for a step checks on its peers at each interval. After some checks it warns of one that has not
// joined.
const (
	checkInterval       = 5 * time.Second
	checksBeforeWarning = 6
)

// lockStep decides step by step where an epoch ends. It never waits for final counts: the members
// that have rows left are blocked in all-reduce, waiting for the one that asks.
type lockStep struct {
	Epochs  map[int]*epochSteps
	changed chan struct{} // nil while nobody waits
	warned  bool
}

// epochSteps is one epoch's progress in lock-step.
type epochSteps struct {
	// Steps is how many steps have been granted. Final says that there will be no more.
	Steps int
	Final bool
	// Stopped says that a stop has made the steps final. No member has gone past such an epoch.
	Stopped bool
	// Reported has the members that have asked about this epoch. Of those, Ready have rows for the next step, and
	// Ended have no more rows.
	Reported, Ready, Ended bitset.Set
}

func (l *lockStep) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (m member) Advance(ctx context.Context, id ID, progress Progress) (Grant, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		return Grant{}, errNotJoined
	}
	epoch := current.stepsOf(progress.Epoch)
	isFinal := func() bool {
		if !epoch.Final && m.isDraining(current) {
			epoch.Final, epoch.Stopped = true, true
		}
		return epoch.Final
	}
	isFinal()
	m.recordProgress(current, epoch, progress)
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for checks, overtaken := 0, 0; progress.Step >= epoch.Steps && !isFinal(); {
		peer, isGone := epoch.awaitsAny(&current.Left)
		// A peer in the next iteration may be only a moment ahead, so it counts as gone only after two checks.
		if !isGone && overtaken > 1 {
			peer, isGone = epoch.awaitsAny(m.membersAhead(id))
		}
		if isGone {
			return Grant{}, current.peerLeftError(m.members[peer], current.Causes[peer], progress)
		}
		if current.changed == nil {
			current.changed = make(chan struct{})
		}
		changed := current.changed
		m.mu.Unlock()
		isCheckDue := false
		select {
		case <-changed:
		case <-ticker.C:
			isCheckDue = true
		case <-ctx.Done():
		}
		m.mu.Lock()
		if isCheckDue {
			if _, isOvertaken := epoch.awaitsAny(m.membersAhead(id)); isOvertaken {
				overtaken++
			}
			checks++
			if checks == checksBeforeWarning {
				m.warnOfAbsence(current)
			}
		}
		if ctx.Err() != nil {
			return Grant{}, ctx.Err()
		}
	}
	return Grant{epoch.Steps, epoch.Stopped}, nil
}

func (m member) recordProgress(current *iteration, epoch *epochSteps, progress Progress) {
	if !epoch.Stopped && epoch.record(m.index, len(m.members), progress, current.Config.Tail) {
		current.wake()
	}
	if epoch.Final && epoch.Reported.Len() == len(m.members) {
		// Every member has reached this epoch, so none will ask about an earlier one.
		maps.DeleteFunc(current.Epochs, func(number int, _ *epochSteps) bool { return number < progress.Epoch })
	}
}

// awaitsAny finds a member, among the given ones, that the next step still depends on.
func (t *epochSteps) awaitsAny(among *bitset.Set) (member int, isFound bool) {
	for member := range among.All {
		if !t.Ended.Has(member) && !t.Ready.Has(member) {
			return member, true
		}
	}
	return 0, false
}

// membersAhead returns the members that have started the feed's next iteration without this member. They may never
// come back to this iteration, though they have kept their iterators.
func (m member) membersAhead(id ID) *bitset.Set {
	if next := m.iterations[ID{id.Feed, id.Iteration + 1}]; next != nil && !next.Joined.Has(m.index) {
		return &next.Joined
	}
	return &bitset.Set{}
}

func (it *iteration) peerLeftError(peer, cause string, at Progress) error {
	if cause != "" {
		cause = "; it failed of this: " + cause
	}
	return fmt.Errorf(
		"%s left the feed before step %d of epoch %d, and with tail=%q all workers must take the same steps%s",
		peer, at.Step, at.Epoch, it.Config.Tail, cause)
}

func (m member) warnOfAbsence(current *iteration) {
	if current.warned || current.Joined.Len() == len(m.members) {
		return
	}
	absent := 0
	for current.Joined.Has(absent) {
		absent++
	}
	current.warned = true
	m.warn(fmt.Sprintf("%s is waiting for %s, which has not opened the same feed of %q. "+
		"With tail=%q every worker must iterate it, "+
		"with the same paths, features and batch_size; a feed that is one task's own needs shard=False",
		m.members[m.index], m.members[absent], current.Config.Inputs[0][0], current.Config.Tail))
}

func (it *iteration) stepsOf(epoch int) *epochSteps {
	if it.Epochs == nil {
		it.Epochs = map[int]*epochSteps{}
	}
	if it.Epochs[epoch] == nil {
		it.Epochs[epoch] = &epochSteps{}
	}
	return it.Epochs[epoch]
}

// record notes a member's progress, and says whether Steps or Final has changed. A member asks about a step only once
// the step before is granted.
func (t *epochSteps) record(index, members int, progress Progress, tail Tail) bool {
	steps, final := t.Steps, t.Final
	t.Reported.Put(index, true)
	switch {
	case !progress.HasRows:
		t.Ended.Put(index, true)
		t.Final = t.Final || tail == Drop || t.Ended.Len() == members
	case progress.Step >= t.Steps:
		t.Ready.Put(index, true)
		if tail == Pad || t.Ready.Len() == members {
			t.grant(progress.Step + 1)
		}
	}
	return steps != t.Steps || final != t.Final
}

func (t *epochSteps) grant(steps int) {
	if steps > t.Steps {
		t.Steps = steps
		t.Ready = bitset.Set{}
	}
}
