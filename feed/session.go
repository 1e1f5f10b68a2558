package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A session is this task's part in one iteration over a dispatcher's pieces. It takes pieces and reads them, a
// block ahead of the batcher, and notes which rows came from which piece.
type session struct {
	source     backlog.Source
	id         backlog.ID
	membership backlog.Membership
	state      *feedState
	store      *storage.Store

	// blocks carries nil when no piece is available. Reading then waits for resume.
	blocks  chan *scan.Block
	resume  chan struct{}
	stop    context.CancelFunc
	reading sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// pieces are the unfinished pieces that have given rows, in order. rows counts the rows of all pieces, finished
	// or not.
	pieces []*pieceRows
	rows   int
	// isIdle says that reading has paused, since no piece is available.
	isIdle bool
	// batchEnds[i] counts the rows, without filler, in the first firstBatch+i batches.
	batchEnds  []int
	firstBatch int
	// isExhausted says that there will be no more batches.
	isExhausted bool
	// failure is why reading has ended.
	failure error
}

// pieceRows says where a piece's rows lie among all the rows that a session has read. isWhole says that the piece
// has been read to its end.
type pieceRows struct {
	split.Piece
	start, end int
	isWhole    bool
	skipped    []results.Skipped
}

// openSession joins the feed's next iteration at its dispatcher.
func (s *Service) openSession(ctx context.Context, request *spec, state *feedState) (*session, error) {
	config := backlog.FeedConfig{
		Inputs: request.Inputs, Watch: request.Watch, Ledger: request.Ledger, Output: request.Output,
		InStep: request.Tail == split.Pad, ByRange: request.SplitFiles,
	}
	if !request.isStream() {
		// The digest leaves out max_bad_rows, since a job that has met bad rows is resumed with a higher one.
		options := request.Options
		options.MaxBadRows = 0
		// Stored digests were made when the usual quote was always spelt out.
		options.Quote = cmp.Or(options.Quote, new(`"`))
		config.Reading = digest(options, request.storedFeatures())
	}
	opened := &session{
		state: state, store: s.store, stop: func() {},
		batchEnds: []int{0}, blocks: make(chan *scan.Block), resume: make(chan struct{}, 1),
	}
	opened.changed = sync.NewCond(&opened.mu)
	opened.source, opened.id = s.nextSession(request, state)
	var err error
	opened.membership, err = opened.source.Join(ctx, opened.id, config)
	if err != nil {
		return nil, err
	}
	opened.id.Iteration = opened.membership.Iteration
	return opened, nil
}

// nextSession gives an iteration over pieces the ID that the same iteration has on the other tasks.
func (s *Service) nextSession(request *spec, state *feedState) (backlog.Source, backlog.ID) {
	state.mu.Lock()
	defer state.mu.Unlock()
	state.isShared = request.Shard && s.sharedPieces != nil
	state.sessions++
	numbers := s.numberingOf(state.isShared)
	key := cmp.Or(request.Ledger, request.Output.Path)
	if key == "" {
		// The name leaves out the features, which tasks may have inferred from different files.
		name := fmt.Sprint("the feed of ", request.Inputs[0][0], " (",
			digest(request.Name, request.Inputs, request.BatchSize, state.isShared), ")")
		numbers.assign(&state.watch, name)
		key = state.watch.String()
	}
	source := s.dispatcher.Member(0)
	if state.isShared {
		source = s.sharedPieces
		s.coordinator.Stop().Begin(key, request.Watch)
	}
	return source, backlog.ID{Key: key, Iteration: numbers.nextSession(key)}
}

// start begins to read pieces, until stopReading is called.
func (s *session) start(ctx context.Context, reader *scan.Reader) {
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.reading.Go(func() {
		err := s.readPieces(ctx, reader)
		if ctx.Err() != nil {
			err = errors.New("the feed's results have been closed, so this iteration cannot go on")
		}
		s.update(func() { s.failure = err })
		close(s.blocks)
	})
}

func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// await returns when a condition holds, or reading has ended. It runs the condition under the lock.
func (s *session) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !holds() && s.failure == nil && ctx.Err() == nil {
		s.changed.Wait()
	}
	return ctx.Err()
}

func (s *session) readPieces(ctx context.Context, reader *scan.Reader) error {
	cursor := reader.NewPieceReader()
	defer cursor.Close()
	for n := 0; ; n++ {
		piece, err := s.source.Take(ctx, s.id, n)
		if err == nil && piece != nil {
			err = s.readPiece(ctx, reader, cursor, *piece)
		} else if err == nil {
			cursor.Close()
			err = s.pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) pause(ctx context.Context) error {
	s.update(func() { s.isIdle = true })
	if err := send(ctx, s.blocks, nil); err != nil {
		return err
	}
	select {
	case <-s.resume:
		s.update(func() { s.isIdle = false })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) readPiece(
	ctx context.Context, reader *scan.Reader, cursor *scan.PieceReader, piece split.Piece,
) (err error) {
	var filter *scan.BadRowFilter
	if reader.Config.MaxBadRows > 0 {
		filter, err = scan.NewBadRowFilter(reader.Config)
		if err != nil {
			return err
		}
	}
	own := &pieceRows{Piece: piece, start: s.rows, end: s.rows}
	consumed := piece.Skip // an earlier reader of the piece has consumed its first rows
	badRows := 0
	resumed := time.Now()
	err = cursor.Read(ctx, piece, func(next *scan.Block) error {
		if filter != nil {
			if err := filter.Filter(next); err != nil {
				return err
			}
		}
		badRows += next.Bad.Count
		if next.Bad.Count > 0 {
			if err := s.chargeBadRows(ctx, reader, own, next.Bad, badRows); err != nil {
				return err
			}
		}
		again := min(consumed, len(next.Spans))
		consumed -= again
		next.Spans = next.Spans[again:]
		if len(next.Spans) == 0 {
			next.Recycle()
			return nil
		}
		next.Undelivered = len(next.Spans)
		s.update(func() {
			if own.end == own.start {
				s.pieces = append(s.pieces, own)
			}
			s.rows += len(next.Spans)
			own.end = s.rows
		})
		reader.Counters.AddScanning(resumed)
		reader.Counters.CountTurn(1, 1, false)
		defer func() { resumed = time.Now() }()
		return send(ctx, s.blocks, next)
	})
	if errors.Is(err, scan.ErrInputChanged) && reader.Config.IsStream {
		const loggedFiles = 10
		reader.Notices.Warn("changed", loggedFiles, "passed over "+err.Error())
		own.skipped = append(own.skipped, results.Skipped{File: piece.Path, Cause: scan.ErrInputChanged.Error()})
		err = nil
	}
	if err != nil {
		return err
	}
	s.update(func() { own.isWhole = true })
	if own.end > own.start {
		return nil
	}
	if err := s.listSkipped(ctx, own); err != nil {
		return err
	}
	return s.source.Finish(ctx, s.id, []int{piece.Number()})
}

// chargeBadRows charges a block's bad rows to the error budget that all workers share. ofPiece counts the piece's
// bad rows so far.
func (s *session) chargeBadRows(
	ctx context.Context, reader *scan.Reader, own *pieceRows, bad scan.BadRows, ofPiece int,
) error {
	total, err := s.source.Skip(ctx, s.id, backlog.Skipped{Piece: own.Number(), Rows: ofPiece})
	if err == nil {
		err = reader.ChargeBudget(bad, total)
	}
	if err != nil {
		return err
	}
	s.state.countBad(bad.Count)
	if s.membership.Parts.Folder != "" {
		own.skipped = append(own.skipped, describeBadRows(bad, own.Path, own.end-own.start)...)
	}
	return nil
}

// describeBadRows describes the bad rows of a block that comes after so many good rows of its piece.
func describeBadRows(bad scan.BadRows, path string, earlier int) (list []results.Skipped) {
	for _, cause := range bad.Causes {
		entry := results.Skipped{File: path, Rows: cause.Rows, After: earlier + cause.After, Cause: cause.Err.Error()}
		if at, hasPlace := scan.AsRowError(cause.Err); hasPlace {
			entry.File = at.File.Path
			entry.Cause = at.Error()
			if at.File.CountsLines {
				entry.Line = &at.Position
			} else {
				entry.Byte = &at.Position
			}
		}
		list = append(list, entry)
	}
	return list
}

// listSkipped stores the list of a piece's skipped rows beside the results, if the feed has results.
func (s *session) listSkipped(ctx context.Context, of *pieceRows) error {
	if s.membership.Parts.Folder == "" {
		return nil
	}
	return s.membership.Parts.ListSkipped(ctx, s.store, of.Number(), of.skipped)
}

// finishUpTo reports the pieces whose rows all lie among the first so many, and says whether others are left.
func (s *session) finishUpTo(ctx context.Context, rows int) (hasMore bool, _ error) {
	var numbers []int
	s.mu.Lock()
	for _, each := range s.pieces {
		if each.isWhole && each.end <= rows {
			numbers = append(numbers, each.Number())
		}
	}
	hasMore = len(s.pieces) > len(numbers)
	s.mu.Unlock()
	if len(numbers) == 0 {
		return hasMore, nil
	}
	if err := s.source.Finish(ctx, s.id, numbers); err != nil {
		return true, err
	}
	s.update(func() { s.pieces = slices.Delete(s.pieces, 0, len(numbers)) })
	return hasMore, nil
}

func (s *session) addBatch(rows int) {
	s.update(func() { s.batchEnds = append(s.batchEnds, s.batchEnds[len(s.batchEnds)-1]+rows) })
}

// rowsIn counts the real rows of the first batches. A later call must not ask about fewer.
func (s *session) rowsIn(batches int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batchEnds, s.firstBatch = s.batchEnds[batches-s.firstBatch:], batches
	return s.batchEnds[0]
}

// batchesIn says how many batches hold exactly the first rows, if a batch ends there. A later call must not ask
// about fewer rows.
func (s *session) batchesIn(rows int) (batches int, isExact bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, isExact := slices.BinarySearch(s.batchEnds, rows)
	s.batchEnds, s.firstBatch = s.batchEnds[at:], s.firstBatch+at
	return s.firstBatch, isExact
}

// firstPiece returns the first unfinished piece, as far as it has been read.
func (s *session) firstPiece() (first pieceRows) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pieces) > 0 {
		own := s.pieces[0]
		first = pieceRows{Piece: own.Piece, end: own.end, isWhole: own.isWhole}
		if own.isWhole {
			first.skipped = own.skipped
		}
	}
	return first
}

// awaitFirstPiece waits until it is known whether the first unfinished piece goes on after so many rows.
func (s *session) awaitFirstPiece(ctx context.Context, rows int) (pieceRows, error) {
	err := s.await(ctx, func() bool { return s.pieces[0].isWhole || s.pieces[0].end > rows })
	return s.firstPiece(), err
}

// endsAt waits until it is known whether any more rows are available after so many.
func (s *session) endsAt(ctx context.Context, rows int) (ends bool, _ error) {
	err := s.await(ctx, func() bool {
		ends = s.isIdle && s.rows == rows
		return ends || s.rows > rows
	})
	return ends, err
}

// hasEndedAt says that there will be no rows after so many.
func (s *session) hasEndedAt(rows int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isExhausted && s.rows == rows
}

// startedPieces returns the unfinished pieces that the first rows reach into, each set to skip those rows. Reading
// must have been stopped.
func (s *session) startedPieces(rows int) (pieces []split.Piece) {
	for _, each := range s.pieces {
		if each.start < rows {
			pieces = append(pieces, each.Piece)
			pieces[len(pieces)-1].Skip += min(rows, each.end) - each.start
		}
	}
	return pieces
}

// fileAt gives the file of a row that has been read, and whose piece is unfinished.
func (s *session) fileAt(row int) *split.Cut {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &s.pieces[slices.IndexFunc(s.pieces, func(each *pieceRows) bool { return row < each.end })].Cut
}

// stopReading ends the reading, and waits for its goroutine.
func (s *session) stopReading() {
	s.stop()
	s.reading.Wait()
}

// send waits until a channel takes a value, or ctx ends.
func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
