package feed

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/shm"
	"github.com/treadle-ml/treadle/internal/split"
)

// feedState is what lasts from one iteration of a Feed object to the next.
type feedState struct {
	mu sync.Mutex
	// name and source are set by the first iteration.
	name       string
	source     split.Source
	iterations int
	// totals covers the closed rings, and rings are the open ones.
	totals         statistics
	rings          map[*shm.Ring]bool
	warnedOfFiller bool
}

type statistics struct {
	Rows          uint64  `json:"rows"`
	Batches       uint64  `json:"batches"`
	CopiedBatches uint64  `json:"copied_batches"`
	FillerRows    uint64  `json:"filler_rows"`
	DroppedRows   uint64  `json:"dropped_rows"`
	WaitSeconds   float64 `json:"wait_seconds"`
}

func (s *statistics) add(counters *shm.Counters) {
	s.Rows += counters.Rows.Load()
	s.Batches += counters.Batches.Load()
	s.CopiedBatches += counters.CopiedBatches.Load()
	s.FillerRows += counters.FillerRows.Load()
	s.WaitSeconds += time.Duration(counters.WaitNanoseconds.Load()).Seconds()
}

func (s *Service) stateOf(wanted *spec) *feedState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feeds[wanted.Object] == nil {
		s.feeds[wanted.Object] = &feedState{rings: map[*shm.Ring]bool{}}
	}
	return s.feeds[wanted.Object]
}

// nextIteration numbers an iteration so that it meets its like on the other tasks.
func (s *Service) nextIteration(wanted *spec, state *feedState) (split.Source, split.ID) {
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.source == nil && wanted.Shard && s.config.Peers != nil {
		s.mu.Lock()
		name := wanted.sharedName()
		state.name, state.source = fmt.Sprintf("%s/%d", name, s.namesakes[name]), s.config.Peers
		s.namesakes[name]++
		s.mu.Unlock()
	} else if state.source == nil {
		state.source = s.newSoloSource()
	}
	state.iterations++
	return state.source, split.ID{Feed: state.name, Iteration: state.iterations - 1}
}

func (s *Service) newSoloSource() split.Source {
	return split.NewCoordinator([]string{"this task"}, s.config.Seed, split.ListFrom(s.config.Store), s.config.Warn).Member(0)
}

func (f *feedState) statistics() statistics {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.totals
	for ring := range f.rings {
		current.add(ring.Counters())
	}
	return current
}

func (f *feedState) openRing(slots int) (*shm.Ring, error) {
	ring, err := shm.New(slots)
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
	delete(f.rings, ring)
	return ring.Close()
}

func (f *feedState) countDropped(rows int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.totals.DroppedRows += uint64(rows)
}

func (f *feedState) isFirstFiller() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := !f.warnedOfFiller
	f.warnedOfFiller = true
	return first
}

// count frames every file, whoever shares the feed.
func (s *Service) count(ctx context.Context, wanted *spec) (rows int, _ error) {
	files, err := split.ListFrom(s.config.Store)(ctx, wanted.Paths)
	if err != nil {
		return 0, err
	}
	blocks := openBlocks(ctx, newReader(s.config.Store, wanted), fromList(files), interleaved(wanted.Threads))
	defer blocks.close()
	for {
		next, err := blocks.next()
		if next == nil {
			return rows, err
		}
		rows += len(next.spans)
		next.recycle()
	}
}
