package feed

import (
	"context"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// loggedGoneFiles is how many of the files that a stream passes over the user is told of.
const loggedGoneFiles = 10

// A rowStream cuts a session's chunks to the sizes that are asked for, an epoch at a time.
type rowStream struct {
	session *session
	reader  *scan.Reader
	chunks  *splitread.Stream

	// epoch is the one whose rows are being taken, and taken counts the rows of all epochs.
	epoch int
	taken int64
	// next is the rest of the latest chunk, and isNew says that nothing has been done with it.
	next  splitread.Chunk
	isNew bool
	// badRows counts those of the lease that is being read.
	badRows int
}

// take appends rows until there are want of them, the next belong to another epoch, or no lease is at hand.
func (s *rowStream) take(ctx context.Context, rows []scan.Row, want int) (_ []scan.Row, err error) {
	for len(rows) < want {
		if len(s.next.Rows) == 0 && !s.isNew {
			s.next, err = s.chunks.Next()
			if err != nil {
				return rows, s.reader.EarliestError(rows, err)
			}
			s.isNew = s.next.Lease != nil
			s.session.noteChunk(splitread.Chunk{Lease: s.next.Lease})
		}
		if s.next.Lease == nil || s.next.Lease.Epoch != s.epoch {
			break
		}
		if s.isNew {
			s.isNew = false
			if err := s.note(ctx, s.next); err != nil {
				return rows, s.reader.EarliestError(rows, err)
			}
		}
		count := min(want-len(rows), len(s.next.Rows))
		if needed := len(rows) + count; needed > cap(rows) { // append would leave five times as much garbage
			rows = append(make([]scan.Row, 0, min(4*needed, want)), rows...)
		}
		rows, s.next.Rows = append(rows, s.next.Rows[:count]...), s.next.Rows[count:]
		s.taken += int64(count)
	}
	return rows, nil
}

// nextEpoch returns the epoch of the rows at hand, if that is another.
func (s *rowStream) nextEpoch() (epoch int, isOther bool) {
	if s.next.Lease == nil {
		return s.epoch, false
	}
	return s.next.Lease.Epoch, s.next.Lease.Epoch != s.epoch
}

// note accounts for a chunk, before any of its rows is delivered.
func (s *rowStream) note(ctx context.Context, next splitread.Chunk) error {
	if next.Bad.Count > 0 {
		if err := s.chargeBadRows(ctx, next); err != nil {
			return err
		}
	}
	for _, file := range next.Gone {
		s.reader.Notices.Warn("changed", loggedGoneFiles, "passed over "+file.Cause.Error())
	}
	if next.IsEnd {
		s.badRows = 0
	}
	if s.session.pieces != nil {
		return s.session.pieces.note(ctx, next)
	}
	s.session.noteChunk(next)
	return nil
}

// chargeBadRows charges a chunk's bad rows to the budget that all workers share.
func (s *rowStream) chargeBadRows(ctx context.Context, of splitread.Chunk) error {
	s.badRows += of.Bad.Count
	response, err := s.session.call(ctx, core.Request{
		Progress: core.Progress{Bad: &core.BadRows{Lease: of.Lease.Number, Rows: s.badRows}},
	})
	if err == nil {
		err = s.reader.ChargeBudget(of.Bad, response.BadRows)
	}
	if err == nil && !of.IsOthers {
		s.session.state.countBad(of.Bad.Count)
	}
	return err
}
