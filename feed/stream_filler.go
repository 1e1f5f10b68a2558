package feed

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// refreshSteps is how often a stream's full steps renew its filler, which takes a copy of them.
const refreshSteps = 64

// streamFiller are the filler of a stream: copies of recent rows, since their files may have gone.
type streamFiller struct {
	Reader
	limit int
	rows  []Row
	// next is the row to repeat next, and offers counts the steps with rows.
	next, steps int
}

// observe takes the real rows of a step.
func (s *streamFiller) observe(rows []Row) {
	if len(rows) == 0 {
		return
	}
	s.steps++
	if s.steps%refreshSteps != 1 && len(rows) == s.limit {
		return
	}
	for len(rows) > 0 {
		from := rows[0].block
		var spans []batch.Span
		for ; len(rows) > 0 && rows[0].block == from; rows = rows[1:] {
			spans = append(spans, rows[0].Span())
		}
		s.keep(from, spans)
	}
}

func (s *streamFiller) keep(from *Block, spans []batch.Span) {
	copied := from.CopyOf(spans)
	copied.Undelivered = math.MaxInt // it is delivered again and again
	s.rows = copied.AppendRows(s.rows)
	s.rows = s.rows[max(len(s.rows)-s.limit, 0):]
}

// fill repeats rows. A task that has never had any borrows from the start of a peer's file.
func (s *streamFiller) fill(ctx context.Context, rows []Row, want int, sample *split.Cut) ([]Row, error) {
	if len(rows) < want && !s.spec.Weighted {
		s.Notices.Warn("filler", 1,
			fmt.Sprintf(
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
	blocks := openBlocks(ctx, s.Reader, fromList(split.Slice{whole}), inOrder)
	defer blocks.close()
	first, err := blocks.next()
	if first == nil {
		return errors.Join(err, errors.New(sample.Path+" no longer has any"))
	}
	s.keep(first, first.Spans[:min(len(first.Spans), s.limit)])
	return nil
}
