package feed

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

const (
	// Filler is mostly a part of one batch, so little is read for it: a few lanes of a split, and about fillerBytes.
	fillerLanes, fillerBytes = 8, 2 << 20
	// refreshSteps is how often a full step renews a stream's filler. That is not done at every step, since it copies
	// the rows.
	refreshSteps = 64
)

// A filler pads steps with repeated rows. It reads a fixed listing's from a lease that depends only on the epoch.
// Of a stream it keeps copies of recent rows, since their files may have gone.
type filler struct {
	*batcher
	// limit is the rows of a step.
	limit int
	rows  []scan.Row
	// observed counts a stream's steps that had rows.
	observed int
}

func (f *filler) isEmpty() bool { return len(f.rows) == 0 }

// observe takes the real rows of a stream's step, and names their file for the peers that have never had any.
func (f *filler) observe(rows []scan.Row, step *core.Step) {
	if len(rows) == 0 || !f.spec.isStream() {
		return
	}
	step.RowsOf, step.NeedsFiller = rows[0].Block().File.Path, false
	f.observed++
	if f.observed%refreshSteps != 1 && len(rows) == f.limit {
		return
	}
	for len(rows) > 0 {
		from := rows[0].Block()
		var spans []batch.Span
		for ; len(rows) > 0 && rows[0].Block() == from; rows = rows[1:] {
			spans = append(spans, rows[0].Span())
		}
		copied := from.CopyOf(spans)
		copied.Undelivered = math.MaxInt // it is delivered again and again
		f.rows = copied.AppendRows(f.rows)
	}
	f.rows = f.rows[max(len(f.rows)-f.limit, 0):]
}

// fill pads a step, which has this number in its epoch.
func (f *filler) fill(
	ctx context.Context, rows []scan.Row, asked core.Step, from *core.Lease, number int,
) ([]scan.Row, error) {
	if len(rows) == f.limit {
		return rows, nil
	}
	if !f.spec.Weighted {
		f.state.notices.Warn("filler", 1, fmt.Sprintf(
			"the feed of %s fills up its last batches with repeated rows; weight= marks them",
			f.spec.Inputs[0][0]))
	}
	for f.isEmpty() {
		if from == nil {
			return nil, errors.New(
				"this task has no rows, and the feed's files no longer hold any to fill its batches with")
		}
		if err := f.read(ctx, from.Split); err != nil {
			return nil, err
		}
		if f.isEmpty() {
			asked.FillerTries++
			grant, err := f.step(ctx, asked)
			if err != nil {
				return nil, err
			}
			from = grant.Filler
		}
	}
	for at := number * f.limit; len(rows) < f.limit; at++ {
		rows = append(rows, f.rows[at%len(f.rows)])
	}
	return rows, nil
}

// read takes the first rows of a split. Any bad rows among them have been counted already.
func (f *filler) read(ctx context.Context, from plan.Split) error {
	if f.spec.Shuffle && len(from.Lanes) > fillerLanes {
		few := from
		few.Lanes = make([][]unit.Unit, fillerLanes)
		for i := range few.Lanes {
			few.Lanes[i] = from.Lanes[i*len(from.Lanes)/fillerLanes]
		}
		if err := f.read(ctx, few); err != nil || !f.isEmpty() {
			return err
		}
	}
	from.Window = min(from.Window, fillerBytes)
	chunks := splitread.Open(ctx, f.reader, splitread.Only(from), 0)
	defer chunks.Close()
	for bytes := 0; ; {
		next, err := chunks.Next()
		if next.Lease == nil {
			return err
		}
		for _, row := range next.Rows {
			if bytes >= fillerBytes && len(f.rows) >= f.limit {
				return nil
			}
			bytes += row.Size() + plan.RowOverhead
			row.Block().Undelivered = math.MaxInt
			f.rows = append(f.rows, row)
		}
	}
}
