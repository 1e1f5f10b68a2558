package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A session is this task's part in one round over a backlog. It takes pieces and reads them, a block
// ahead of whoever takes the blocks, and notes which rows came from which piece.
type session struct {
	source     backlog.Source
	id         backlog.ID
	membership backlog.Seat
	state      *feedState

	// blocks has nil when there is no piece at hand, after which reading waits for resume.
	blocks  chan *Block
	resume  chan struct{}
	stop    context.CancelFunc
	reading sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// pieces are the unfinished pieces that have had rows, in order. rows counts those of all.
	pieces []*pieceRows
	rows   int
	isIdle bool
	// batchEnds has the real rows up to the end of each batch, from that numbered firstBatch on. The 0th is empty.
	batchEnds  []int
	firstBatch int
	// isExhausted says that there will be no more batches.
	isExhausted bool
	// failure is why reading has ended.
	failure error
}

// A pieceRows says where a piece's rows lie among all that a visit has read.
type pieceRows struct {
	split.Piece
	start, end int
	isWhole    bool
	skipped    []results.Skipped
}

func (s *Service) join(ctx context.Context, request *spec, state *feedState) (*session, error) {
	terms := backlog.Terms{
		Inputs: request.Inputs, Watch: request.Watch, Ledger: request.Ledger, Output: request.Output,
		InStep: request.Tail == split.Pad, Seams: request.SplitFiles,
	}
	if !request.isStream() {
		// A job that has met bad rows is resumed with a higher budget.
		options := request.Options
		options.MaxBadRows = 0
		// Stored digests were made when the usual quote was always spelt out.
		options.Quote = cmp.Or(options.Quote, new(`"`))
		terms.Reading = digest(options, request.storedFeatures())
	}
	v := &session{
		state: state, stop: func() {}, batchEnds: []int{0}, blocks: make(chan *Block), resume: make(chan struct{}, 1),
	}
	v.changed = sync.NewCond(&v.mu)
	v.source, v.id = s.nextRound(request, state)
	var err error
	v.membership, err = v.source.Join(ctx, v.id, terms)
	if err != nil {
		return nil, err
	}
	v.id.Round = v.membership.Round
	return v, nil
}

// nextRound numbers a round so that it meets its like on the other tasks.
func (s *Service) nextRound(request *spec, state *feedState) (backlog.Source, backlog.ID) {
	state.mu.Lock()
	defer state.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	state.isShared = request.Shard && s.config.Desk != nil
	key := cmp.Or(request.Ledger, request.Output.Path, state.watchKey)
	if key == "" {
		// Not by features, which tasks may have inferred from different files.
		name := fmt.Sprint("the feed of ", request.Inputs[0][0], " (",
			digest(request.Name, request.Inputs, request.BatchSize, state.isShared), ")")
		state.watchKey = fmt.Sprint(name, "/", s.namesakes[name])
		key = state.watchKey
		s.namesakes[name]++
	}
	source := s.desk.Member(0)
	if state.isShared {
		source = s.config.Desk
		s.own.Stop().Begin(key, request.Watch)
	}
	counter := roundCounter{key, state.isShared}
	s.rounds[counter]++
	return source, backlog.ID{Key: key, Round: s.rounds[counter] - 1}
}

type roundCounter struct {
	key      string
	isShared bool
}

// start begins to read, until the visit is left.
func (v *session) start(ctx context.Context, from Reader) {
	ctx, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	v.reading.Go(func() {
		err := v.readPieces(ctx, &PieceReader{Reader: from})
		if ctx.Err() != nil {
			err = errors.New("the feed's results have been closed, so this iteration cannot go on")
		}
		v.update(func() { v.failure = err })
		close(v.blocks)
	})
}

func (v *session) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	v.changed.Broadcast()
}

// await returns when a condition holds, or reading has ended. It runs the condition under the lock.
func (v *session) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, func() { v.update(func() {}) })()
	v.mu.Lock()
	defer v.mu.Unlock()
	for !holds() && v.failure == nil && ctx.Err() == nil {
		v.changed.Wait()
	}
	return ctx.Err()
}

func (v *session) readPieces(ctx context.Context, cursor *PieceReader) error {
	defer cursor.Close()
	for n := 0; ; n++ {
		piece, err := v.source.Take(ctx, v.id, n)
		if err == nil && piece != nil {
			err = v.readPiece(ctx, cursor, *piece)
		} else if err == nil {
			cursor.Close()
			err = v.pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (v *session) pause(ctx context.Context) error {
	v.update(func() { v.isIdle = true })
	if err := send(ctx, v.blocks, nil); err != nil {
		return err
	}
	select {
	case <-v.resume:
		v.update(func() { v.isIdle = false })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *session) readPiece(ctx context.Context, cursor *PieceReader, piece split.Piece) (err error) {
	var bad *BadRowFilter
	if cursor.spec.MaxBadRows > 0 {
		bad, err = newSieve(cursor.spec)
		if err != nil {
			return err
		}
	}
	own := &pieceRows{Piece: piece, start: v.rows, end: v.rows}
	consumed, badRows, resumed := piece.Skip, 0, time.Now()
	err = cursor.Read(ctx, piece, func(next *Block) error {
		if bad != nil {
			if err := bad.Filter(next); err != nil {
				return err
			}
		}
		badRows += next.Bad.Count
		if next.Bad.Count > 0 {
			if err := v.chargeBadRows(ctx, cursor.Reader, own, next.Bad, badRows); err != nil {
				return err
			}
		}
		again := min(consumed, len(next.Spans))
		consumed, next.Spans = consumed-again, next.Spans[again:]
		if len(next.Spans) == 0 {
			next.Recycle()
			return nil
		}
		next.Undelivered = len(next.Spans)
		v.update(func() {
			if own.end == own.start {
				v.pieces = append(v.pieces, own)
			}
			v.rows += len(next.Spans)
			own.end = v.rows
		})
		cursor.Counters.lanes.addSince(resumed)
		cursor.Counters.countTurn(1, 1, false)
		defer func() { resumed = time.Now() }()
		return send(ctx, v.blocks, next)
	})
	if errors.Is(err, ErrInputChanged) && cursor.spec.isStream() {
		cursor.Notices.Warn("changed", loggedBadRows, "passed over "+err.Error())
		own.skipped, err = append(own.skipped, results.Skipped{File: piece.Path, Cause: ErrInputChanged.Error()}), nil
	}
	if err != nil {
		return err
	}
	v.update(func() { own.isWhole = true })
	if own.end > own.start {
		return nil
	}
	if err := v.listSkipped(ctx, cursor.Reader, own); err != nil {
		return err
	}
	return v.source.Finish(ctx, v.id, []int{piece.Number()})
}

// chargeBadRows charges a block's bad rows to the budget that all workers share.
func (v *session) chargeBadRows(ctx context.Context, from Reader, own *pieceRows, bad BadRows, ofPiece int) error {
	total, err := v.source.Skip(ctx, v.id, backlog.Skipped{Piece: own.Number(), Rows: ofPiece})
	if err == nil {
		err = from.ChargeBudget(bad, total)
	}
	if err != nil {
		return err
	}
	v.state.countBad(bad.Count)
	if v.membership.Parts.Folder != "" {
		own.skipped = append(own.skipped, bad.listed(own.Path, own.end-own.start)...)
	}
	return nil
}

func (v *session) listSkipped(ctx context.Context, from Reader, of *pieceRows) error {
	if v.membership.Parts.Folder == "" {
		return nil
	}
	return v.membership.Parts.ListSkipped(ctx, from.Store, of.Number(), of.skipped)
}

// finishUpTo reports the pieces whose rows all lie among the first so many, and says whether others are left.
func (v *session) finishUpTo(ctx context.Context, rows int) (hasMore bool, _ error) {
	var numbers []int
	v.mu.Lock()
	for _, each := range v.pieces {
		if each.isWhole && each.end <= rows {
			numbers = append(numbers, each.Number())
		}
	}
	hasMore = len(v.pieces) > len(numbers)
	v.mu.Unlock()
	if len(numbers) == 0 {
		return hasMore, nil
	}
	if err := v.source.Finish(ctx, v.id, numbers); err != nil {
		return true, err
	}
	v.update(func() { v.pieces = slices.Delete(v.pieces, 0, len(numbers)) })
	return hasMore, nil
}

func (v *session) addBatch(rows int) {
	v.update(func() { v.batchEnds = append(v.batchEnds, v.batchEnds[len(v.batchEnds)-1]+rows) })
}

// rowsIn counts the real rows of the first batches. A later call must not ask about fewer.
func (v *session) rowsIn(batches int) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.batchEnds, v.firstBatch = v.batchEnds[batches-v.firstBatch:], batches
	return v.batchEnds[0]
}

// batchesIn says how many batches hold exactly the first rows, if any do. The same holds for a later call.
func (v *session) batchesIn(rows int) (batches int, isExact bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	at, isExact := slices.BinarySearch(v.batchEnds, rows)
	v.batchEnds, v.firstBatch = v.batchEnds[at:], v.firstBatch+at
	return v.firstBatch, isExact
}

// firstPiece is the first unfinished piece, as far as it has been read.
func (v *session) firstPiece() (first pieceRows) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.pieces) > 0 {
		own := v.pieces[0]
		first = (pieceRows{Piece: own.Piece, end: own.end, isWhole: own.isWhole})
		if own.isWhole {
			first.skipped = own.skipped
		}
	}
	return first
}

// awaitFirstPiece waits until it is known whether that piece goes on after so many rows.
func (v *session) awaitFirstPiece(ctx context.Context, rows int) (pieceRows, error) {
	err := v.await(ctx, func() bool { return v.pieces[0].isWhole || v.pieces[0].end > rows })
	return v.firstPiece(), err
}

// endsAt waits until it is known whether any rows are at hand after so many.
func (v *session) endsAt(ctx context.Context, rows int) (ends bool, _ error) {
	err := v.await(ctx, func() bool {
		ends = v.isIdle && v.rows == rows
		return ends || v.rows > rows
	})
	return ends, err
}

// hasEndedAt says that there will be no rows after so many.
func (v *session) hasEndedAt(rows int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.isExhausted && v.rows == rows
}

// startedPieces gives the unfinished pieces that the first rows reach into. Reading must have halted.
func (v *session) startedPieces(rows int) (pieces []split.Piece) {
	for _, each := range v.pieces {
		if each.start < rows {
			pieces = append(pieces, each.Piece)
			pieces[len(pieces)-1].Skip += min(rows, each.end) - each.start
		}
	}
	return pieces
}

// fileAt gives the file of a row that has been read, and whose piece is unfinished.
func (v *session) fileAt(row int) *split.Cut {
	v.mu.Lock()
	defer v.mu.Unlock()
	return &v.pieces[slices.IndexFunc(v.pieces, func(each *pieceRows) bool { return row < each.end })].Cut
}

// stopReading ends the reading.
func (v *session) stopReading() {
	v.stop()
	v.reading.Wait()
}
