package core

import (
	"maps"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A fixedSupply is the splits that an iteration has left of a fixed listing.
type fixedSupply struct {
	Opening
	Seed uint64
	// Open has the epochs that members have reached, in order. NextEpoch is the one after them.
	Open      []*epoch
	NextEpoch int
	// Repeats has the runs in the queues whose first rows have been delivered before.
	Repeats repeats
}

// An epoch's Shares are the runs that no member holds.
type epoch struct {
	plan.Remainder
	IsResumed bool
	Bad       badRows
}

// badRows has the bad rows of each split. Each reader of a split meets the same ones, so they count once.
type badRows struct {
	BySplit map[int]int
	Total   int
}

func (s *State) countBad(it *iteration, in lease, rows int) (total int) {
	var bad *badRows
	if it.Supply != 0 {
		bad = &s.Supplies[it.Supply].Bad
	} else {
		bad = &it.epoch(in.Epoch).Bad
	}
	if bad.BySplit == nil {
		bad.BySplit = map[int]int{}
	}
	more := max(rows-bad.BySplit[in.Run.First], 0)
	bad.BySplit[in.Run.First] += more
	bad.Total += more
	return bad.Total
}

// epoch returns an epoch, and opens it and those before it if need be.
func (it *iteration) epoch(number int) *epoch {
	for ; it.NextEpoch <= number; it.NextEpoch++ {
		it.Open = append(it.Open, it.newEpoch(it.NextEpoch))
	}
	return it.Open[len(it.Open)-(it.NextEpoch-number)]
}

func (it *iteration) newEpoch(number int) *epoch {
	for _, resumed := range it.Resumed {
		if resumed.Epoch == number {
			resumed.Shares = cloneShares(resumed.Shares)
			return &epoch{Remainder: resumed, IsResumed: true, Bad: badRows{Total: resumed.BadRows}}
		}
	}
	shares := 1
	if it.Config.isPlanned() {
		shares = it.Members
	}
	return &epoch{Remainder: plan.Remainder{Epoch: number, Layout: it.Layout, Shares: plan.Fresh(it.Layout, shares)}}
}

func cloneShares(shares [][]plan.Run) (cloned [][]plan.Run) {
	for _, share := range shares {
		cloned = append(cloned, append([]plan.Run{}, share...))
	}
	return cloned
}

func (it *iteration) resumedSteps(epoch int) int {
	if len(it.Resumed) > 0 && it.Resumed[0].Epoch == epoch {
		return it.Resumed[0].Steps
	}
	return 0
}

func (it *iteration) hasEpoch(number int) bool {
	return it.Config.Epochs.End == 0 || number < it.Config.Epochs.End
}

// nextQueue returns the first of a member's queues that has runs, or nil.
func (s *State) nextQueue(now time.Time, it *iteration, member int) (queue []plan.Run, epoch int) {
	if from := s.Supplies[it.Supply]; from != nil {
		if s.isHalted(now, from) {
			return nil, 0
		}
		return from.Queue, it.Config.Epochs.First
	}
	if it.IsStopped && !it.Config.isPlanned() {
		return nil, 0
	}
	for epoch = it.NextEpoch - len(it.Open); it.hasEpoch(epoch); epoch++ {
		if epoch == it.NextEpoch {
			s.forgetEpochs(it)
		}
		if queue := *s.runsOf(it, member, epoch); len(queue) > 0 {
			return queue, epoch
		}
	}
	return nil, 0
}

func (s *State) acquire(now time.Time, it *iteration, own *session, asked Acquire) *Lease {
	if asked.Number >= own.leaseCount() {
		queue, epoch := s.nextQueue(now, it, own.Member)
		if len(queue) == 0 || !s.mayReadAhead(it, queue, asked.Ahead) {
			return nil
		}
		run := queue[0]
		if near, isNear := it.choose(epoch, queue, asked.Preferred); isNear {
			run = near
		} else if !run.IsPartial() {
			run.End = run.First + s.splitsPerLease(it, queue)
		}
		s.issue(it, own, epoch, run)
	}
	if asked.Number < own.FirstLease {
		return nil // this request has been overtaken by its own repetition
	}
	held := own.Leases[min(asked.Number, own.leaseCount()-1)-own.FirstLease]
	return s.describe(it, held.Epoch, held.Run)
}

// describe says where a run's rows are found.
func (s *State) describe(it *iteration, epoch int, run plan.Run) *Lease {
	source := Source{Supply: it.Supply, Origin: it.Origin, Config: it.Config, Seed: it.Seed, Files: it.Files}
	if it.Supply == 0 {
		source.Layout = it.epoch(epoch).Layout
	}
	return &Lease{Epoch: epoch, Run: run, Source: source}
}

func countSplits(runs []plan.Run) (count int) {
	for _, run := range runs {
		count += run.End - run.First
	}
	return count
}

// mayReadAhead says whether a member may take a lease early. That withholds it from faster members, which matters once
// few are left.
func (s *State) mayReadAhead(it *iteration, queue []plan.Run, ahead int) bool {
	members := it.Members
	if ahead == 0 || members == 1 || it.Config.isPlanned() || it.Supply == 0 && it.hasEpoch(it.NextEpoch) {
		return true
	}
	return (4*ahead-3)*members <= countSplits(queue)
}

// issue takes a run out of its queue, and leases it to a member.
func (s *State) issue(it *iteration, own *session, epoch int, run plan.Run) {
	if from := s.Supplies[it.Supply]; from != nil && run.End > from.Next { // its arrival is not in the snapshot
		from.Queue, from.Next = plan.Append(from.Queue, plan.Run{First: from.Next, End: run.End}), run.End
	}
	queue := s.runsOf(it, own.Member, epoch)
	*queue = without(*queue, run)
	again := s.repeatsOf(it).take(epoch, run)
	own.Leases = append(own.Leases, lease{Epoch: epoch, Run: run, End: unknownEnd, Again: again})
	if it.Supply != 0 {
		it.Dry.Put(own.Member, false)
		s.effects.Wakes = s.effects.Wakes || len(*queue) == 0
	}
}

// without takes a run out of a list that has it, by itself or within a longer one.
func without(runs []plan.Run, taken plan.Run) []plan.Run {
	for i, run := range runs {
		if run == taken {
			return slices.Delete(runs, i, i+1)
		}
		if run.IsPartial() || taken.IsPartial() || taken.First < run.First || run.End < taken.End {
			continue
		}
		rest := []plan.Run{{First: run.First, End: taken.First}, {First: taken.End, End: run.End}}
		rest = slices.DeleteFunc(rest, func(r plan.Run) bool { return r.First == r.End })
		return slices.Replace(runs, i, i+1, rest...)
	}
	return runs
}

// forgetEpochs drops the first epochs, if no rows and no leases are left of them.
func (s *State) forgetEpochs(it *iteration) {
	if it.Config.isInStep() {
		s.forgetSteps(it)
	}
	oldest := it.NextEpoch
	for own := range maps.Values(it.Sessions) {
		for _, each := range own.Leases {
			oldest = min(oldest, each.Epoch)
		}
	}
	if it.Config.isInStep() {
		oldest = min(oldest, it.Epoch-len(it.Ends))
	}
	for len(it.Open) > 0 && it.Open[0].Epoch < oldest && len(slices.Concat(it.Open[0].Shares...)) == 0 {
		it.Open = it.Open[1:]
	}
}
