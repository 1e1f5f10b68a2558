package feed

import "sync"

// A numbering counts the iterations over the feeds of each name, so that tasks which make the same ones give them the
// same numbers without asking each other. It is safe for concurrent use.
//
// A count starts again from 0 if its name has not been used while the limit of other names were. That depends only
// on the order of the calls, so tasks which make the same feeds also forget alike.
type numbering struct {
	mu     sync.Mutex
	counts *lruMap[int]
}

func newNumbering(limit int) *numbering { return &numbering{counts: newLRUMap[int](limit)} }

// advance returns the number of the next iteration, and adds to it.
func (n *numbering) advance(name string, by int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	count, _ := n.counts.take(name)
	n.counts.put(name, count+by)
	return count
}

// replace changes the number of the next iteration, unless another has begun since it was from.
func (n *numbering) replace(name string, from, to int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	count, _ := n.counts.take(name)
	if count == from {
		count = to
	}
	n.counts.put(name, count)
}
