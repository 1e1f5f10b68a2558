package feed

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/shm"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage/cache"
)

// A feedRecord is the least that the service must remember of a Feed object, for it to carry on where it was.
type feedRecord struct {
	// origin is the number of the iteration at which the Feed was new, and place is where its next one begins. Both are
	// nil at first. seed is set once a state has been loaded.
	origin *int
	place  *place
	seed   *uint64
	// latest is the session of its latest iteration, and iterations counts those.
	latest     *session
	iterations int
	// peeks counts the latest iterations that were peeks. isTracked says that the script has asked about the Feed's
	// position. Until then beforePeeks is where the Feed would be if peeks had not moved it.
	peeks       int
	isTracked   bool
	beforePeeks *place
	isShared    bool
	// isLatestLost says that a loop was left early, and that its session was dropped when the Feed was retired.
	isLatestLost bool
	// earlier is the Feed's statistics up to when it was last retired.
	earlier statistics
	notices *notice.Limiter
}

// feedState is what lasts from one iteration of a Feed object to the next.
type feedState struct {
	// connections is guarded by the lock of the feedTable.
	connections int

	mu sync.Mutex
	feedRecord
	// results is nil unless the script has results open.
	results *resultWriter
	// sample is nil until the Feed has looked at a file of its listing.
	sample atomic.Pointer[unit.Sample]
	// declared is nil unless the script has declared the Feed's next iteration a peek.
	declared atomic.Pointer[declaration]
	// loops has the open loaderLoop of each DataLoader, by its ID.
	loops sync.Map
	// watching counts the requests that wait for a file to arrive.
	watching   atomic.Int32
	hasWatched atomic.Bool
	// totals covers the rings that have been closed, and rings has the open ones.
	totals statistics
	rings  map[*shm.Ring]bool
	// views has those of the open iterations. The others are in totals.
	views map[*cache.View]bool
	// lengths has the number of batches of each open ring that has been given its last batch. exhausted counts the
	// iterations without an open ring that were read to their end.
	lengths   map[*shm.Ring]uint64
	exhausted int

	counters metrics.Counters
	stalls   metrics.StallDetector
}

// statistics are the answer to feed.stats() in Python.
type statistics struct {
	Rows          uint64  `json:"rows"`
	Batches       uint64  `json:"batches"`
	CopiedBatches uint64  `json:"copied_batches"`
	FillerRows    uint64  `json:"filler_rows"`
	DroppedRows   uint64  `json:"dropped_rows"`
	BadRows       uint64  `json:"bad_rows"`
	WaitSeconds   float64 `json:"wait_seconds"`
	account.Sources
}

func (s *statistics) add(counters *shm.Counters) {
	s.Rows += counters.Rows.Load()
	s.Batches += counters.Batches.Load()
	s.CopiedBatches += counters.CopiedBatches.Load()
	s.FillerRows += counters.FillerRows.Load()
	s.WaitSeconds += time.Duration(counters.WaitNanoseconds.Load()).Seconds()
}

func newFeedState(record feedRecord) *feedState {
	return &feedState{
		feedRecord: record, rings: map[*shm.Ring]bool{}, lengths: map[*shm.Ring]uint64{}, views: map[*cache.View]bool{},
	}
}

func (f *feedState) openResults() *resultWriter {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.results
}

func (f *feedState) setResults(to *resultWriter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results = to
}

// lifetimeStatistics includes what the Feed had done before it was last retired.
func (f *feedState) lifetimeStatistics() statistics {
	all := f.statistics()
	all.Rows += f.earlier.Rows
	all.Batches += f.earlier.Batches
	all.CopiedBatches += f.earlier.CopiedBatches
	all.FillerRows += f.earlier.FillerRows
	all.DroppedRows += f.earlier.DroppedRows
	all.BadRows += f.earlier.BadRows
	all.WaitSeconds += f.earlier.WaitSeconds
	all.Sources = all.Plus(f.earlier.Sources)
	return all
}

// statistics covers the time since the Feed was made, or came back from being retired.
func (f *feedState) statistics() statistics {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.totals
	for ring := range f.rings {
		current.add(ring.Counters())
	}
	for view := range f.views {
		current.Sources = current.Plus(sourcesOf(view))
	}
	return current
}

func (f *feedState) openRing(slots, heldBack int) (*shm.Ring, error) {
	ring, err := shm.New(slots, heldBack)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rings[ring] = true
	}
	return ring, err
}

func (f *feedState) closeRing(ring *shm.Ring) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.totals.add(ring.Counters())
	if f.hasRunOut(ring) {
		f.exhausted++
	}
	delete(f.rings, ring)
	delete(f.lengths, ring)
	return ring.Close()
}

func (f *feedState) countDropped(rows int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.totals.DroppedRows += uint64(rows)
}

func (f *feedState) countBad(rows int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.totals.BadRows += uint64(rows)
}

// markDelivered says that an iteration has lent its last batch. If it had no batches, its ring is nil.
func (f *feedState) markDelivered(ring *shm.Ring, batches uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ring == nil {
		f.exhausted++
	} else {
		f.lengths[ring] = batches
	}
}

// hasRunOut says that the consumer has taken the last batch of a ring. The caller holds the lock.
func (f *feedState) hasRunOut(ring *shm.Ring) bool {
	length, isKnown := f.lengths[ring]
	return isKnown && ring.Counters().Batches.Load() >= length
}
