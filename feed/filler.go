package feed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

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
	// A member that reads only its own bytes of a file adds about this part of them for filler.
	fillerPart, leastFillerBytes = 128, 8 << 10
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
	// sparing is set if the rows are only as many as one step has lacked. They are read again for a step that lacks
	// another number, so that its filler is the same whether or not the epoch has been resumed.
	sparing *plan.Split
	lacked  int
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
	lacking := f.limit - len(rows)
	if !f.isEmpty() && f.sparing != nil && lacking != f.lacked {
		if err := f.read(ctx, *f.sparing, lacking); err != nil {
			return nil, err
		}
	}
	for f.isEmpty() {
		if from == nil {
			return nil, errors.New(
				"this task has no rows, and the feed's files no longer hold any to fill its batches with")
		}
		if err := f.read(ctx, from.Split, lacking); err != nil {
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
func (f *filler) read(ctx context.Context, from plan.Split, lacking int) error {
	reader, budget, wanted, lanes := f.reader, f.budgetFor(from), f.limit, fillerLanes
	f.sparing, f.lacked = nil, lacking
	if budget < fillerBytes {
		reader, wanted, f.sparing = reader.ForFirstBytes(budget), lacking, new(from)
		lanes = max(lanes, int(float64(lacking)*f.state.sample.Load().RowBytes/laneBytes(from)))
	}
	from.Window = min(from.Window, budget)
	if f.spec.Shuffle && len(from.Lanes) > lanes {
		few := from
		few.Lanes = make([][]unit.Unit, lanes)
		for i := range few.Lanes {
			few.Lanes[i] = from.Lanes[i*len(from.Lanes)/lanes]
		}
		if err := f.readFirst(ctx, reader, few, budget, wanted); err != nil || !f.isEmpty() {
			return err
		}
	}
	return f.readFirst(ctx, reader, from, budget, wanted)
}

// readFirst stops once it has both the bytes and the rows.
func (f *filler) readFirst(ctx context.Context, reader *scan.Reader, from plan.Split, budget, wanted int) error {
	f.rows = nil
	chunks := splitread.Open(ctx, reader, splitread.Only(from), 0)
	defer chunks.Close()
	for bytes := 0; ; {
		next, err := chunks.Next()
		if next.Lease == nil {
			return err
		}
		for _, row := range next.Rows {
			if bytes >= budget && len(f.rows) >= wanted {
				return nil
			}
			bytes += row.Size() + plan.RowOverhead
			row.Block().Undelivered = math.MaxInt
			f.rows = append(f.rows, row)
		}
	}
}

// budgetFor returns how many bytes of a split to read, unless a step lacks more.
func (f *filler) budgetFor(from plan.Split) int {
	if sample := f.state.sample.Load(); sample == nil || sample.Table != (unit.TableCost{}) {
		return fillerBytes
	}
	var largest int64
	for _, each := range slices.Concat(from.Lanes...) {
		if each.Range != (unit.Range{}) || each.Portion != (unit.Portion{}) {
			largest = max(largest, each.Size)
		}
	}
	if members := int64(f.session.membership.Members); largest > 0 && members > 1 {
		return int(min(max(largest/members/fillerPart, leastFillerBytes), fillerBytes))
	}
	return fillerBytes
}

// laneBytes is the mean size of a split's lanes.
func laneBytes(of plan.Split) (bytes float64) {
	for _, each := range slices.Concat(of.Lanes...) {
		bytes += each.Bytes()
	}
	return max(bytes/float64(len(of.Lanes)), 1)
}
