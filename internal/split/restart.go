package split

import (
	"context"
	"maps"
	"slices"
)

// AllowRestarts makes the coordinator keep what [Coordinator.Restart] needs. It comes before any
// member's call.
func (c *Coordinator) AllowRestarts() { c.spent = map[ID]int{} }

// Restart says that a member has died and will start its feeds again from their first iteration.
// It then gets what remains, and the splits that it had not finished are handed out again.
// Its peers in lock-step cannot go on without it, and are told so.
func (c *Coordinator) Restart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, current := range c.iterations {
		for _, claim := range current.unfinished[index] {
			current.returned = append(current.returned, claim.Claim)
		}
		delete(current.unfinished, index)
		delete(current.lastClaims, index)
		if current.terms.Tail != Keep {
			c.leave(id, index)
		}
	}
}

func (c *Coordinator) prepareForRestarts(id ID, fresh *iteration) {
	if c.spent == nil {
		return
	}
	fresh.unfinished = map[int][]numberedClaim{}
	if firstEpoch, isSpent := c.spent[id]; isSpent && firstEpoch == fresh.terms.FirstEpoch && fresh.terms.Epochs > 0 {
		fresh.claimed = fresh.terms.Epochs * len(fresh.queue)
		for other := range fresh.left {
			fresh.left[other] = true
		}
	}
}

// moveOn forgets what a member that is about to join an iteration has chosen to leave behind.
func (m member) moveOn(id ID, terms Terms) {
	if m.spent == nil {
		return
	}
	previous := ID{id.Feed, id.Iteration - 1}
	if before := m.iterations[previous]; before != nil && before.left[m.index] {
		delete(before.unfinished, m.index)
		m.leave(previous, m.index)
	}
	// A lone task that resumes from a checkpoint asks for a later epoch than its first run did.
	if current := m.iterations[id]; current != nil && len(m.members) == 1 && current.terms.FirstEpoch != terms.FirstEpoch {
		delete(m.iterations, id)
	}
}

func (m member) Finish(_ context.Context, id ID, claims int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current := m.iterations[id]; current != nil && current.unfinished != nil {
		current.unfinished[m.index] = slices.DeleteFunc(current.unfinished[m.index], func(claim numberedClaim) bool { return claim.n < claims })
		maps.DeleteFunc(current.unfinished, func(_ int, left []numberedClaim) bool { return len(left) == 0 })
	}
	return nil
}
