package feed

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// fillerWindow is small because filler is mostly a part of one batch.
const fillerWindow = 2 << 20

// A epochFiller repeats rows without end: the task's own or, if it has none, others'.
type epochFiller struct {
	*batcher
	epoch  int
	splits split.Sequence
	stream *rowStream
	// hasRows says that splits have yielded rows, and borrowed counts the times that they have been replaced by others'.
	hasRows  bool
	borrowed int
}

func (f *epochFiller) take(ctx context.Context, rows []Row, want int) (_ []Row, err error) {
	if len(rows) < want && !f.spec.Weighted {
		f.Notices.Warn("filler", 1,
			fmt.Sprintf("the feed of %s fills up its last batches with repeated rows; weight= marks them",
				f.spec.Inputs[0][0]))
	}
	for len(rows) < want {
		if f.stream == nil {
			f.stream = f.openShare(ctx, f.splits, f.epoch, forFiller)
		}
		before := len(rows)
		rows, err = f.stream.take(rows, want)
		if err != nil {
			return nil, err
		}
		f.hasRows = f.hasRows || len(rows) > before
		if len(rows) == want {
			break
		}
		f.close()
		if !f.hasRows {
			if err := f.borrow(ctx); err != nil {
				return nil, err
			}
		}
	}
	return rows, nil
}

// borrow begins with the largest file, because the survey has the version of it that the peers read.
func (f *epochFiller) borrow(ctx context.Context) (err error) {
	f.borrowed++
	switch f.borrowed {
	case 1:
		f.splits = split.Slice{f.survey.Largest}
	case 2:
		f.splits, err = split.ListFrom(f.Store)(ctx, f.spec.Inputs)
	default:
		err = errors.New("this task has no rows, and the feed's files no longer hold any to fill its batches with")
	}
	return err
}

func (f *epochFiller) close() {
	if f.stream != nil {
		f.stream.close()
		f.stream = nil
	}
}
