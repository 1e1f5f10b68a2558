package feed

import (
	"maps"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/notice"
)

const (
	// keptStates is how many Feeds without a connection keep their whole state.
	keptStates = 64
	// keptRecords bounds each table of what is remembered of the others. A full table takes some megabytes.
	keptRecords = 1 << 15
)

// A feedTable has the state of the consumers' Feed objects, in bounded memory. It is safe for concurrent use.
//
// Nobody can tell the service that a Feed is gone. A dataset's graph carries the Feed's id and outlives the Python
// object, a parameter-server worker gets only the graph, and a fork or a pickle has a copy of the id. So a Feed
// that is not in use goes through these stages, and comes back from any but the last:
//
//	connected ─► idle ─► retired ─► forgotten
//	   whole state       a record
//
// A retired Feed has lost only its timings. Its counts have gone into one sum, so the service's Activity never
// shrinks. A forgotten Feed that does come back is taken for a new one.
type feedTable struct {
	warn      func(message string)
	idleLimit int

	mu sync.Mutex
	// states has the connected and the idle Feeds by their ids, and idle has the ids of the latter, oldest first.
	states map[string]*feedState
	idle   []string
	// Retired Feeds that have been iterated more than once are kept apart, so that no number of Feeds that are each
	// used once can push a training loop's out.
	usedOnce, reused *lruMap[feedRecord]
	// retiredSum adds up all Feeds that have been retired. Of those with a bottleneck, slowestRetired has kept its
	// consumer waiting longest.
	retiredSum     Activity
	slowestRetired *feedState
}

func newFeedTable(warn func(message string), idleLimit, recordLimit int) *feedTable {
	return &feedTable{
		warn:      warn,
		idleLimit: idleLimit,
		states:    map[string]*feedState{},
		usedOnce:  newLRUMap[feedRecord](recordLimit),
		reused:    newLRUMap[feedRecord](recordLimit),
	}
}

// acquire returns a Feed's state, which stays the same one until release has been called as often.
func (t *feedTable) acquire(id string) *feedState {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.states[id]
	if state == nil {
		record, found := t.usedOnce.take(id)
		if !found {
			record, found = t.reused.take(id)
		}
		if !found {
			record.notices = notice.NewLimiter(t.warn)
		}
		state = newFeedState(record)
		t.states[id] = state
	}
	state.connections++
	t.idle = slices.DeleteFunc(t.idle, func(other string) bool { return other == id })
	return state
}

func (t *feedTable) release(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.states[id]
	state.connections--
	if state.connections > 0 {
		return
	}
	t.idle = append(t.idle, id)
	if len(t.idle) > t.idleLimit {
		t.retire(t.idle[0])
		t.idle = slices.Delete(t.idle, 0, 1)
	}
}

// retire reduces an idle Feed to its record. The caller holds the lock.
func (t *feedTable) retire(id string) {
	state := t.states[id]
	delete(t.states, id)
	state.addTo(&t.retiredSum)
	t.slowestRetired, _ = slowestOf([]*feedState{t.slowestRetired, state})

	record := state.feedRecord
	record.earlier = state.lifetimeStatistics()
	switch uses := record.iterations + record.sessions; {
	case uses > 1:
		t.reused.put(id, record)
	case uses == 1:
		t.usedOnce.put(id, record)
	}
}

// activity adds up all the Feeds that there have been.
func (t *feedTable) activity() Activity {
	t.mu.Lock()
	states := slices.Collect(maps.Values(t.states))
	total, slowestRetired := t.retiredSum, t.slowestRetired
	t.mu.Unlock()
	for _, state := range states {
		state.addTo(&total)
	}
	_, total.Bottleneck = slowestOf(append(states, slowestRetired))
	return total
}
