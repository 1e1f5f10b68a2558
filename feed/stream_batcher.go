package feed

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const reportInterval = 100 * time.Millisecond

// A streamBatcher groups the rows of pieces into batches, for a feed with results, a ledger or a watch. When no
// piece is available, it delivers the rows that it has before it waits.
type streamBatcher struct {
	spec    *spec
	reader  *scan.Reader
	service *Service
	state   *feedState
	it      *iteration
	// results is nil unless the feed has results open. Then it owns the session, and finishes its pieces.
	results *resultWriter
	session *session

	// isPaused says that the session has found no piece, and waits to be resumed.
	isPaused bool
	random   *rand.Rand
	// windowedRows counts the rows that have gone into windows.
	windowedRows int

	mu sync.Mutex
	// windowEnds has the count of rows at the end of each shuffle window. Only at those counts is it known which
	// rows have been consumed.
	windowEnds []int
	consumed   consumption
}

func (s *streamBatcher) run(ctx context.Context) (err error) {
	if s.results != nil {
		if err := s.results.attach(ctx, s.it, s.reader); err != nil {
			return err
		}
		s.session = s.results.session
		err := s.makeBatches(ctx)
		s.session.update(func() { s.session.isExhausted = err == nil })
		return err
	}
	s.session, err = s.service.openSession(ctx, s.spec, s.state)
	if err != nil {
		return err
	}
	s.session.start(ctx, s.reader)
	batched := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := s.makeBatches(ctx)
		if err == nil {
			close(batched)
		}
		return err
	})
	group.Go(func() error { return s.report(ctx, batched) })
	return group.Wait()
}

func (s *streamBatcher) makeBatches(ctx context.Context) error {
	if s.session.membership.Member == 0 { // one listing is enough to fail the job
		if err := s.reader.CheckPaths(ctx); err != nil {
			return err
		}
	}
	s.it.limitsPrefetch = s.session.membership.HasPeers
	s.random = rand.New(rand.NewPCG(s.session.membership.Seed,
		uint64(s.session.membership.Member)<<40|uint64(s.session.id.Iteration)))
	if s.spec.Seed != nil {
		s.random = rand.New(rand.NewPCG(*s.spec.Seed, uint64(s.session.membership.Member)))
	}
	own := &rowStream{source: sessionRows{ctx, s}}
	if s.spec.Tail == split.Pad {
		return s.runInLockStep(ctx, own)
	}
	var rows []scan.Row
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
		} else if grant, err := s.await(ctx, backlog.Progress{}); err != nil || grant.Ended {
			return err
		}
	}
}

func (s *streamBatcher) submit(ctx context.Context, rows []scan.Row, filler int) error {
	s.session.addBatch(len(rows) - filler)
	return s.it.submit(ctx, rows, filler)
}

// take returns fewer rows than are wanted only if no piece is available.
func (s *streamBatcher) take(own *rowStream, rows []scan.Row, want int) ([]scan.Row, error) {
	own.ended = false
	rows, err := own.take(rows, want)
	return rows, s.reader.EarliestError(rows, err)
}

// sessionRows is the rowSource of a streamBatcher.
type sessionRows struct {
	ctx     context.Context
	batcher *streamBatcher
}

func (r sessionRows) NextRows(buffer []scan.Row) ([]scan.Row, error) {
	return r.batcher.nextWindow(r.ctx, buffer)
}

// Close has nothing to do, since the session's reading is stopped when the batcher leaves.
func (sessionRows) Close() {}

// nextWindow appends the rows of a shuffle window, or of one block without shuffling. It ends the window early if
// no piece is available.
func (s *streamBatcher) nextWindow(ctx context.Context, rows []scan.Row) ([]scan.Row, error) {
	for used := 0; used <= s.spec.window(); {
		if s.isPaused {
			s.isPaused = false
			s.session.resume <- struct{}{}
		}
		select {
		case next, isOpen := <-s.session.blocks:
			if !isOpen {
				return nil, s.session.failure
			}
			s.isPaused = next == nil
			if s.isPaused {
				return s.closeWindow(rows), nil
			}
			rows = next.AppendRows(rows)
			used += next.Footprint()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.closeWindow(rows), nil
}

func (s *streamBatcher) closeWindow(rows []scan.Row) []scan.Row {
	s.windowedRows += len(rows)
	if s.spec.Shuffle && len(rows) > 0 {
		s.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		s.mu.Lock()
		defer s.mu.Unlock()
		s.windowEnds = append(s.windowEnds, s.windowedRows)
	}
	return rows
}

// await waits for the dispatcher to have a piece, grant a step or end the feed.
func (s *streamBatcher) await(ctx context.Context, progress backlog.Progress) (backlog.Grant, error) {
	defer s.state.counters.PeerWait.Start()()
	if s.spec.Watch && progress.RowsOf == nil {
		s.state.hasWatched.Store(true)
		s.state.watching.Add(1)
		defer s.state.watching.Add(-1)
	}
	return s.session.source.Await(ctx, s.session.id, progress)
}

// runInLockStep delivers a full batch for each replica at every step that any member has rows for.
func (s *streamBatcher) runInLockStep(ctx context.Context, own *rowStream) (err error) {
	batchSize, stepSize := s.spec.BatchSize, s.spec.BatchSize*s.spec.Replicas
	padding := streamFiller{spec: s.spec, reader: s.reader, limit: stepSize}
	var rows []scan.Row
	var grant backlog.Grant
	for step, delivered := 0, 0; ; {
		rows, err = s.take(own, rows[:0], stepSize)
		if err != nil {
			return err
		}
		ownRows := len(rows)
		if step >= grant.Steps {
			progress := backlog.Progress{Step: step}
			if ownRows > 0 {
				progress.RowsOf = s.session.fileAt(delivered)
			}
			grant, err = s.await(ctx, progress)
			if err != nil || step >= grant.Steps && grant.Ended {
				return err
			}
			if ownRows == 0 {
				continue // a piece may have come with the grant
			}
		}
		padding.observe(rows)
		rows, err = padding.fill(ctx, rows, stepSize, grant.Sample)
		if err != nil {
			return err
		}
		for start := 0; start < stepSize; start += batchSize {
			fillerRows := min(max(start+batchSize-ownRows, 0), batchSize)
			if err := s.submit(ctx, rows[start:start+batchSize], fillerRows); err != nil {
				return err
			}
		}
		step++
		delivered += ownRows
	}
}

// report finishes the pieces that have been consumed. It holds back the end of the data until all are finished, so
// that a script which has seen that end may exit.
func (s *streamBatcher) report(ctx context.Context, batched <-chan struct{}) error {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for isBatched, lookAhead := false, s.spec.LookAhead; ; {
		select {
		case <-batched:
			isBatched = true
			lookAhead = 0
			batched = nil
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if hasMore, err := s.session.finishUpTo(ctx, s.consumedRows(lookAhead)); err != nil || isBatched && !hasMore {
			return err
		}
	}
}

// consumedRows counts the first rows, in the order in which they were read, that are all consumed.
func (s *streamBatcher) consumedRows(lookAhead int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := s.session.rowsIn(s.consumed.observe(s.it.progress(), lookAhead))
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

// consumption counts a batch as consumed once the consumer has asked for the next, since it may die while it works
// on the one that it holds.
type consumption struct {
	last    consumerProgress
	batches int
}

func (c *consumption) observe(now consumerProgress, lookAhead int) (batches int) {
	passed := int(now.batches) - 1
	if now.batches == c.last.batches && now.waited > c.last.waited {
		passed++
	}
	c.last = now
	c.batches = max(c.batches, passed-lookAhead)
	return c.batches
}

func (s *streamBatcher) leave(ctx context.Context, cause string) {
	if s.session == nil || s.results != nil {
		return
	}
	s.session.stopReading()
	consumed := s.consumedRows(s.spec.LookAhead)
	if _, err := s.session.finishUpTo(ctx, consumed); err != nil && !errors.Is(err, ctx.Err()) && cause == "" {
		s.state.notices.Warn("ledger", 1, "the last rows that were consumed will be delivered again: "+err.Error())
	}
	// If this call fails, the dispatcher is told when the task ends.
	leaveRequest := backlog.LeaveRequest{Cause: cause, Begun: s.session.startedPieces(consumed)}
	_ = s.session.source.Leave(ctx, s.session.id, leaveRequest)
	s.session = nil
}
