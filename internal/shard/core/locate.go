package core

import (
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// locate gives the job's position. In lock-step it is exact, since every member has taken the same steps. Otherwise it
// is exact for the member that asks, and for the others it has the rows that are not known to be consumed.
func (s *State) locate(it *iteration, own *session, asked Locate) (*plan.Position, error) {
	related := s.relatedTo(it, own.Member)
	if stopped := related[0]; it.Config.isPlanned() && stopped != it {
		it, asked.Steps = stopped, stopped.Steps
		related = related[:1]
	}
	if it.Config.isInStep() {
		if err := s.awaitStep(it, asked.Steps); err != nil {
			return nil, err
		}
	}
	rowsOf := func(in *iteration, of *session) int64 {
		switch {
		case in == it && it.Config.isInStep():
			return of.Marks.RowsBefore(asked.Steps)
		case of == own:
			return asked.Rows
		case of.HasEnded:
			return max(of.Consumed, of.Presumed)
		}
		return of.Consumed
	}
	position := &plan.Position{Seed: it.Seed, Files: it.Files, Rows: s.Accounts[it.Feed].Reached}
	for _, in := range related {
		for _, each := range in.Sessions {
			position.Rows += rowsOf(in, each) - each.Counted
		}
	}
	if from := s.Supplies[it.Supply]; from != nil {
		runs := slices.Clone(from.Queue)
		for _, in := range related {
			for _, each := range in.Sessions {
				for index, before := range each.leasesAfter(rowsOf(in, each)) {
					runs = append(runs, each.Leases[index].Run.After(before))
				}
			}
		}
		position.Stream = &plan.StreamPosition{Next: from.Next, Runs: plan.Merge(runs)}
		return position, nil
	}
	position.Epoch = related[0].Config.Epochs.First
	if it.Config.isInStep() {
		position.Epoch, _ = it.epochOf(asked.Steps)
	}
	for _, in := range related {
		s.addRemainders(position, in, func(of *session) int64 { return rowsOf(in, of) })
	}
	if len(position.Begun) > 0 && position.Begun[0].Epoch == position.Epoch && it.Config.isInStep() {
		_, first := it.epochOf(asked.Steps)
		position.Begun[0].Steps = asked.Steps - first
	}
	position.FirstEpoch = position.Epoch
	for _, in := range related {
		if in.Config.Epochs.First <= position.Epoch && in.hasEpoch(position.Epoch) {
			position.FirstEpoch = in.Config.Epochs.Nominal
		}
	}
	return position, nil
}

// relatedTo returns the iterations that a position has to cover, in order. Independent members may be in other
// iterations of the same Feed than the one that asks. And after a stop, the rest of a script's loop reads nothing.
func (s *State) relatedTo(it *iteration, member int) (related []*iteration) {
	for _, other := range s.Feeds[it.Feed].Iterations {
		isAlike := other.Origin == it.Origin && other.Config.isInStep() == it.Config.isInStep()
		isUnfinished := other.IsStopped || !it.Config.isInStep() && (!s.isPast(other) || other.hasFailure())
		switch {
		case it.Supply != 0 && other.Supply != it.Supply:
		case other == it || it.Supply != 0,
			isAlike && other.Number < it.Number && isUnfinished && !s.isReplaced(other, member),
			isAlike && other.Number > it.Number && !it.Config.isInStep():
			related = append(related, other)
		}
	}
	slices.SortFunc(related, func(a, b *iteration) int { return a.Number - b.Number })
	return related
}

// isReplaced says that an iteration has had only peeks, and that a member has read its epochs with another tail.
func (s *State) isReplaced(it *iteration, member int) bool {
	twin := s.twinOf(s.Feeds[it.Feed], it.Number, it)
	return !it.IsRead && twin != nil && twin.Sessions[member] != nil && !twin.Sessions[member].IsPeek
}

func (it *iteration) hasFailure() bool {
	return slices.ContainsFunc(it.sessions(), func(each *session) bool { return each.HasFailed })
}

// awaitStep returns nil once every member has been granted the first steps, and it is known whether they end an epoch.
func (s *State) awaitStep(it *iteration, steps int) error {
	if steps < it.Forgotten {
		return fmt.Errorf("steps=%d is over %d steps behind the feed; ask for the state sooner", steps, HistorySteps)
	}
	it.isLocating = true
	for member := range it.Members {
		own := it.Sessions[member]
		switch {
		case steps == 0 || own != nil && own.Steps >= steps:
		case it.Gone.Has(member):
			return s.peerLeftError(it, member, steps-1)
		default:
			return ErrNotYet
		}
	}
	isDecided := steps == 0 || steps < it.Steps || slices.Contains(it.Ends, steps) || it.Supply != 0 || it.IsStopped
	for _, each := range it.Sessions {
		isDecided = isDecided || each.HasLeft && !it.Ready.Has(each.Member) && !it.Dry.Has(each.Member)
	}
	if !isDecided {
		return ErrNotYet
	}
	return nil
}

// addRemainders adds what is left of an iteration's epochs. It moves the position's epoch past those that are done.
func (s *State) addRemainders(to *plan.Position, in *iteration, rowsOf func(*session) int64) {
	last := in.NextEpoch - 1
	for _, each := range in.Resumed {
		last = max(last, each.Epoch)
	}
	for number := max(to.Epoch, in.Config.Epochs.First); number <= last; number++ {
		left, isFresh := s.remainderOf(in, number, rowsOf)
		switch {
		case number == to.Epoch && len(slices.Concat(left.Shares...)) == 0:
			to.Epoch++
		case !isFresh:
			to.Begun = append(to.Begun, left)
		}
	}
}

// remainderOf returns what is left of an epoch, and says whether that is all of it.
func (s *State) remainderOf(in *iteration, number int, rowsOf func(*session) int64) (_ plan.Remainder, isFresh bool) {
	if number < in.NextEpoch-len(in.Open) {
		return plan.Remainder{Epoch: number, Layout: in.Layout, Shares: [][]plan.Run{{}}}, false
	}
	open := in.epoch(number)
	left := plan.Remainder{Epoch: number, Layout: open.Layout, Shares: make([][]plan.Run, len(open.Shares))}
	for _, each := range in.Sessions {
		share := &left.Shares[each.Member%len(left.Shares)]
		for index, before := range each.leasesAfter(rowsOf(each)) {
			if held := each.Leases[index]; held.Epoch == number {
				*share = plan.Append(*share, held.Run.After(before))
			}
		}
	}
	for i, queue := range open.Shares {
		for _, run := range queue {
			left.Shares[i] = plan.Append(left.Shares[i], run)
		}
		if !in.Config.isPlanned() {
			left.Shares[i] = plan.Coarsen(plan.Merge(left.Shares[i]))
		}
		if left.Shares[i] == nil {
			left.Shares[i] = []plan.Run{}
		}
	}
	all := plan.Merge(slices.Concat(left.Shares...))
	left.BadRows = open.Bad.Total
	for split, rows := range open.Bad.BySplit {
		if slices.ContainsFunc(all, func(run plan.Run) bool { return run.First <= split && split < run.End }) {
			left.BadRows -= rows // they will be met again
		}
	}
	return left, !open.IsResumed && slices.Equal(all, []plan.Run{{End: open.Layout.Splits}})
}
