package split

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
)

// A member that waits looks round at each interval. After some it says whom it waits for.
const (
	lookInterval       = 5 * time.Second
	looksBeforeWarning = 6
)

// lockStep decides step by step where an epoch ends. It never waits for final counts: the members
// that have rows left are blocked in all-reduce, waiting for the one that asks.
type lockStep struct {
	Tallies map[int]*tally
	changed chan struct{} // nil while nobody waits
	warned  bool
}

// A tally is one epoch's progress.
type tally struct {
	// Steps is how many are to be delivered; Final, that there will be no more.
	Steps int
	Final bool
	// Stopped says that a drain has made them final. No member has gone past such an epoch.
	Stopped bool
	// Of the members that have Spoken, those that are Ready have rows for the next step, and those that
	// have Ended have no more.
	Spoken, Ready, Ended bitset.Set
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
	epoch := current.tallyOf(progress.Epoch)
	isFinal := func() bool {
		if !epoch.Final && m.isDraining(current) {
			epoch.Final, epoch.Stopped = true, true
		}
		return epoch.Final
	}
	isFinal()
	m.hear(current, epoch, progress)
	looking := time.NewTicker(lookInterval)
	defer looking.Stop()
	for looks, overtaken := 0, 0; progress.Step >= epoch.Steps && !isFinal(); {
		peer, isGone := epoch.awaitsAny(&current.Left)
		// A peer that has moved on may be only a moment ahead, with this member about to follow.
		if !isGone && overtaken > 1 {
			peer, isGone = epoch.awaitsAny(m.overtakers(id))
		}
		if isGone {
			return Grant{}, current.desertion(m.members[peer], current.Causes[peer], progress)
		}
		if current.changed == nil {
			current.changed = make(chan struct{})
		}
		changed := current.changed
		m.mu.Unlock()
		isLook := false
		select {
		case <-changed:
		case <-looking.C:
			isLook = true
		case <-ctx.Done():
		}
		m.mu.Lock()
		if isLook {
			if _, isOvertaken := epoch.awaitsAny(m.overtakers(id)); isOvertaken {
				overtaken++
			}
			looks++
			if looks == looksBeforeWarning {
				m.warnOfAbsence(current)
			}
		}
		if ctx.Err() != nil {
			return Grant{}, ctx.Err()
		}
	}
	return Grant{epoch.Steps, epoch.Stopped}, nil
}

func (m member) hear(current *iteration, epoch *tally, progress Progress) {
	if !epoch.Stopped && epoch.record(m.index, len(m.members), progress, current.Terms.Tail) {
		current.wake()
	}
	if epoch.Final && epoch.Spoken.Len() == len(m.members) {
		// Everyone has spoken of this epoch, so nobody will ask about an earlier one.
		maps.DeleteFunc(current.Tallies, func(number int, _ *tally) bool { return number < progress.Epoch })
	}
}

// awaitsAny finds one among some members that the next step depends on.
func (t *tally) awaitsAny(among *bitset.Set) (member int, isFound bool) {
	for member := range among.All {
		if !t.Ended.Has(member) && !t.Ready.Has(member) {
			return member, true
		}
	}
	return 0, false
}

// overtakers have started the feed's next iteration without this member. They may never come back
// to this one, though they have kept their iterators.
func (m member) overtakers(id ID) *bitset.Set {
	if next := m.iterations[ID{id.Feed, id.Iteration + 1}]; next != nil && !next.Joined.Has(m.index) {
		return &next.Joined
	}
	return &bitset.Set{}
}

func (it *iteration) desertion(peer, cause string, at Progress) error {
	if cause != "" {
		cause = "; it failed of this: " + cause
	}
	return fmt.Errorf(
		"%s left the feed before step %d of epoch %d, and with tail=%q all workers must take the same steps%s",
		peer, at.Step, at.Epoch, it.Terms.Tail, cause)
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
	m.warn(fmt.Sprintf("%s is waiting for %s, which has not opened the same feed of %q. With tail=%q every worker must iterate it, "+
		"with the same paths, features and batch_size; a feed that is one task's own needs shard=False",
		m.members[m.index], m.members[absent], current.Terms.Inputs[0][0], current.Terms.Tail))
}

func (it *iteration) tallyOf(epoch int) *tally {
	if it.Tallies == nil {
		it.Tallies = map[int]*tally{}
	}
	if it.Tallies[epoch] == nil {
		it.Tallies[epoch] = &tally{}
	}
	return it.Tallies[epoch]
}

// record says whether the verdict has changed. A member asks about a step only once the one before is granted.
func (t *tally) record(index, members int, progress Progress, tail Tail) bool {
	steps, final := t.Steps, t.Final
	t.Spoken.Put(index, true)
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

func (t *tally) grant(steps int) {
	if steps > t.Steps {
		t.Steps, t.Ready = steps, bitset.Set{}
	}
}
