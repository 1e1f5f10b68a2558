package feed

import (
	"maps"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/shm"
)

// Activity is what a service's consumers have done so far.
type Activity struct {
	// Batches counts those taken from any feed, and SharedBatches those from feeds shared with peers.
	Batches, SharedBatches uint64
	// Open counts the shared feeds' iterations that have more to give, and Ended those that were
	// read to their end.
	Open, Ended int
	// Watching says that an iteration, shared or not, has nothing to give until a file arrives.
	Watching bool
	// HasWatched says that one has waited for a file at some time.
	HasWatched bool

	// FirstBatch is when the first was ready, FirstWait after it was asked for. Rows have been taken since.
	FirstBatch time.Time
	FirstWait  time.Duration
	Rows       uint64
	// Waited is the consumers' wait for the batches after that one, added up over feeds.
	Waited time.Duration
	// HeldUp is how long the feeds themselves have waited, for other tasks or for new files.
	HeldUp time.Duration
	// Verdict is that of the feed with the longest wait, among those that have one.
	Verdict Bottleneck
}

// Activity may be called at any time.
func (s *Service) Activity() (total Activity) {
	s.mu.Lock()
	states := slices.Collect(maps.Values(s.feeds))
	total.FirstBatch, total.FirstWait, total.Waited = s.firstBatch, s.firstWait, -s.firstWait
	s.mu.Unlock()
	var longestWait float64
	for _, state := range states {
		counts := state.statistics()
		batches := counts.Batches
		total.Batches, total.Rows = total.Batches+batches, total.Rows+counts.Rows
		total.Waited += time.Duration(counts.WaitSeconds * float64(time.Second))
		total.HeldUp += state.gauge.peers.elapsed()
		if grant := state.pace.Bottleneck(state.activity()); grant.Stage != "" && counts.WaitSeconds > longestWait {
			total.Verdict, longestWait = grant, counts.WaitSeconds
		}
		total.HasWatched = total.HasWatched || state.hasWatched.Load()
		total.Watching = total.Watching || state.watching.Load() > 0
		state.mu.Lock()
		if state.isShared {
			total.SharedBatches += batches
			total.Ended += state.exhausted
			for ring := range state.rings {
				if state.hasRunOut(ring) {
					total.Ended++
				} else {
					total.Open++
				}
			}
		}
		state.mu.Unlock()
	}
	total.Waited = max(total.Waited, 0)
	return total
}

// noteFirstBatch takes when its iteration began.
func (s *Service) noteFirstBatch(asked time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstBatch.IsZero() {
		s.firstBatch, s.firstWait = time.Now(), time.Since(asked)
	}
}

// markDelivered says that an iteration has no more batches. Without any, it has no ring.
func (f *feedState) markDelivered(ring *shm.Ring, batches uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ring == nil {
		f.exhausted++
	} else {
		f.lengths[ring] = batches
	}
}

func (f *feedState) hasRunOut(ring *shm.Ring) bool {
	length, isKnown := f.lengths[ring]
	return isKnown && ring.Counters().Batches.Load() >= length
}
