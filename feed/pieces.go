package feed

import (
	"context"
	"slices"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A pieceList notes which of a session's rows came from which piece, so that their results can be cut into parts. Each
// lease of a feed with results is one piece. The session's lock guards it.
type pieceList struct {
	session *session
	store   *storage.Store
	// unstored are the pieces that have given rows and have no part yet, in order.
	unstored []*pieceRows
	// reading is the piece that is being read, or nil. Only the batcher uses it.
	reading *pieceRows
}

// pieceRows says where a piece's rows lie among a session's. isWhole says that the piece has been read to its end.
type pieceRows struct {
	unit.Piece
	start, end int
	isWhole    bool
	skipped    []results.Skipped
}

// note takes the session's next chunk.
func (l *pieceList) note(ctx context.Context, next splitread.Chunk) error {
	if lanes := next.Lease.Split.Lanes; l.reading == nil && len(lanes) > 0 {
		l.reading = &pieceRows{Piece: *lanes[0][0].Piece, start: int(l.session.rows), end: int(l.session.rows)}
	}
	own := l.reading
	if own == nil { // its file has been replaced, and so will come again
		l.session.noteChunk(next)
		return nil
	}
	own.skipped = append(own.skipped, describeBadRows(next.Bad, own.Path, own.end-own.start)...)
	for _, file := range next.Gone {
		own.skipped = append(own.skipped, results.Skipped{File: file.Path, Cause: scan.ErrInputChanged.Error()})
	}
	if next.IsEnd {
		l.reading = nil
		if own.end == own.start { // it gets no part, so it is finished as soon as its end is reported
			if err := l.listSkipped(ctx, own); err != nil {
				return err
			}
		}
	}
	l.session.noteChunk(next)
	l.session.update(func() {
		if own.end == own.start && len(next.Rows) > 0 {
			l.unstored = append(l.unstored, own)
		}
		own.end += len(next.Rows)
		own.isWhole = next.IsEnd
	})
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

// listSkipped stores the list of a piece's skipped rows beside the results.
func (l *pieceList) listSkipped(ctx context.Context, of *pieceRows) error {
	return l.session.membership.Parts.ListSkipped(ctx, l.store, of.Number(), of.skipped)
}

// first returns the first piece without a part, as far as it has been read.
func (l *pieceList) first() (first pieceRows) {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	if len(l.unstored) > 0 {
		own := l.unstored[0]
		first = pieceRows{Piece: own.Piece, end: own.end, isWhole: own.isWhole}
		if own.isWhole {
			first.skipped = own.skipped
		}
	}
	return first
}

// awaitFirst waits until it is known whether the first piece without a part goes on after so many rows.
func (l *pieceList) awaitFirst(ctx context.Context, rows int) (pieceRows, error) {
	err := l.session.await(ctx, func() bool { return l.unstored[0].isWhole || l.unstored[0].end > rows })
	return l.first(), err
}

// finishFirst tells the coordinator that the first piece now has its part.
func (l *pieceList) finishFirst(ctx context.Context) error {
	l.session.update(func() {
		l.session.consumed = int64(l.unstored[0].end)
		l.unstored = slices.Delete(l.unstored, 0, 1)
	})
	return l.session.report(ctx)
}

// batchesIn says how many batches hold the first rows, and whether the last of them ends there. They are at least
// fewest, and so they will be in any later call.
func (l *pieceList) batchesIn(rows, fewest int) (batches int, isExact bool) {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	for batches = fewest; l.session.rowsIn(batches) < int64(rows); {
		batches++
	}
	l.session.marks.Forget(fewest)
	return batches, l.session.rowsIn(batches) == int64(rows)
}

// endsAt waits until it is known whether any more rows are at hand after so many.
func (l *pieceList) endsAt(ctx context.Context, rows int) (ends bool, _ error) {
	err := l.session.await(ctx, func() bool {
		ends = l.session.isIdle && l.session.rows == int64(rows)
		return ends || l.session.rows > int64(rows)
	})
	return ends, err
}

// hasEndedAt says that there will be no rows after so many.
func (l *pieceList) hasEndedAt(rows int) bool {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	return l.session.isExhausted && l.session.rows == int64(rows)
}
