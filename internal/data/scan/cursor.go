package scan

import (
	"context"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Cursor reads units, one after another. It keeps its file open, so the ranges or the pieces of a file cost one
// reading of it if they are taken in order. It is not safe for concurrent use.
type Cursor struct {
	reader *Reader

	unit unit.Unit
	// source is nil while no file is open, and rest has its records that have not been passed yet.
	source BlockSource
	rest   *Block
	// file and scanner are set while the source frames a seekable file, so that it reads no further than it must.
	file    *seekableFile
	scanner *scanner
	// The unit has the records that start at from or later, and before to. offset is the next record's, unless the
	// measure is bytes.
	measure          measure
	from, to, offset int64
	// end is that of the unit's entry, or 0.
	end int64
	// candidate is the first place after the range that looks like the start of a record, or 0 while that is unknown.
	candidate int64
	// hasBegun says that the unit has had a record, and isAtEnd that it has had its last.
	hasBegun, isAtEnd bool
	// records counts the records of a stripe's file.
	records int64
}

// A measure says how a unit's bounds are counted.
type measure int

const (
	// inSizes adds up the sizes of records, as a piece does. inRows counts them, as a portion does.
	inSizes measure = iota
	inRows
	// inBytes is for a range of a seekable file.
	inBytes
)

// NewCursor returns a cursor, which must be closed.
func (r *Reader) NewCursor() *Cursor { return &Cursor{reader: r} }

// Follows says that reading a unit after another saves opening its file again.
func Follows(next, before unit.Unit) bool {
	if next.Piece != nil && before.Piece != nil {
		return next.Piece.First == before.Piece.First && next.Piece.Index > before.Piece.Index
	}
	return next.Path == before.Path && next.Range.From > 0 && next.Range.From == before.Range.To
}

// Open starts to read a unit. Its file is read for as long as ctx lasts.
func (c *Cursor) Open(ctx context.Context, next unit.Unit) error {
	if !c.isAtEnd || !Follows(next, c.unit) || next.Piece != nil && c.file != nil && c.isFarFrom(*next.Piece) {
		c.Close()
	}
	c.unit = next
	c.hasBegun, c.isAtEnd = false, false
	switch {
	case next.Piece != nil:
		return c.openPiece(ctx, *next.Piece)
	case next.Range != unit.Range{}:
		return c.openRange(ctx)
	case next.Portion != unit.Portion{}:
		return c.openPortion(ctx)
	}
	return c.openWhole(ctx)
}

func (c *Cursor) openWhole(ctx context.Context) (err error) {
	c.from, c.to = 0, math.MaxInt64
	c.source, err = c.reader.OpenWhole(ctx, c.unit)
	if table, isTable := c.source.(*tableSource); isTable {
		c.leaveToTable(table)
	}
	return err
}

// Next returns a block that has rows or bad rows, or nil at the end of the unit.
func (c *Cursor) Next(ctx context.Context) (*Block, error) {
	for {
		next, err := c.nextSelected(ctx)
		if next == nil {
			return nil, err
		}
		if !c.unit.Stripe.IsWhole() && next.chunk == nil {
			c.keepStripe(next)
		}
		if c.reader.Config.MaxBadRows > 0 {
			if err := c.reader.filterBadRows(next); err != nil {
				return nil, err
			}
		}
		if len(next.Spans) > 0 || next.Bad.Count > 0 {
			next = next.compacted()
			next.Undelivered = len(next.Spans)
			return next, nil
		}
		next.Recycle()
	}
}

// isNextInStripe is called once for each of the file's records.
func (c *Cursor) isNextInStripe() bool {
	c.records++
	return c.unit.Stripe.Keeps(c.unit.Phase + c.records - 1)
}

func (c *Cursor) keepStripe(of *Block) {
	of.Spans = slices.DeleteFunc(of.Spans, func(batch.Span) bool { return !c.isNextInStripe() })
	if !c.unit.Stripe.Keeps(c.unit.Phase + c.records) { // damage belongs to the stripe of the record that follows it
		of.Bad = BadRows{}
	}
}

// nextSelected returns the next block, cut to the unit's bounds.
func (c *Cursor) nextSelected(ctx context.Context) (_ *Block, err error) {
	for c.source != nil && !c.isAtEnd {
		if c.rest == nil && c.isPastRange() {
			return nil, c.endRange(ctx, unit.Boundary{Offset: c.scanner.offset, Position: c.scanner.framer.Position()})
		}
		if c.rest == nil {
			c.limitReading()
			c.rest, err = c.source.Next()
		}
		if c.rest == nil {
			if err == nil {
				err = c.checkEnd(ctx, noRecord)
			}
			c.Close()
			return nil, err
		}
		c.noteCandidate(c.rest)
		c.advance(c.from)
		own, next := c.advance(c.to), c.rest
		c.hasBegun = c.hasBegun || len(own) > 0 || c.from == 0
		// Damage lies after a block's records. It belongs to the range of the record before it, but to the piece of the
		// record after it, as stored results have it.
		c.isAtEnd, c.rest = c.offset >= c.to, nil
		ownsDamage := c.offset >= c.from
		if c.measure == inBytes {
			c.isAtEnd, ownsDamage = len(next.Spans) > 0, c.hasBegun
		}
		switch {
		case c.isAtEnd:
			return c.endWithin(ctx, next, own)
		case ownsDamage:
			next.Spans = own
			return next, nil
		}
		next.Recycle()
	}
	return nil, nil
}

// endWithin returns the unit's last records, from a block that also has some of the next unit's.
func (c *Cursor) endWithin(ctx context.Context, last *Block, own []batch.Span) (*Block, error) {
	c.rest = last
	switch c.measure {
	case inBytes:
		next := unit.Boundary{Offset: c.file.startOf(last, last.Spans[0]), Position: last.Spans[0].Position}
		if err := c.endRange(ctx, next); err != nil {
			return nil, err
		}
	case inRows: // no portion follows another
		c.Close()
	}
	if c.source != nil {
		return last.CopyOf(own), nil
	}
	last.Spans, last.Bad = own, BadRows{}
	return last, nil
}

// advance takes the records that start before a bound out of rest.
func (c *Cursor) advance(bound int64) (passed []batch.Span) {
	block := c.rest
	spans, count := block.Spans, 0
	switch {
	case c.measure == inBytes:
		count, _ = slices.BinarySearchFunc(spans, bound, func(span batch.Span, bound int64) int {
			if c.file.startOf(block, span) < bound {
				return -1
			}
			return 1
		})
	case bound == math.MaxInt64 && c.offset >= c.from:
		count = len(spans)
	case c.measure == inRows:
		count = int(min(max(bound-c.offset, 0), int64(len(spans))))
		c.offset += int64(count)
	default:
		for ; count < len(spans) && c.offset < bound; count++ {
			c.offset += int64(spans[count].End-spans[count].Start) + 1
		}
	}
	block.Spans = spans[count:]
	return spans[:count]
}

// Close closes the open file, if there is one. The cursor can be opened again.
func (c *Cursor) Close() {
	if c.source != nil {
		c.source.Close()
	}
	*c = Cursor{reader: c.reader}
}
