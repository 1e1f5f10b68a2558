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

// A visit is this task's part in one round over a backlog. It takes pieces and reads them, a block
// ahead of whoever takes the blocks, and notes which rows came from which piece.
type visit struct {
	source backlog.Source
	id     backlog.ID
	seat   backlog.Seat
	state  *feedState

	// blocks has nil when there is no piece at hand, after which reading waits for resume.
	blocks  chan *block
	resume  chan struct{}
	stop    context.CancelFunc
	reading sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// tickets are the unfinished pieces that have had rows, in order. rows counts those of all.
	tickets []*ticket
	rows    int
	isDry   bool
	// batchEnds has the real rows up to the end of each batch, from that numbered firstBatch on. The 0th is empty.
	batchEnds  []int
	firstBatch int
	// isExhausted says that there will be no more batches.
	isExhausted bool
	// failure is why reading has ended.
	failure error
}

// A ticket says where a piece's rows lie among all that a visit has read.
type ticket struct {
	split.Piece
	start, end int
	isWhole    bool
	skipped    []results.Skipped
}

func (s *Service) join(ctx context.Context, wanted *spec, state *feedState) (*visit, error) {
	terms := backlog.Terms{
		Inputs: wanted.Inputs, Watch: wanted.Watch, Ledger: wanted.Ledger, Output: wanted.Output,
		InStep: wanted.Tail == split.Pad, Seams: wanted.SplitFiles,
	}
	if !wanted.isStream() {
		// A job that has met bad rows is resumed with a higher budget.
		options := wanted.Options
		options.MaxBadRows = 0
		// Stored digests were made when the usual quote was always spelt out.
		options.Quote = cmp.Or(options.Quote, new(`"`))
		terms.Reading = digest(options, wanted.storedFeatures())
	}
	v := &visit{
		state: state, stop: func() {}, batchEnds: []int{0}, blocks: make(chan *block), resume: make(chan struct{}, 1),
	}
	v.changed = sync.NewCond(&v.mu)
	v.source, v.id = s.nextRound(wanted, state)
	var err error
	v.seat, err = v.source.Join(ctx, v.id, terms)
	if err != nil {
		return nil, err
	}
	v.id.Round = v.seat.Round
	return v, nil
}

// nextRound numbers a round so that it meets its like on the other tasks.
func (s *Service) nextRound(wanted *spec, state *feedState) (backlog.Source, backlog.ID) {
	state.mu.Lock()
	defer state.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	state.isShared = wanted.Shard && s.config.Desk != nil
	key := cmp.Or(wanted.Ledger, wanted.Output.Path, state.watchKey)
	if key == "" {
		// Not by features, which tasks may have inferred from different files.
		name := fmt.Sprint("the feed of ", wanted.Inputs[0][0], " (",
			digest(wanted.Name, wanted.Inputs, wanted.BatchSize, state.isShared), ")")
		state.watchKey = fmt.Sprint(name, "/", s.namesakes[name])
		key = state.watchKey
		s.namesakes[name]++
	}
	source := s.desk.Member(0)
	if state.isShared {
		source = s.config.Desk
		s.own.Stop().Begin(key, wanted.Watch)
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
func (v *visit) start(ctx context.Context, from reader) {
	ctx, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	v.reading.Go(func() {
		err := v.readPieces(ctx, &pieceCursor{reader: from})
		if ctx.Err() != nil {
			err = errors.New("the feed's results have been closed, so this iteration cannot go on")
		}
		v.update(func() { v.failure = err })
		close(v.blocks)
	})
}

func (v *visit) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	v.changed.Broadcast()
}

// await returns when a condition holds, or reading has ended. It runs the condition under the lock.
func (v *visit) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, func() { v.update(func() {}) })()
	v.mu.Lock()
	defer v.mu.Unlock()
	for !holds() && v.failure == nil && ctx.Err() == nil {
		v.changed.Wait()
	}
	return ctx.Err()
}

func (v *visit) readPieces(ctx context.Context, cursor *pieceCursor) error {
	defer cursor.close()
	for n := 0; ; n++ {
		piece, err := v.source.Take(ctx, v.id, n)
		if err == nil && piece != nil {
			err = v.readPiece(ctx, cursor, *piece)
		} else if err == nil {
			cursor.close()
			err = v.pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (v *visit) pause(ctx context.Context) error {
	v.update(func() { v.isDry = true })
	if err := send(ctx, v.blocks, nil); err != nil {
		return err
	}
	select {
	case <-v.resume:
		v.update(func() { v.isDry = false })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *visit) readPiece(ctx context.Context, cursor *pieceCursor, piece split.Piece) (err error) {
	var bad *sieve
	if cursor.spec.MaxBadRows > 0 {
		bad, err = newSieve(cursor.spec)
		if err != nil {
			return err
		}
	}
	own := &ticket{Piece: piece, start: v.rows, end: v.rows}
	consumed, badRows, resumed := piece.Skip, 0, time.Now()
	err = cursor.read(ctx, piece, func(next *block) error {
		if bad != nil {
			if err := bad.sift(next); err != nil {
				return err
			}
		}
		badRows += next.bad.count
		if next.bad.count > 0 {
			if err := v.skip(ctx, cursor.reader, own, next.bad, badRows); err != nil {
				return err
			}
		}
		again := min(consumed, len(next.spans))
		consumed, next.spans = consumed-again, next.spans[again:]
		if len(next.spans) == 0 {
			next.recycle()
			return nil
		}
		next.undelivered = len(next.spans)
		v.update(func() {
			if own.end == own.start {
				v.tickets = append(v.tickets, own)
			}
			v.rows += len(next.spans)
			own.end = v.rows
		})
		cursor.gauge.lanes.addSince(resumed)
		cursor.gauge.countTurn(1, 1, false)
		defer func() { resumed = time.Now() }()
		return send(ctx, v.blocks, next)
	})
	if errors.Is(err, errInputChanged) && cursor.spec.isStream() {
		cursor.notices.tell("changed", loggedBadRows, "passed over "+err.Error())
		own.skipped, err = append(own.skipped, results.Skipped{File: piece.Path, Cause: errInputChanged.Error()}), nil
	}
	if err != nil {
		return err
	}
	v.update(func() { own.isWhole = true })
	if own.end > own.start {
		return nil
	}
	if err := v.listSkipped(ctx, cursor.reader, own); err != nil {
		return err
	}
	return v.source.Finish(ctx, v.id, []int{piece.Number()})
}

// skip charges a block's bad rows to the budget that all workers share.
func (v *visit) skip(ctx context.Context, from reader, own *ticket, bad badRows, ofPiece int) error {
	total, err := v.source.Skip(ctx, v.id, backlog.Skipped{Piece: own.Number(), Rows: ofPiece})
	if err == nil {
		err = from.excuse(bad, total)
	}
	if err != nil {
		return err
	}
	v.state.countBad(bad.count)
	if v.seat.Parts.Folder != "" {
		own.skipped = append(own.skipped, bad.listed(own.Path, own.end-own.start)...)
	}
	return nil
}

func (v *visit) listSkipped(ctx context.Context, from reader, of *ticket) error {
	if v.seat.Parts.Folder == "" {
		return nil
	}
	return v.seat.Parts.ListSkipped(ctx, from.store, of.Number(), of.skipped)
}

// finishUpTo reports the pieces whose rows all lie among the first so many, and says whether others are left.
func (v *visit) finishUpTo(ctx context.Context, rows int) (hasMore bool, _ error) {
	var numbers []int
	v.mu.Lock()
	for _, each := range v.tickets {
		if each.isWhole && each.end <= rows {
			numbers = append(numbers, each.Number())
		}
	}
	hasMore = len(v.tickets) > len(numbers)
	v.mu.Unlock()
	if len(numbers) == 0 {
		return hasMore, nil
	}
	if err := v.source.Finish(ctx, v.id, numbers); err != nil {
		return true, err
	}
	v.update(func() { v.tickets = slices.Delete(v.tickets, 0, len(numbers)) })
	return hasMore, nil
}

func (v *visit) addBatch(rows int) {
	v.update(func() { v.batchEnds = append(v.batchEnds, v.batchEnds[len(v.batchEnds)-1]+rows) })
}

// rowsIn counts the real rows of the first batches. A later call must not ask about fewer.
func (v *visit) rowsIn(batches int) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.batchEnds, v.firstBatch = v.batchEnds[batches-v.firstBatch:], batches
	return v.batchEnds[0]
}

// batchesIn says how many batches hold exactly the first rows, if any do. The same holds for a later call.
func (v *visit) batchesIn(rows int) (batches int, isExact bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	at, isExact := slices.BinarySearch(v.batchEnds, rows)
	v.batchEnds, v.firstBatch = v.batchEnds[at:], v.firstBatch+at
	return v.firstBatch, isExact
}

// front is the first unfinished piece, as far as it has been read.
func (v *visit) front() (first ticket) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.tickets) > 0 {
		own := v.tickets[0]
		first = (ticket{Piece: own.Piece, end: own.end, isWhole: own.isWhole})
		if own.isWhole {
			first.skipped = own.skipped
		}
	}
	return first
}

// awaitFront waits until it is known whether that piece goes on after so many rows.
func (v *visit) awaitFront(ctx context.Context, rows int) (ticket, error) {
	err := v.await(ctx, func() bool { return v.tickets[0].isWhole || v.tickets[0].end > rows })
	return v.front(), err
}

// endsAt waits until it is known whether any rows are at hand after so many.
func (v *visit) endsAt(ctx context.Context, rows int) (ends bool, _ error) {
	err := v.await(ctx, func() bool {
		ends = v.isDry && v.rows == rows
		return ends || v.rows > rows
	})
	return ends, err
}

// hasEndedAt says that there will be no rows after so many.
func (v *visit) hasEndedAt(rows int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.isExhausted && v.rows == rows
}

// begun gives the unfinished pieces that the first rows reach into. Reading must have halted.
func (v *visit) begun(rows int) (pieces []split.Piece) {
	for _, each := range v.tickets {
		if each.start < rows {
			pieces = append(pieces, each.Piece)
			pieces[len(pieces)-1].Skip += min(rows, each.end) - each.start
		}
	}
	return pieces
}

// cutAt gives the file of a row that has been read, and whose piece is unfinished.
func (v *visit) cutAt(row int) *split.Cut {
	v.mu.Lock()
	defer v.mu.Unlock()
	return &v.tickets[slices.IndexFunc(v.tickets, func(each *ticket) bool { return row < each.end })].Cut
}

// halt ends the reading.
func (v *visit) halt() {
	v.stop()
	v.reading.Wait()
}
