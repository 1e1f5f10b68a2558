package core

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

const (
	// drainTime is how long a watch's pieces are handed out after a stop, if a ledger keeps the rest for a later job.
	drainTime = 30 * time.Second
	// ownIterationTimeout is how long a member waits for its own earlier iteration, which it may just have dropped.
	ownIterationTimeout = 10 * time.Second
	// maxIdleSupplies is how many supplies that nobody reads are kept for another iteration.
	maxIdleSupplies = 8
)

// A Supply describes where the pieces of a feed with results, a ledger or a watch come from. A piece is a run of one
// file's rows, and pieces are numbered in input order:
//
//	           cut, and recorded              Acquire              consumed
//	file ──── in the ledger or ────► queued ──────────► leased ─────────────► finished
//	          the manifest             ▲                  │                      │
//	                                   ├─ its member leaves or dies              │
//	                                   └─ its member retracts its results ───────┘
type Supply struct {
	Number int
	Config Config
	// Members is how many share the pieces.
	Members int
	// Iteration is the one that it was opened for, and Position is where its ledger is to be taken back to.
	Iteration   int
	Position    *plan.StreamPosition
	IsStoppable bool
	// IsOpen says that it has been opened, and IsFilled that it will get no more pieces.
	IsOpen, IsFilled bool
}

type supply struct {
	Supply
	// Key is what two supplies cannot have at once: a ledger, a folder of results, or one Feed's watch.
	Key  string
	Feed string
	Seed uint64
	Used int
	// Queue has the pieces that no member holds, and Next is the number that the next to arrive will have.
	Queue   []plan.Run
	Next    int
	Parts   results.Names
	Bad     badRows
	Repeats repeats
	Failure string
	// IsMarked says that the results are complete, and IsMarking that _SUCCESS may not have been written yet.
	IsMarked, IsMarking bool
	// IsRetired says that another supply has taken over.
	IsRetired bool

	// storing counts the writes in progress, and missing is the latest count of the parts that are lacking.
	storing, missing int
}

// A Store is a write to a supply's storage.
type Store struct {
	Supply int
	// Finished are pieces that need not be read again.
	Finished      []int
	MarksComplete bool
}

// findSupply gives an iteration its supply. A watch with the same config goes on with the supply of the iteration
// before. Any other has to wait until that one is over, since it takes over the ledger or clears the output.
func (s *State) findSupply(now time.Time, it *iteration, member int, join Join) error {
	known, config := s.Feeds[it.Feed], it.Config
	key := known.Name
	if config.Ledger == "" && config.Output.Path == "" {
		key = fmt.Sprint(it.Feed, "/", it.Origin)
	}
	var before *supply
	for _, each := range s.Supplies {
		if each.Key == key && !each.IsRetired {
			before = each
		}
	}
	twin := s.twinOf(known, it.Number, nil)
	switch {
	case before != nil && before.Feed == it.Feed && before.canServe(config) &&
		(twin != nil && twin.Supply == before.Number || config.Watch && join.Position == nil):
	case before == nil || !s.isRead(before, anyMember) && before.storing == 0:
		before = s.replaceSupply(before, key, it, join)
	case s.isRead(before, member) && known.Cursors[member].hasWaited(now, ownIterationTimeout):
		return fmt.Errorf("%s is still in use by an earlier iteration in this task; end that one first", join.Label)
	default:
		return ErrNotYet
	}
	it.Supply, it.Seed, it.IsStoppable, before.Used = before.Number, before.Seed, before.IsStoppable, s.tick()
	return nil
}

func (b *supply) canServe(config Config) bool {
	config.Tail, config.Epochs = b.Config.Tail, b.Config.Epochs
	return b.Failure == "" && reflect.DeepEqual(config, b.Config)
}

func (s *State) replaceSupply(before *supply, key string, it *iteration, join Join) *supply {
	if before != nil {
		s.retire(before)
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Values(s.Supplies)), func(each *supply) bool {
		return each.IsRetired || each.storing > 0 || s.isRead(each, anyMember)
	})
	if len(idle) >= maxIdleSupplies {
		s.retire(slices.MinFunc(idle, func(a, b *supply) int { return a.Used - b.Used }))
	}
	needed := map[int]bool{}
	for other := range s.iterations {
		needed[other.Supply] = true
	}
	maps.DeleteFunc(s.Supplies, func(number int, each *supply) bool { return each.IsRetired && !needed[number] })

	fresh := &supply{Key: key, Feed: it.Feed, Seed: it.Seed, Supply: Supply{
		Number: s.tick(), Config: it.Config, Members: it.Members, Iteration: it.Number,
		IsStoppable: s.isEndedByStop(s.Feeds[it.Feed], it.Config.Watch),
	}}
	if join.Position != nil {
		fresh.Position = join.Position.Stream
	} else if before != nil && before.canServe(it.Config) && it.Config.Output.Path == "" {
		s.handOver(before, fresh)
	}
	s.Supplies[fresh.Number] = fresh
	s.effects.Opened = append(s.effects.Opened, fresh.Supply)
	return fresh
}

// handOver gives a supply what the one before it has left. A ledger records only whole pieces, so the next loop would
// otherwise begin again with the piece that the last one was left in.
func (s *State) handOver(before, fresh *supply) {
	for _, it := range s.Feeds[before.Feed].Iterations {
		if it.Supply == before.Number {
			for _, each := range it.sessions() {
				s.release(it, each)
			}
		}
	}
	fresh.Queue, fresh.Repeats, before.Queue, before.Repeats = before.Queue, before.Repeats, nil, nil
}

// asLeft returns the unfinished pieces of a ledger, with any that have been begun as the supply before left them.
func asLeft(unfinished, left []plan.Run) []plan.Run {
	for _, begun := range left {
		has := func(run plan.Run) bool {
			return !run.IsPartial() && run.First <= begun.First && begun.End <= run.End
		}
		if begun.IsPartial() && slices.ContainsFunc(unfinished, has) {
			unfinished = append(without(unfinished, plan.Run{First: begun.First, End: begun.End}), begun)
		}
	}
	return plan.Merge(unfinished)
}

// retire halts a supply, so that a member that comes late to an earlier iteration gets nothing.
func (s *State) retire(b *supply) {
	b.IsRetired = true
	s.effects.Retired = append(s.effects.Retired, b.Number)
}

const anyMember = -1

// readersOf gives the sessions that take pieces from a supply.
func (s *State) readersOf(b *supply) iter.Seq[*session] {
	return func(yield func(*session) bool) {
		for _, it := range cmp.Or(s.Feeds[b.Feed], &feed{}).Iterations {
			for _, each := range it.Sessions {
				if it.Supply == b.Number && !yield(each) {
					return
				}
			}
		}
	}
}

func (s *State) isRead(b *supply, member int) bool {
	for each := range s.readersOf(b) {
		if !each.HasLeft && (member == anyMember || each.Member == member) {
			return true
		}
	}
	return false
}

// isHalted says that no more pieces are handed out. A stop never halts a watch without a ledger, since that would lose
// the files that it has seen.
func (s *State) isHalted(now time.Time, b *supply) bool {
	switch {
	case b.IsRetired:
		return true
	case !b.IsStoppable || !s.Stop.isRequested():
		return false
	case b.Config.Watch:
		return (b.Config.Ledger != "" || b.Config.Output.Path != "") && now.Sub(s.Stop.Time) >= drainTime
	}
	return true
}

func (s *State) failureOf(it *iteration) error {
	if from := s.Supplies[it.Supply]; from != nil && from.Failure != "" {
		return errors.New(from.Failure)
	}
	return nil
}

// splitsPerLease is 1, but for a stream whose pieces may be mixed. That gets those at hand that fit in a window.
func (s *State) splitsPerLease(it *iteration, queue []plan.Run) int {
	if it.Supply == 0 || it.Config.Window == 0 || s.PieceBytes == nil {
		return 1
	}
	members, first := it.Members, queue[0].First
	endOfRepeat := func(piece int) int {
		return (*s.repeatsOf(it))[keyOf(it.Config.Epochs.First, plan.Run{First: piece})].End
	}
	if end := endOfRepeat(first); end > 0 {
		return min(end, queue[0].End) - first
	}
	most := min(queue[0].End-first, (countSplits(queue)+members-1)/members, plan.MaxLanes)
	count, bytes := 0, 0.0
	for count < most && (count < plan.FewLanes || bytes < float64(it.Config.Window)) && endOfRepeat(first+count) == 0 {
		bytes += s.PieceBytes(it.Supply, first+count)
		count++
	}
	return count
}

// Supplied says that a supply is open, and has these pieces to add. All later ones have numbers from next on.
func (s *State) Supplied(number int, parts results.Names, runs []plan.Run, next int) {
	b := s.Supplies[number]
	if b == nil {
		return
	}
	// A new master finds arrivals in a ledger on storage, but not in one that is only in memory.
	s.effects.IsDurable = s.effects.IsDurable || !b.IsOpen || b.Config.Ledger == "" && b.Config.Output.Path == ""
	s.effects.Wakes = true
	if !b.IsOpen && len(b.Queue) > 0 {
		runs, b.Queue = asLeft(runs, b.Queue), nil
	}
	b.IsOpen, b.Parts, b.Position, b.Next = true, parts, nil, next
	for _, run := range runs {
		b.Queue = plan.Append(b.Queue, run)
	}
	if s.isRead(b, anyMember) { // files that arrive after the last reader has left are a later job's
		s.countParts(b)
	}
}

// Filled says that a supply will get no more pieces, and why if that is a failure.
func (s *State) Filled(number int, failure error) {
	if b := s.Supplies[number]; b != nil {
		b.IsFilled = true
		b.fail(failure)
		s.changeDurably()
	}
}

func (b *supply) fail(failure error) {
	if failure != nil && b.Failure == "" && !b.IsRetired {
		b.Failure = failure.Error()
	}
}

func (s *State) finishPieces(b *supply, by *session, numbers []int) {
	for _, number := range numbers {
		delete(b.Bad.BySplit, number)
	}
	s.store(b, Store{Supply: b.Number, Finished: numbers})
	if by.HasLeft || b.IsRetired || b.missing <= len(numbers) {
		s.countParts(b)
		return
	}
	b.missing -= len(numbers) // counting anew would visit every member for each piece
	lacking := partcount.Shortfall{Folder: b.Parts.Folder, MissingParts: b.missing}
	s.effects.PartCounts = append(s.effects.PartCounts, partcount.Count{Shortfall: lacking, Origin: b.Parts.Origin})
}

func (s *State) store(b *supply, write Store) {
	b.storing++
	s.effects.Stores = append(s.effects.Stores, write)
}

// Stored says that a write has ended. Its failure fails every member.
func (s *State) Stored(write Store, failure error) {
	b := s.Supplies[write.Supply]
	if b == nil {
		return
	}
	b.storing--
	b.fail(failure)
	s.effects.Wakes = s.effects.Wakes || failure != nil || !s.isRead(b, anyMember)
	if write.MarksComplete {
		// The next master could not count the parts again, since the script may now move the folder.
		b.IsMarking = false
		s.countParts(b)
		s.changeDurably()
	}
}

// leaveSupply queues what a member has retracted. The last member to leave complete results marks them so.
func (s *State) leaveSupply(b *supply, leave Leave) {
	for _, piece := range leave.Retracted {
		b.Queue = append(b.Queue, plan.Run{First: piece.Number(), End: piece.Number() + 1})
	}
	b.Queue = plan.Merge(b.Queue)
	isComplete := b.IsFilled && len(b.Queue) == 0 && b.Failure == "" && leave.Cause == "" && leave.HasEnded
	if b.Parts.Folder != "" && isComplete && !b.IsMarked && !b.IsRetired && !s.isRead(b, anyMember) {
		b.IsMarked, b.IsMarking = true, true
		s.store(b, Store{Supply: b.Number, MarksComplete: true})
	}
	s.countParts(b)
}

// countParts tells the caller how many parts a supply's results lack.
func (s *State) countParts(b *supply) {
	if b.Parts.Folder == "" || b.IsRetired {
		return
	}
	missing, hasWriters := countSplits(b.Queue), false
	for each := range s.readersOf(b) {
		missing += each.leaseCount() - each.Settled
		hasWriters = hasWriters || !each.HasLeft
	}
	b.missing = missing
	s.effects.PartCounts = append(s.effects.PartCounts, partcount.Count{
		Shortfall: partcount.Shortfall{Folder: b.Parts.Folder, MissingParts: missing},
		Origin:    b.Parts.Origin,
		// A watch has no end to reach, so it owes only the parts of the files that it has seen.
		IsComplete:   missing == 0 && (b.Config.Watch || b.IsMarked && !b.IsMarking && b.Failure == ""),
		HasNoWriters: !hasWriters,
	})
}

// SupplyOf returns the supply of a request's session, or 0 if the session has none or has ended.
func (s *State) SupplyOf(task int, request Request) int {
	if it, own := s.find(task, request); own != nil && (!own.HasLeft || request.Locate != nil) {
		return it.Supply
	}
	return 0
}

// LiveSupplies returns those that a new master must open again. A finished one is left alone, since its folder may have
// been moved. One that has failed is not, since members may have parts to retract.
func (s *State) LiveSupplies() (live []Supply) {
	for _, number := range slices.Sorted(maps.Keys(s.Supplies)) {
		b := s.Supplies[number]
		b.storing = 0
		if !b.IsRetired && (b.IsOpen || b.Failure == "") && (!b.IsMarked || b.IsMarking) {
			live = append(live, b.Supply)
		}
	}
	return live
}

// Reopened brings a restored supply into line with the pieces that storage has as unfinished, which are in order.
func (s *State) Reopened(number int, unfinished []int, next int) {
	b, isOwed := s.Supplies[number], map[int]bool{}
	hasRows := func(run plan.Run) (has bool) {
		for piece := run.First; piece < run.End; piece++ {
			_, isUnfinished := slices.BinarySearch(unfinished, piece)
			isOwed[piece], has = true, has || isUnfinished
		}
		return has
	}
	var queue []plan.Run
	for _, run := range b.Queue {
		if run.IsPartial() && hasRows(run) {
			queue = append(queue, run)
		}
		for piece := run.First; piece < run.End && !run.IsPartial(); piece++ {
			if one := (plan.Run{First: piece, End: piece + 1}); hasRows(one) {
				queue = plan.Append(queue, one)
			}
		}
	}
	for each := range s.readersOf(b) {
		for i := each.Settled - each.FirstLease; i < len(each.Leases); i++ {
			each.Leases[i].IsStored = !hasRows(each.Leases[i].Run)
		}
	}
	var finished []int
	for _, piece := range unfinished {
		if piece >= b.Next {
			queue = plan.Append(queue, plan.Run{First: piece, End: piece + 1})
		} else if !isOwed[piece] {
			finished = append(finished, piece)
		}
	}
	b.Queue, b.Next = queue, max(b.Next, next)
	if len(finished) > 0 || b.IsMarking {
		s.store(b, Store{Supply: number, Finished: finished, MarksComplete: b.IsMarking})
	}
	if s.isRead(b, anyMember) {
		s.countParts(b)
	}
}
