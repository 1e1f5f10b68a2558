package feed

import (
	"runtime"
	"time"

	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// sampleInterval is the least time between two readings of a feed's counters.
const sampleInterval = 100 * time.Millisecond

// measurements reads the feed's counters.
func (f *feedState) measurements() metrics.Totals {
	return f.counters.Totals(f.statistics().WaitSeconds)
}

// measureIteration returns what an iteration calls after each batch. Only those calls drive the stall detector, so
// a full ring costs nothing, and the wait for the first batch does not count towards a warning.
func (s *Service) measureIteration(request *spec, state *feedState) (afterBatch func()) {
	setup := metrics.Setup{
		Threads:          request.Threads,
		Cores:            runtime.GOMAXPROCS(0),
		MachineCores:     runtime.NumCPU(),
		HasOwnThreads:    request.hasOwnThreads,
		InFileOrder:      request.Ordered && !request.Shuffle,
		HasFilePerThread: !request.Ordered && !request.Shuffle && request.Tail == core.Keep,
		ByPieces:         request.isStream() && !request.Shuffle || state.openResults() != nil,
		CoresSetting:     s.config.CoresSetting,
		OpenFilesSetting: s.config.OpenFilesSetting,
	}
	began := time.Now()
	state.stalls.BeginIteration(state.measurements(), setup)
	if observer, isObserver := s.config.Host.(feedhost.Observer); isObserver {
		observer.ObserveIteration(state.measurements, setup)
	}
	var sampled time.Time
	var last metrics.Totals
	return func() {
		if time.Since(sampled) < sampleInterval {
			return
		}
		now := state.measurements()
		if sampled.IsZero() {
			s.noteFirstBatch(began)
			state.stalls.NoteBatch(now)
		} else if warning := state.stalls.Observe(now.Since(last), setup); warning != "" {
			state.notices.Warn("stall", 1, request.Inputs[0][0]+": "+warning)
		}
		sampled = time.Now()
		last = now
	}
}
