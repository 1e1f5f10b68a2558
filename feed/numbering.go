package feed

import (
	"fmt"
	"sync"
)

// An instance tells a Feed from the earlier ones with the same name. The zero value is one that has no number yet.
type instance struct {
	name   string
	number int
}

func (i instance) String() string { return fmt.Sprintf("%s/%d", i.name, i.number) }

// A numbering counts feeds and iterations, so that tasks which make the same feeds give them the same IDs without
// asking each other. It is safe for concurrent use.
//
// A count starts again from 0 if its name has not been used while the limit of other names were. That depends only
// on the order of the calls, so tasks which make the same feeds also forget alike.
type numbering struct {
	mu sync.Mutex
	// instances counts the Feeds of each name.
	instances *lruMap[int]
	// sessions counts the iterations over each ledger, folder of results or watch.
	sessions *lruMap[int]
}

func newNumbering(limit int) *numbering {
	return &numbering{instances: newLRUMap[int](limit), sessions: newLRUMap[int](limit)}
}

// assign gives a Feed the next number of a name, unless it has a number already. It is called for every iteration,
// so that the number of a Feed in use is not given to another.
func (n *numbering) assign(feed *instance, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	isNew := feed.name == ""
	if isNew {
		feed.name = name
	}
	count, _ := n.instances.take(feed.name)
	if isNew {
		feed.number = count
	}
	n.instances.put(feed.name, max(count, feed.number+1))
}

// nextSession returns the number of an iteration over the pieces that a key stands for.
func (n *numbering) nextSession(key string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	count, _ := n.sessions.take(key)
	n.sessions.put(key, count+1)
	return count
}
