package scan

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// openPortion enters a file shortly before a portion's first record.
func (c *Cursor) openPortion(ctx context.Context) error {
	portion := c.unit.Portion
	file, err := c.reader.seekableOf(ctx, c.unit)
	if err != nil {
		return err
	}
	if file == nil || file.IsTable() {
		if portion.Part > 0 {
			return nil
		}
		c.unit.Stripe = unit.OneIn(portion.Count, portion.Index)
		return c.openWhole(ctx)
	}
	entry, err := c.reader.entryOf(ctx, file, c.unit)
	if err != nil {
		return err
	}
	c.from, c.to = portion.Bounds(entry.Rows)
	if c.from == c.to {
		return nil
	}
	start := entry.Start
	if c.from == 0 { // there may be damage before the first record
		start = file.bodyBoundary()
	}
	c.file, c.measure, c.offset, c.end = file, inRows, start.Rows, entry.End
	return c.enterAt(ctx, start)
}
