package feed

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/feed/internal/interleave"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// refreshSteps is how often a full step renews a stream's filler. That is not done at every step, since it copies
// the rows.
const refreshSteps = 64

// A streamFiller pads the steps of a stream. It keeps copies of up to limit recent rows, since their files may have
// gone.
type streamFiller struct {
	spec   *spec
	reader *scan.Reader
	limit  int
	rows   []scan.Row
	// next is the row that was repeated last, and steps counts the steps that had rows.
	next, steps int
}

// observe takes the real rows of a step.
func (s *streamFiller) observe(rows []scan.Row) {
	if len(rows) == 0 {
		return
	}
	s.steps++
	if s.steps%refreshSteps != 1 && len(rows) == s.limit {
		return
	}
	for len(rows) > 0 {
		from := rows[0].Block()
		var spans []batch.Span
		for ; len(rows) > 0 && rows[0].Block() == from; rows = rows[1:] {
			spans = append(spans, rows[0].Span())
		}
		s.keep(from, spans)
	}
}

func (s *streamFiller) keep(from *scan.Block, spans []batch.Span) {
	copied := from.CopyOf(spans)
	copied.Undelivered = math.MaxInt // it is delivered again and again
	s.rows = copied.AppendRows(s.rows)
	s.rows = s.rows[max(len(s.rows)-s.limit, 0):]
}

// fill repeats rows. A task that has never had any borrows from the start of a peer's file.
func (s *streamFiller) fill(ctx context.Context, rows []scan.Row, want int, sample *split.Cut) ([]scan.Row, error) {
	if len(rows) < want && !s.spec.Weighted {
		s.reader.Notices.Warn("filler", 1, fmt.Sprintf(
			"the feed of %s fills up its batches with repeated rows when it has too few; weight= marks them",
			s.spec.Inputs[0][0]))
	}
	if len(s.rows) == 0 {
		if err := s.borrow(ctx, sample); err != nil {
			return nil, fmt.Errorf("this task has no rows yet, and cannot fill its batches with a peer's: %w", err)
		}
	}
	for len(rows) < want {
		s.next = (s.next + 1) % len(s.rows)
		rows = append(rows, s.rows[s.next])
	}
	return rows, nil
}

func (s *streamFiller) borrow(ctx context.Context, sample *split.Cut) error {
	whole := split.Whole(sample.Path, sample.Size)
	whole.Joined = sample.Joined
	splits := interleave.FromList(split.Slice{whole})
	blocks := interleave.Open(ctx, s.reader, splits, interleave.InOrder(), interleave.Options{})
	defer blocks.Close()
	first, err := blocks.Next()
	if first == nil {
		return errors.Join(err, errors.New(sample.Path+" no longer has any"))
	}
	s.keep(first, first.Spans[:min(len(first.Spans), s.limit)])
	return nil
}
