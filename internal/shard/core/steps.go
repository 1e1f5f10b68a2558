package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

const (
	// HistorySteps is how far back a position can be asked for.
	HistorySteps = 4096
	// A peer in the next iteration may be only a moment ahead, so it counts as gone only after overtakenTimeout.
	overtakenTimeout = 10 * time.Second
	// absenceDelay is how long a member waits before the user is told of one that has not joined.
	absenceDelay = 30 * time.Second
	// manySteps in a member's estimated share make it safe to assume that every member has one.
	manySteps = 16
)

// A Mark says which of a member's rows a step has.
type Mark struct {
	Step  int   `json:"step"`
	First int64 `json:"first"`
	Rows  int64 `json:"rows"`
}

// Marks has a mark for each step that does not simply follow on from the one before.
type Marks []Mark

// Put records a step, in place of any later ones. It says whether that has changed the marks.
func (m *Marks) Put(next Mark) (isChanged bool) {
	before := len(*m)
	for len(*m) > 0 && (*m)[len(*m)-1].Step >= next.Step {
		*m = (*m)[:len(*m)-1]
	}
	if len(*m) > 0 && (*m)[len(*m)-1].Rows == next.Rows && m.RowsBefore(next.Step) == next.First {
		return len(*m) != before
	}
	*m = append(*m, next)
	return true
}

// RowsBefore returns the number of the row that follows the first steps.
func (m Marks) RowsBefore(step int) int64 {
	next, _ := slices.BinarySearchFunc(m, step, func(mark Mark, step int) int { return mark.Step - step })
	if next == 0 {
		return 0
	}
	last := m[next-1]
	return last.First + int64(step-last.Step)*last.Rows
}

// Forget drops the marks that RowsBefore needs only for earlier steps than this.
func (m *Marks) Forget(step int) {
	for len(*m) > 1 && (*m)[1].Step < step {
		*m = (*m)[1:]
	}
}

// lockStep decides step by step where an epoch ends. It never waits for final counts, since the members that have rows
// left may be blocked in all-reduce, waiting for the one that asks.
type lockStep struct {
	// Steps is how many have been granted in all epochs, and Epoch is the one that the next would belong to. Ends has
	// the count at the end of each of the epochs just before.
	Steps, Epoch int
	Ends         []int
	// Forgotten is the first step that a position can still be given for.
	Forgotten int
	// Ready members have rows for the next step, and Dry ones have none. Gone ones will never say.
	Ready, Dry, Gone bitset.Set
	// RowsOf is as in the latest [Step] that had it.
	RowsOf string
	// IsOver says that a stream has no further step.
	IsOver bool

	// isLocating says that a [Locate] may be waiting for a member to be granted a step.
	hasWarned, isLocating bool
}

// waiting is when a member began to wait for a step.
type waiting struct {
	step  int
	since time.Time
}

func (s *State) step(now time.Time, it *iteration, own *session, asked Step) (Grant, error) {
	// Only a planned share cannot gain rows.
	if queue, _ := s.nextQueue(now, it, own.Member); !it.Config.isPlanned() && asked.Rows == 0 && len(queue) > 0 {
		return Grant{Verdict: HasWork}, nil
	}
	from := s.Supplies[it.Supply]
	isExhausted := from == nil || from.IsFilled || s.isHalted(now, from)
	if !it.Config.isInStep() {
		if !isExhausted {
			return Grant{}, ErrNotYet
		}
		return Grant{Verdict: Ended}, nil
	}
	own.Marks.Put(asked.Mark)
	it.RowsOf = cmp.Or(asked.RowsOf, it.RowsOf)
	if asked.Epoch == it.Epoch && asked.Step >= it.Steps && !it.IsOver {
		s.vote(it, own.Member, asked, isExhausted)
	}
	verdict := it.verdictOn(asked)
	if verdict == "" {
		return Grant{}, s.checkPeers(now, it, own, asked)
	}
	grant := Grant{Verdict: verdict}
	if verdict == Granted {
		own.Steps = max(own.Steps, asked.Step+1)
		s.effects.Wakes, it.isLocating = s.effects.Wakes || it.isLocating, false
		if asked.NeedsFiller {
			grant.Filler = s.fillerFor(it, own.Member, asked)
		}
		if asked.Step%HistorySteps == 0 && own.Member == 0 {
			s.forgetSteps(it)
		}
	}
	return grant, nil
}

// vote counts a member's rows for the next step. Under Pad a step needs rows on any member, and under Drop on all.
func (s *State) vote(it *iteration, member int, asked Step, isExhausted bool) {
	members, isPadded := it.Members, it.Config.Tail == Pad
	switch {
	case it.IsStopped && it.Supply == 0:
	case asked.IsFull || isPadded && asked.Rows > 0:
		it.Ready.Put(member, true)
		// A member that peeks must get its batch although its peers have not begun.
		hasPlenty := it.Steps == 0 && len(it.Resumed) == 0 && it.Layout.Rows >= manySteps*asked.Rows*int64(members)
		if isPadded || hasPlenty || it.Ready.Len() == members {
			it.grant(it.Steps + 1)
			s.effects.Wakes = true
		}
	default:
		it.Dry.Put(member, true)
		if isExhausted && (!isPadded || it.Dry.Len() == members) {
			it.endEpoch()
			s.effects.Wakes = true
		}
	}
}

func (l *lockStep) grant(steps int) {
	if steps > l.Steps {
		l.Steps, l.Ready, l.Dry = steps, bitset.Set{}, bitset.Set{}
	}
}

func (it *iteration) endEpoch() {
	if it.Supply != 0 {
		it.IsOver = true
		return
	}
	it.Ends = append(it.Ends, it.Steps)
	it.Epoch++
	it.Ready, it.Dry = bitset.Set{}, bitset.Set{}
}

// verdictOn returns "" if the step is not decided.
func (it *iteration) verdictOn(asked Step) Verdict {
	end := it.Steps
	if asked.Epoch < it.Epoch {
		end = it.Ends[max(len(it.Ends)-(it.Epoch-asked.Epoch), 0)]
	}
	switch {
	case asked.Step < end:
		return Granted
	case asked.Epoch < it.Epoch:
		return EpochEnded
	case it.IsOver:
		return Ended
	case it.IsStopped && it.Supply == 0:
		return Stopped
	}
	return ""
}

func (it *iteration) replayStep(own *session, asked Step, verdict Verdict) {
	own.Marks.Put(asked.Mark)
	it.RowsOf = cmp.Or(asked.RowsOf, it.RowsOf)
	switch {
	case verdict == Granted:
		it.grant(asked.Step + 1)
		own.Steps = max(own.Steps, asked.Step+1)
	case verdict == Ended || verdict == EpochEnded && asked.Epoch == it.Epoch:
		it.grant(asked.Step)
		it.endEpoch()
		if it.Supply == 0 { // a later epoch's steps may have been replayed already
			it.Ends[len(it.Ends)-1] = asked.Step
		}
	}
}

// fillerFor returns a lease whose rows a member can repeat. That of a fixed listing depends only on the epoch, so that
// a resumed run pads as the first would have. It is the start of the member's own share or, if that has been tried and
// has no rows, of the next.
func (s *State) fillerFor(it *iteration, member int, asked Step) *Lease {
	if it.Supply != 0 && asked.FillerTries == 0 {
		return &Lease{Split: plan.Split{Lanes: [][]unit.Unit{{{Path: it.RowsOf}}}}}
	} else if it.Supply != 0 {
		return nil
	}
	splits := it.epoch(asked.Epoch).Layout.Splits
	if asked.FillerTries >= splits {
		return nil
	}
	first := (member*splits/it.Members + asked.FillerTries) % splits
	return s.describe(it, asked.Epoch, plan.Run{First: first, End: first + 1})
}

// checkPeers returns ErrNotYet, unless the step depends on a member that will never ask for it.
func (s *State) checkPeers(now time.Time, it *iteration, own *session, asked Step) error {
	if own.since.IsZero() || own.step != asked.Step {
		own.waiting = waiting{asked.Step, now}
	}
	isAwaited := func(peer int) bool { return !it.Ready.Has(peer) && !it.Dry.Has(peer) }
	for peer := range it.Gone.All {
		// A stream's next step may come at any time, and then needs every member.
		if isAwaited(peer) || it.Supply != 0 {
			return s.peerLeftError(it, peer, asked.Step)
		}
	}
	if now.Sub(own.since) < overtakenTimeout {
		return ErrNotYet
	}
	known := s.Feeds[it.Feed]
	for peer := range known.Cursors {
		// It has kept its iterator, and gone on to an iteration that this member has not begun.
		if known.reachedBy(peer) > known.Cursors[own.Member].Iteration && isAwaited(peer) {
			return s.peerLeftError(it, peer, asked.Step)
		}
	}
	if now.Sub(own.since) >= absenceDelay && !it.hasWarned {
		s.warnOfAbsence(it, own.Member)
	}
	return ErrNotYet
}

func (s *State) peerLeftError(it *iteration, peer, step int) error {
	cause := ""
	if left := it.Sessions[peer]; left != nil && left.Cause != "" {
		cause = "; it failed of this: " + left.Cause
	}
	epoch, first := it.epochOf(step)
	return fmt.Errorf(
		"%s left the feed before step %d of epoch %d, and with tail=%q all workers must take the same steps%s",
		s.nameOf(it.group, peer), step-first, epoch, it.Config.Tail, cause)
}

// epochOf returns the epoch that a step belongs to, and the number that its first step has or would have had.
func (it *iteration) epochOf(step int) (epoch, first int) {
	ended, _ := slices.BinarySearch(it.Ends, step+1)
	epoch = it.Epoch - len(it.Ends) + ended
	if ended > 0 {
		first = it.Ends[ended-1]
	}
	return epoch, first - it.resumedSteps(epoch)
}

func (s *State) warnOfAbsence(it *iteration, waiter int) {
	for absent := range it.Members {
		if own := it.Sessions[absent]; own == nil || own.IsPeek {
			it.hasWarned = true
			s.warn(fmt.Sprintf("%s is waiting for %s, which has not opened the same feed of %q. "+
				"With tail=%q every worker must iterate it, "+
				"with the same paths, features and batch_size; a feed that is one task's own needs shard=False",
				s.nameOf(it.group, waiter), s.nameOf(it.group, absent), it.Config.Inputs[0][0], it.Config.Tail))
			return
		}
	}
}

// forgetSteps drops what is kept of the steps that lie too far behind every member.
func (s *State) forgetSteps(it *iteration) {
	if len(it.Sessions) < it.Members {
		return
	}
	slowest := it.Steps
	for _, own := range it.Sessions {
		if !own.IsReading { // a peek gives all its leases back
			return
		}
		slowest = min(slowest, own.Steps)
	}
	if slowest <= HistorySteps {
		return
	}
	it.Forgotten = slowest - HistorySteps
	for _, own := range it.Sessions {
		row := own.Marks.RowsBefore(it.Forgotten)
		if it.Supply != 0 {
			row = min(row, own.Consumed)
		}
		own.forget(row)
		own.Marks.Forget(it.Forgotten)
	}
	for len(it.Ends) > 1 && it.Ends[1] < it.Forgotten {
		it.Ends = it.Ends[1:]
	}
}
