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
	states  map[string]*feedState
	idle    []string
	retired map[recordClass]*lruMap[feedRecord]
	// retiredSum adds up all Feeds that have been retired. Of those with a bottleneck, slowestRetired has kept its
	// consumer waiting longest.
	retiredSum     Activity
	slowestRetired *feedState
}

// A recordClass has a table of its own, so that no number of Feeds of another class can push its records out.
type recordClass struct {
	// All tasks make the same shared Feeds, and so they forget the same ones, whatever else one of them reads.
	isShared bool
	// A training loop's Feed is iterated more than once.
	isReused bool
}

func newFeedTable(warn func(message string), idleLimit, recordLimit int) *feedTable {
	retired := map[recordClass]*lruMap[feedRecord]{}
	for _, isShared := range []bool{false, true} {
		for _, isReused := range []bool{false, true} {
			retired[recordClass{isShared, isReused}] = newLRUMap[feedRecord](recordLimit)
		}
	}
	return &feedTable{warn: warn, idleLimit: idleLimit, states: map[string]*feedState{}, retired: retired}
}

// takeRecord returns the record of a retired Feed, or else a new one. The caller holds the lock.
func (t *feedTable) takeRecord(id string) feedRecord {
	for _, records := range t.retired {
		if record, found := records.take(id); found {
			return record
		}
	}
	return feedRecord{notices: notice.NewLimiter(t.warn)}
}

// acquire returns a Feed's state, which stays the same one until release has been called as often.
func (t *feedTable) acquire(id string) *feedState {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.states[id]
	if state == nil {
		state = newFeedState(t.takeRecord(id))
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
	if record.latest != nil && !record.isTracked {
		record.latest, record.isLatestLost = nil, record.latest.wasLeftEarly()
	} else if record.latest != nil {
		record.latest.state = nil // it would keep the whole state alive, and a session that has been left needs none
	}
	if record.iterations > 0 || record.isTracked {
		isReused := record.iterations > 1 || record.isTracked
		t.retired[recordClass{isShared: record.isShared, isReused: isReused}].put(id, record)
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
