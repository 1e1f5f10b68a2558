package core

import (
	"fmt"
	"maps"
	"slices"
)

// MaxExcess bounds [Leave.Excess]. It is more than the batches by which the prefetches of two like loops differ.
const MaxExcess = 4

// judgePeek decides whether a session that is in doubt was a peek. Members that run the same loop must get the same
// verdict, or they would be in different iterations from then on. So each verdict moves the limit away from its case.
func (it *iteration) judgePeek(leave Leave) Leave {
	if leave.Excess == nil {
		return leave
	}
	excess := *leave.Excess
	leave.IsPeek = excess <= it.PeekExcess
	if leave.IsPeek {
		it.PeekExcess = max(it.PeekExcess, min(excess, 0)+MaxExcess-1)
	} else {
		it.PeekExcess = min(it.PeekExcess, excess-MaxExcess)
	}
	return leave
}

// warnOfDrift is called when a task has departed. If one of its members has iterated a feed more or less often than a
// peer, then one of them has read an epoch alone, which the account would not show.
func (s *State) warnOfDrift(task int) {
	if s.Failed.Has(task) || s.Stop.isRequested() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Feeds)) {
		for _, member := range s.Feeds[name].membersIn(task) {
			s.compareIterations(name, member)
		}
	}
}

func (s *State) compareIterations(name string, member int) {
	known := s.Feeds[name]
	own := known.reachedBy(member) + 1
	if known.HasDrifted || own == 0 || known.Cursors[member].IsAdrift || s.Accounts[name] == nil {
		return
	}
	if known.FirstToEnd == nil {
		known.FirstToEnd = &member
	}
	if peers := known.reachedBy(*known.FirstToEnd) + 1; own != peers {
		known.HasDrifted = true
		s.warn(fmt.Sprintf("%s has made %d iterations of %s and %s has made %d, so they did not share every "+
			"epoch; iterate a shared feed equally often on every worker, and give any other shard=False",
			s.nameOf(known.group, member), own, s.Accounts[name].Name, s.nameOf(known.group, *known.FirstToEnd), peers))
	}
}
