package feed

import (
	"time"
)

// Activity is what a service's consumers have done so far.
type Activity struct {
	// Batches counts the batches taken from any feed, and SharedBatches those from feeds that are shared with other
	// tasks.
	Batches, SharedBatches uint64
	// Open counts the iterations of shared feeds that have more to give, and Ended those that were read to their
	// end.
	Open, Ended int
	// Watching says that an iteration, shared or not, has nothing to give until a file arrives.
	Watching bool
	// HasWatched says that some iteration has waited for a file at some time.
	HasWatched bool
	// Summarizing says that a consumer waits for statistics, which are being computed.
	Summarizing bool

	// FirstBatch is when the first batch was ready, which was FirstWait after it was asked for. Rows counts the
	// rows that have been taken, without filler.
	FirstBatch time.Time
	FirstWait  time.Duration
	Rows       uint64
	// Waited is how long consumers have waited for the batches after the first, added up over feeds.
	Waited time.Duration
	// HeldUp is how long the feeds themselves have waited, for other tasks or for new files.
	HeldUp time.Duration
	// Bottleneck is that of the feed with the longest wait, among the feeds that have one.
	Bottleneck Bottleneck
}

// A Bottleneck is why a feed has kept its consumer waiting. The zero value means that nothing has.
type Bottleneck struct {
	// Stage is the name of the slowest stage, and Recommendation tells the user what would speed it up.
	Stage, Recommendation string
	// Kind says where to follow the recommendation: in the job's setting for "open_files" or for "cores", in the
	// "script", or "elsewhere".
	Kind string
	// Width is how many files were open, for "open_files", and otherwise how many threads could run.
	Width int
}

// Activity adds up all the feeds. It may be called at any time.
func (s *Service) Activity() Activity {
	s.mu.Lock()
	firstBatch, firstWait := s.firstBatch, s.firstWait
	s.mu.Unlock()
	total := s.feeds.activity()
	total.FirstBatch, total.FirstWait = firstBatch, firstWait
	total.Summarizing = len(s.summarizing) > 0
	total.Waited = max(total.Waited-firstWait, 0)
	return total
}

// addTo adds the feed's counts to a total.
func (f *feedState) addTo(total *Activity) {
	counts := f.statistics()
	total.Batches += counts.Batches
	total.Rows += counts.Rows
	total.Waited += time.Duration(counts.WaitSeconds * float64(time.Second))
	total.HeldUp += f.counters.PeerWait.Elapsed()
	total.HasWatched = total.HasWatched || f.hasWatched.Load()
	total.Watching = total.Watching || f.watching.Load() > 0
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isShared {
		return
	}
	total.SharedBatches += counts.Batches
	total.Ended += f.exhausted
	for ring := range f.rings {
		if f.hasRunOut(ring) {
			total.Ended++
		} else {
			total.Open++
		}
	}
}

// slowestOf finds the feed with the longest wait, among those that have a bottleneck. It passes over nil.
func slowestOf(states []*feedState) (slowest *feedState, bottleneck Bottleneck) {
	var longestWait float64
	for _, state := range states {
		if state == nil {
			continue
		}
		now := state.measurements()
		if found := state.stalls.Bottleneck(now); found.Stage != "" && now.ConsumerWait > longestWait {
			slowest = state
			longestWait = now.ConsumerWait
			bottleneck = Bottleneck{found.Stage, found.Recommendation, string(found.Kind), found.Width}
		}
	}
	return slowest, bottleneck
}

// noteFirstBatch is called at each iteration's first batch, with the time at which the iteration began.
func (s *Service) noteFirstBatch(asked time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstBatch.IsZero() {
		s.firstBatch, s.firstWait = time.Now(), time.Since(asked)
	}
}
