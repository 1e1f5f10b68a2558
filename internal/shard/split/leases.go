package split

import (
	"context"
	"slices"
)

// claims are what members that are not in lock-step have taken. The splits follow from a claim's number.
type claims struct {
	Claimed int
	Last    map[int]ticket
	// Unfinished holds each member's claims until they are consumed. It is nil unless members may restart.
	Unfinished map[int][]ticket
	// Returned are those of members that died before that, and those that never arrived.
	Returned []int

	// order is that of the epoch which was last claimed from, under shuffling.
	order      []uint32
	orderEpoch int
}

// A ticket says which number a member's nth claim has got.
type ticket [2]int

func (t ticket) n() int      { return t[0] }
func (t ticket) number() int { return t[1] }

const noNumber = -1

func (c *claims) isResumable() bool { return c.Unfinished != nil }

func (c *claims) awaitsRestart() bool {
	return c.isResumable() && len(c.Unfinished)+len(c.Returned) > 0
}

func (m member) Acquire(_ context.Context, id ID, n int) (Claim, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[m.place(id)]
	if current == nil {
		return Claim{}, errNotJoined
	}
	if current.isNew(m.index, n) {
		number := noNumber
		if !m.isDraining(current) && !current.isExhausted() {
			number = current.nextNumber()
		}
		current.issue(m.index, ticket{n, number})
	}
	return current.claimOf(current.Last[m.index].number()), nil
}

func (c *claims) isNew(index, n int) bool {
	last, hasClaimed := c.Last[index]
	return !hasClaimed || last.n() < n
}

func (it *iteration) isExhausted() bool {
	return it.Terms.Epochs > 0 && it.layout.claims > 0 && it.Claimed == it.Terms.Epochs*it.layout.claims &&
		len(it.Returned) == 0
}

func (c *claims) nextNumber() int {
	if len(c.Returned) > 0 {
		return c.Returned[0]
	}
	return c.Claimed
}

// issue keeps any numbers that it passes over for later. It does so only when claims are redone.
func (c *claims) issue(index int, issued ticket) {
	c.Last[index] = issued
	switch number := issued.number(); {
	case number == noNumber:
		return
	case number >= c.Claimed:
		for ; c.Claimed < number; c.Claimed++ {
			c.Returned = append(c.Returned, c.Claimed)
		}
		c.Claimed++
	default:
		if at := slices.Index(c.Returned, number); at >= 0 {
			c.Returned[at] = c.Returned[0]
			c.Returned = c.Returned[1:]
		}
	}
	if c.isResumable() {
		c.Unfinished[index] = append(c.Unfinished[index], issued)
	}
}

func (it *iteration) claimOf(number int) Claim {
	if number == noNumber {
		it.order = nil
		return Claim{Number: number, Exhausted: true}
	}
	epoch, position := it.Terms.FirstEpoch+number/it.layout.claims, number%it.layout.claims
	if it.Terms.Window > 0 {
		if it.order == nil || it.orderEpoch != epoch {
			it.order, it.orderEpoch = shuffledOrder(it.layout.claims, it.seed, epoch), epoch
		}
		position = int(it.order[position])
	}
	return Claim{Splits: it.layout.claim(position), Epoch: epoch, Number: number}
}

func (m member) Finish(_ context.Context, id ID, claims int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current := m.iterations[m.place(id)]; current != nil && current.isResumable() {
		left := slices.DeleteFunc(current.Unfinished[m.index], func(each ticket) bool { return each.n() < claims })
		current.Unfinished[m.index] = left
		if len(left) == 0 {
			delete(current.Unfinished, m.index)
		}
	}
	return nil
}
