package feed

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// fillerWindow is small because filler is mostly a part of one batch.
const fillerWindow = 2 << 20

// An epochFiller pads the last steps of an epoch with repeated rows. They are the task's own or, if it has none,
// those of other tasks.
type epochFiller struct {
	batcher *batcher
	epoch   int
	splits  split.Sequence
	stream  *rowStream
	// hasRows says that splits have given rows. borrowed counts the times that they have been replaced by other
	// tasks' splits.
	hasRows  bool
	borrowed int
}

// take appends filler until there are want rows.
func (f *epochFiller) take(ctx context.Context, rows []scan.Row, want int) (_ []scan.Row, err error) {
	if len(rows) < want && !f.batcher.spec.Weighted {
		f.batcher.state.notices.Warn("filler", 1,
			fmt.Sprintf("the feed of %s fills up its last batches with repeated rows; weight= marks them",
				f.batcher.spec.Inputs[0][0]))
	}
	for len(rows) < want {
		if f.stream == nil {
			f.stream = f.batcher.openShare(ctx, f.splits, f.epoch, forFiller)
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

// borrow switches to other tasks' files. It begins with the largest, because the listing has the version of it that
// those tasks read.
func (f *epochFiller) borrow(ctx context.Context) (err error) {
	f.borrowed++
	switch f.borrowed {
	case 1:
		f.splits = split.Slice{f.batcher.listing.Largest}
	case 2:
		f.splits, err = f.batcher.reader.List(ctx)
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
