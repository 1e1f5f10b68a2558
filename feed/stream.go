package feed

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const reportInterval = 100 * time.Millisecond

// A streamer groups the rows of a backlog's pieces into batches. When there is no piece at hand, it
// delivers the rows that it has before it waits.
type streamer struct {
	reader
	service *Service
	state   *feedState
	it      *iteration
	// output, if the feed has one, owns the visit and finishes its pieces.
	output *output
	visit  *visit

	isPaused bool
	random   *rand.Rand
	// dealt counts the rows that have gone into windows.
	dealt int

	mu sync.Mutex
	// windowEnds, under shuffling, are the only counts of rows that tell which have been consumed.
	windowEnds []int
	consumed   consumption
}

func (s *streamer) run(ctx context.Context) (err error) {
	if s.output != nil {
		if err := s.output.attach(ctx, s.it, s.reader); err != nil {
			return err
		}
		s.visit = s.output.visit
		err := s.batch(ctx)
		s.visit.update(func() { s.visit.isExhausted = err == nil })
		return err
	}
	s.visit, err = s.service.join(ctx, s.spec, s.state)
	if err != nil {
		return err
	}
	s.visit.start(ctx, s.reader)
	batched := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := s.batch(ctx)
		if err == nil {
			close(batched)
		}
		return err
	})
	group.Go(func() error { return s.report(ctx, batched) })
	return group.Wait()
}

func (s *streamer) batch(ctx context.Context) error {
	if s.visit.seat.Member == 0 { // one listing is enough to fail the job
		if err := s.vetPaths(ctx); err != nil {
			return err
		}
	}
	s.it.isRationed = s.visit.seat.HasPeers
	s.random = rand.New(rand.NewPCG(s.visit.seat.Seed, uint64(s.visit.seat.Member)<<40|uint64(s.visit.id.Round)))
	if s.spec.Seed != nil {
		s.random = rand.New(rand.NewPCG(*s.spec.Seed, uint64(s.visit.seat.Member)))
	}
	own := &rowStream{nextWindow: func(spent []row) ([]row, error) { return s.nextWindow(ctx, spent) }}
	if s.spec.Tail == split.Pad {
		return s.runInStep(ctx, own)
	}
	var rows []row
	for {
		var err error
		rows, err = s.take(own, rows[:0], s.spec.BatchSize)
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			if err := s.submit(ctx, rows, 0); err != nil {
				return err
			}
		} else if verdict, err := s.await(ctx, backlog.Progress{}); err != nil || verdict.Ended {
			return err
		}
	}
}

func (s *streamer) submit(ctx context.Context, rows []row, filler int) error {
	s.visit.addBatch(len(rows) - filler)
	return s.it.submit(ctx, rows, filler)
}

// take gives fewer rows than are wanted only if there is no piece at hand.
func (s *streamer) take(own *rowStream, rows []row, want int) ([]row, error) {
	own.ended = false
	rows, err := own.take(rows, want)
	return rows, s.earliest(rows, err)
}

func (s *streamer) nextWindow(ctx context.Context, rows []row) ([]row, error) {
	for used := 0; used <= s.spec.window(); {
		if s.isPaused {
			s.isPaused = false
			s.visit.resume <- struct{}{}
		}
		select {
		case next, isOpen := <-s.visit.blocks:
			if !isOpen {
				return nil, s.visit.failure
			}
			s.isPaused = next == nil
			if s.isPaused {
				return s.closeWindow(rows), nil
			}
			rows, used = next.appendRows(rows), used+next.footprint()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.closeWindow(rows), nil
}

func (s *streamer) closeWindow(rows []row) []row {
	s.dealt += len(rows)
	if s.spec.Shuffle && len(rows) > 0 {
		s.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		s.mu.Lock()
		defer s.mu.Unlock()
		s.windowEnds = append(s.windowEnds, s.dealt)
	}
	return rows
}

func (s *streamer) await(ctx context.Context, progress backlog.Progress) (backlog.Verdict, error) {
	defer s.gauge.peers.start()()
	if s.spec.Watch && progress.RowsOf == nil {
		s.state.hasWatched.Store(true)
		s.state.watching.Add(1)
		defer s.state.watching.Add(-1)
	}
	return s.visit.source.Await(ctx, s.visit.id, progress)
}

// runInStep delivers a full batch for each replica at every step that any member has rows for.
func (s *streamer) runInStep(ctx context.Context, own *rowStream) (err error) {
	batchSize, stepSize := s.spec.BatchSize, s.spec.BatchSize*s.spec.Replicas
	padding := spareRows{reader: s.reader, limit: stepSize}
	var rows []row
	var verdict backlog.Verdict
	for step, delivered := 0, 0; ; {
		rows, err = s.take(own, rows[:0], stepSize)
		if err != nil {
			return err
		}
		ownRows := len(rows)
		if step >= verdict.Steps {
			progress := backlog.Progress{Step: step}
			if ownRows > 0 {
				progress.RowsOf = s.visit.cutAt(delivered)
			}
			verdict, err = s.await(ctx, progress)
			if err != nil || step >= verdict.Steps && verdict.Ended {
				return err
			}
			if ownRows == 0 {
				continue // a piece may have come with the grant
			}
		}
		padding.offer(rows)
		rows, err = padding.fill(ctx, rows, stepSize, verdict.Sample)
		if err != nil {
			return err
		}
		for start := 0; start < stepSize; start += batchSize {
			if err := s.submit(ctx, rows[start:start+batchSize],
				min(max(start+batchSize-ownRows, 0), batchSize)); err != nil {
				return err
			}
		}
		step, delivered = step+1, delivered+ownRows
	}
}

// report finishes the pieces that have been consumed. It holds back the end of the data until all
// are, so that a script which has seen that end may exit.
func (s *streamer) report(ctx context.Context, batched <-chan struct{}) error {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for isBatched, lookAhead := false, s.spec.LookAhead; ; {
		select {
		case <-batched:
			isBatched, lookAhead, batched = true, 0, nil
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if hasMore, err := s.visit.finishUpTo(ctx, s.consumedRows(lookAhead)); err != nil || isBatched && !hasMore {
			return err
		}
	}
}

// consumedRows counts the first rows, in the order in which they were read, that are all consumed.
func (s *streamer) consumedRows(lookAhead int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := s.visit.rowsIn(s.consumed.observe(s.it.taken(), lookAhead))
	if !s.spec.Shuffle {
		return rows
	}
	ended, _ := slices.BinarySearch(s.windowEnds, rows+1)
	if ended == 0 {
		return 0
	}
	s.windowEnds = s.windowEnds[ended-1:]
	return s.windowEnds[0]
}

// consumption counts a batch once the consumer has asked for the next, since it may die of the one it holds.
type consumption struct {
	last    takings
	batches int
}

func (c *consumption) observe(now takings, lookAhead int) (batches int) {
	passed := int(now.batches) - 1
	if now.batches == c.last.batches && now.waited > c.last.waited {
		passed++
	}
	c.last, c.batches = now, max(c.batches, passed-lookAhead)
	return c.batches
}

func (s *streamer) leave(ctx context.Context, cause string) {
	if s.visit == nil || s.output != nil {
		return
	}
	s.visit.halt()
	consumed := s.consumedRows(s.spec.LookAhead)
	if _, err := s.visit.finishUpTo(ctx, consumed); err != nil && !errors.Is(err, ctx.Err()) && cause == "" {
		s.notices.tell("ledger", 1, "the last rows that were consumed will be delivered again: "+err.Error())
	}
	// Failing this, the desk is told when the task ends.
	_ = s.visit.source.Leave(ctx, s.visit.id, backlog.Farewell{Cause: cause, Begun: s.visit.begun(consumed)})
	s.visit = nil
}
