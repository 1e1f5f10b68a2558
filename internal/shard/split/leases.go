package split

import (
	"context"
	"slices"
)

// leases records what independent members have taken. Leases are numbered across members and epochs, and the number
// alone decides which splits a lease has.
type leases struct {
	// Issued is how many numbers have been handed out.
	Issued int
	// Last has each member's last lease, so that a repeated call gets the same one.
	Last map[int]leaseID
	// Unfinished holds each member's leases until their rows are consumed. It is nil unless members may restart.
	Unfinished map[int][]leaseID
	// Returned has the numbers to hand out again: the unfinished leases of members that died, and leases whose
	// responses were lost with a master.
	Returned []int

	// order is the shuffled order of the leases in orderEpoch, which is the epoch of the last lease.
	order      []uint32
	orderEpoch int
}

// A leaseID is a pair: which of its member's requests a lease answered, and the lease's number.
type leaseID [2]int

func (t leaseID) request() int { return t[0] }
func (t leaseID) number() int  { return t[1] }

const noNumber = -1

func (c *leases) isResumable() bool { return c.Unfinished != nil }

func (c *leases) awaitsRestart() bool {
	return c.isResumable() && len(c.Unfinished)+len(c.Returned) > 0
}

func (m member) Acquire(_ context.Context, id ID, n int) (Lease, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[m.translate(id)]
	if current == nil {
		return Lease{}, errNotJoined
	}
	if current.isNew(m.index, n) {
		number := noNumber
		if !m.isDraining(current) && !current.isExhausted() {
			number = current.nextLeaseNumber()
		}
		current.issue(m.index, leaseID{n, number})
	}
	return current.leaseOf(current.Last[m.index].number()), nil
}

func (c *leases) isNew(index, n int) bool {
	last, hasLeased := c.Last[index]
	return !hasLeased || last.request() < n
}

func (it *iteration) isExhausted() bool {
	return it.Config.Epochs > 0 && it.layout.leases > 0 && it.Issued == it.Config.Epochs*it.layout.leases &&
		len(it.Returned) == 0
}

func (c *leases) nextLeaseNumber() int {
	if len(c.Returned) > 0 {
		return c.Returned[0]
	}
	return c.Issued
}

// issue gives a member a lease. During a replay it may pass over numbers, which it keeps in Returned.
func (c *leases) issue(index int, issued leaseID) {
	c.Last[index] = issued
	switch number := issued.number(); {
	case number == noNumber:
		return
	case number >= c.Issued:
		for ; c.Issued < number; c.Issued++ {
			c.Returned = append(c.Returned, c.Issued)
		}
		c.Issued++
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

func (it *iteration) leaseOf(number int) Lease {
	if number == noNumber {
		it.order = nil
		return Lease{Number: number, Exhausted: true}
	}
	epoch, position := it.Config.FirstEpoch+number/it.layout.leases, number%it.layout.leases
	if it.Config.Window > 0 {
		if it.order == nil || it.orderEpoch != epoch {
			it.order = shuffledOrder(it.layout.leases, it.seed, epoch)
			it.orderEpoch = epoch
		}
		position = int(it.order[position])
	}
	return Lease{Splits: it.layout.leaseSplits(position), Epoch: epoch, Number: number}
}

func (m member) Finish(_ context.Context, id ID, leases int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current := m.iterations[m.translate(id)]; current != nil && current.isResumable() {
		left := slices.DeleteFunc(current.Unfinished[m.index], func(each leaseID) bool {
			return each.request() < leases
		})
		current.Unfinished[m.index] = left
		if len(left) == 0 {
			delete(current.Unfinished, m.index)
		}
	}
	return nil
}
