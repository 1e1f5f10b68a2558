package core

import (
	"cmp"
	"iter"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A session is one member's part in an iteration.
type session struct {
	Name       string
	Member     int
	IsRejoined bool

	// Leases are in the order in which they are read. Those before number FirstLease have been forgotten, and their
	// rows end at FirstRow. Those before number Settled are consumed.
	Leases              []lease
	FirstLease, Settled int
	FirstRow            int64
	// These are as in [Progress] and [Leave].
	Taken, Consumed, Delivered, Presumed int64
	Cause                                string
	Sources                              account.Sources
	// IsReleased says that its unconsumed rows have gone back to their queues.
	IsReleased bool
	// The account has the rows before Counted, of which CountedDelivered were not dropped.
	Counted, CountedDelivered            int64
	HasLeft, HasEnded, IsPeek, HasFailed bool
	// IsReading says that it is known to be more than a peek.
	IsReading bool

	// In lock-step, Steps is how many the member has been granted, and Marks say which rows they had.
	Steps int
	Marks Marks
	waiting
}

type lease struct {
	Epoch int
	Run   plan.Run
	// End is the number of the row after its last, or unknownEnd.
	End int64
	// Again is set if its first rows have been delivered before.
	Again repeat `json:",omitzero"`
	// IsStored says that storage has its pieces as finished, though its member has not said so.
	IsStored bool `json:",omitempty"`
	// IsCutShort says that its rows from End on have been put back in the queue.
	IsCutShort bool `json:",omitempty"`
}

const unknownEnd = -1

func (l lease) endsBy(row int64) bool { return l.End != unknownEnd && l.End <= row }

func (own *session) leaseCount() int { return own.FirstLease + len(own.Leases) }

// leasesAfter gives the index of each lease that has rows from one on, and how many of its rows come before that.
func (own *session) leasesAfter(row int64) iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		first, _ := slices.BinarySearchFunc(own.Leases, row, func(each lease, row int64) int {
			if each.endsBy(row) {
				return -1
			}
			return 1
		})
		for i := first; i < len(own.Leases); i++ {
			var before int64
			if i == first {
				before = max(row-own.startOf(i), 0)
			}
			if !yield(i, before) {
				return
			}
		}
	}
}

// startOf returns the number of the first row of a lease, or unknownEnd.
func (own *session) startOf(index int) int64 {
	if index == 0 {
		return own.FirstRow
	}
	return own.Leases[index-1].End
}

// whyLeft is a clause for the account.
func (s *State) whyLeft(it *iteration, own *session) string {
	switch {
	case own.HasFailed: // only its task is known to have failed
		return s.Tasks[it.taskOf(own.Member)] + " failed"
	case own.Cause != "":
		return s.nameOf(it.group, own.Member) + " met an error"
	default:
		return s.nameOf(it.group, own.Member) + " left its loop early"
	}
}

// progress records a member's progress. It returns the epoch's bad rows, if the member has reported any.
func (s *State) progress(it *iteration, own *session, reported Progress) (badRows int) {
	if own.IsReleased {
		return 0
	}
	for i, end := range reported.Ends {
		if index := reported.FirstEnd + i - own.FirstLease; 0 <= index && index < len(own.Leases) {
			own.Leases[index].End = end
		}
	}
	own.Taken, own.Delivered = max(own.Taken, reported.Taken), max(own.Delivered, reported.Delivered)
	it.RowBytes = cmp.Or(it.RowBytes, reported.RowBytes)
	s.countSources(it, own, reported.Sources)
	if reported.IsReading {
		it.IsRead, own.IsReading, own.Consumed = true, true, max(own.Consumed, reported.Consumed)
		s.countTaken(it, own)
	}
	s.settle(it, own)
	if !it.Config.isInStep() {
		own.forget(min(reported.Forgotten, own.Consumed))
	}
	if bad := reported.Bad; bad != nil && own.FirstLease <= bad.Lease && bad.Lease < own.leaseCount() {
		return s.countBad(it, own.Leases[bad.Lease-own.FirstLease], bad.Rows)
	}
	return 0
}

// settle commits the leases that are consumed.
func (s *State) settle(it *iteration, own *session) {
	var finished []int
	for ; own.Settled < own.leaseCount() && own.Leases[own.Settled-own.FirstLease].endsBy(own.Consumed); own.Settled++ {
		done := own.Leases[own.Settled-own.FirstLease]
		for number := done.Run.First; number < done.Run.End && it.Supply != 0 && !done.IsCutShort; number++ {
			finished = append(finished, number)
		}
	}
	if len(finished) > 0 {
		s.finishPieces(s.Supplies[it.Supply], own, finished)
	}
}

// forget drops the leases that end by a row.
func (own *session) forget(row int64) {
	count := 0
	for count < len(own.Leases) && own.Leases[count].endsBy(row) {
		own.FirstRow = own.Leases[count].End
		count++
	}
	own.Leases = own.Leases[count:]
	own.FirstLease += count
	own.Settled = max(own.Settled, own.FirstLease)
}

func (s *State) leave(it *iteration, own *session, leave Leave) {
	own.HasLeft, own.HasEnded, own.IsPeek, own.Cause = true, leave.HasEnded, leave.IsPeek, leave.Cause
	if !leave.IsPeek {
		it.IsRead, own.Presumed = true, leave.Presumed
		it.Gone.Put(own.Member, true)
		s.countTaken(it, own)
	}
	// Until it is known whether presumed rows are consumed, a peer must not finish the piece that has them.
	if own.Presumed <= own.Consumed {
		s.passOn(it, own)
	}
	if from := s.Supplies[it.Supply]; from != nil {
		s.leaveSupply(from, leave)
	}
	s.changeDurably()
}

// confirm takes the rows that a member was presumed to have consumed as consumed.
func (s *State) confirm(it *iteration, own *session) {
	if own.Presumed > own.Consumed {
		own.Consumed = own.Presumed
		s.settle(it, own)
		s.changeDurably()
	}
	s.passOn(it, own)
}

// passOn releases a session that has ended, if a peer could read its rows. Otherwise its leases stay, so that the
// member can still ask for an exact position.
func (s *State) passOn(it *iteration, own *session) {
	if !own.IsReleased && (it.Config.Output.Path != "" || !it.Config.isPlanned() && it.Members > 1) {
		s.release(it, own)
		s.changeDurably()
	}
}

// release puts a session's unconsumed rows back in their queues. It keeps the consumed part of a lease.
func (s *State) release(it *iteration, own *session) {
	if own.IsReleased {
		return
	}
	own.IsReleased = true
	from := own.Consumed
	for index, before := range own.leasesAfter(from) {
		// Pieces that are mixed go back whole, since their order would change if one of their files went away.
		if run := own.Leases[index].Run; run.End > run.First+1 {
			from -= before
		}
		break
	}
	kept, returned := len(own.Leases), map[int][]plan.Run{}
	for index, before := range own.leasesAfter(from) {
		each := &own.Leases[index]
		if before == 0 {
			kept = min(kept, index)
		}
		if !each.IsStored {
			returned[each.Epoch] = plan.Append(returned[each.Epoch], each.Run.After(before))
			s.noteRepeat(it, own, index, before)
		}
	}
	own.Leases = own.Leases[:kept]
	own.Settled = min(own.Settled, own.leaseCount())
	if last := kept - 1; last >= 0 && !own.Leases[last].endsBy(from) {
		own.Leases[last].End, own.Leases[last].IsCutShort = from, true
	}
	for epoch, runs := range returned {
		queue := s.runsOf(it, own.Member, epoch)
		*queue = append(runs, *queue...)
		if !it.Config.isPlanned() { // a planned share keeps its order
			*queue = plan.Merge(*queue)
		}
	}
}
