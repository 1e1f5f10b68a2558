package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

const (
	// A chunk and the vectors that it is made from fit in a core's own cache, unless there are very many columns.
	usualChunkBytes, leastColumnBytes = 128 << 10, 1 << 10
	// With dozens of columns a chunk is longer, since each column's dictionary has left the cache by its next turn.
	dozensChunkBytes, usualColumnBytes = 256 << 10, 6 << 10
	// The first chunk is short where rows differ in size, since nothing tells how large they are.
	firstChunkRows, maxChunkRows = 16, 8192
	// A chunk that takes so many times the usual memory is read again with fewer rows, since its rows have grown.
	overrun, shortening = 64, 16
	// localAheadBytes is the most that is read at once from a local disk, to save a read for each small column.
	localAheadBytes = 1 << 20
)

// chunks implements [format.Chunks].
type chunks struct {
	ctx   context.Context
	table *table
	file  fetch.KeptFile
	*plan
	format.Selection
	builder  builder
	budget   column.Budget
	held     column.Held
	prefetch prefetch

	// group is nil between row groups. Its rows from next on and before end are still to be read, counted within it.
	group     *rowGroup
	next, end int64
	// rows is how many are read for the next chunk.
	rows int
	// shortUntil is the row of the file before which chunks do not grow, since a longer one has taken too much memory.
	shortUntil int64
	// answers has what Keeps has said of the rows from next on, and used counts those that the latest chunk has taken.
	answers []bool
	used    int
	// kept says which of the latest rows are, and matches is for the filter to work in.
	kept, matches []bool
}

func (t *table) Read(ctx context.Context, features []batch.Feature, rows format.Selection) (format.Chunks, error) {
	planned, err := t.newPlan(features)
	if err != nil {
		return nil, err
	}
	c := &chunks{ctx: ctx, table: t, file: fetch.KeptFile{Stored: t.stored}, plan: planned, Selection: rows}
	c.builder = builder{plan: planned, budget: &c.budget, isShuffled: rows.IsShuffled}
	c.prefetch = newPrefetch(t.stored)
	c.rows = c.rowsOfSize(c.layout.size())
	if slices.ContainsFunc(c.inputs, func(each *input) bool { return len(each.Lists) > 0 || each.HasStrings() }) {
		c.rows = min(c.rows, firstChunkRows)
	}
	return c, nil
}

func (p *plan) chunkBytes() int {
	columns := len(p.inputs)
	return max(usualChunkBytes, min(usualColumnBytes*columns, dozensChunkBytes), leastColumnBytes*columns)
}

func (p *plan) rowsOfSize(rowBytes int) int {
	return min(max(p.chunkBytes()/max(rowBytes, 1), 1), maxChunkRows)
}

func (c *chunks) Next(spans []batch.Span) (format.Chunk, []batch.Span, error) {
	for c.ctx.Err() == nil {
		if c.next == c.end {
			if err := c.closeGroup(); err != nil || !c.nextGroup() {
				return nil, spans, err
			}
		}
		rows := int(min(int64(c.rows), c.end-c.next))
		built, longer, err := c.readChunk(rows, spans)
		if errors.Is(err, column.ErrTooLarge) && rows > 1 {
			c.closeReaders()
			c.rows, c.shortUntil = max(rows/shortening, 1), c.group.first+c.next+int64(rows)
			continue
		} else if err != nil {
			return nil, spans, err
		}
		c.next, c.answers = c.next+int64(rows), slices.Delete(c.answers, 0, c.used)
		c.prefetchPieces()
		if built != nil {
			return built, longer, nil
		}
	}
	return nil, spans, c.ctx.Err()
}

// readChunk reads the next rows, and returns no chunk if none of them is kept.
func (c *chunks) readChunk(rows int, spans []batch.Span) (*chunk, []batch.Span, error) {
	allowed := column.MaxBytes
	if rows > firstChunkRows {
		allowed = min(overrun*c.chunkBytes(), allowed)
	}
	c.budget, c.used = column.Budget(allowed), 0
	count, err := c.readRows(c.next, rows)
	var built *chunk
	if count > 0 && err == nil {
		spans = c.appendSpans(spans, c.group.first+c.next, rows, count)
		built, err = c.builder.build(c.group, spans[len(spans)-count:])
	}
	if err == nil {
		c.adapt(rows, allowed-int(c.budget))
	}
	return built, spans, err
}

// adapt sizes the next chunk by the memory that the last one has taken, which is about twice its own size.
func (c *chunks) adapt(rows, taken int) {
	if c.group.first+c.next >= c.shortUntil {
		c.rows *= 2
	}
	c.rows = min(c.rows, c.rowsOfSize(max(taken/2/rows, c.layout.size())))
}

// isSelected asks Keeps about the next row that the filter keeps, unless that row is being read again.
func (c *chunks) isSelected() bool {
	if c.used == len(c.answers) {
		c.answers = append(c.answers, c.Keeps())
	}
	c.used++
	return c.answers[c.used-1]
}

func (c *chunks) appendSpans(spans []batch.Span, first int64, rows, count int) []batch.Span {
	spans = slices.Grow(spans, count)[:len(spans)+count]
	added, size, index := spans[len(spans)-count:], uint32(max(c.readBytes, 1)), uint32(0)
	for row := range rows {
		if count == rows || c.kept[row] {
			added[index] = batch.Span{Start: index, End: index + size, Position: first + int64(row) + 1}
			index++
		}
	}
	return spans
}

// nextGroup goes to the next row group that may have selected rows.
func (c *chunks) nextGroup() (hasGroup bool) {
	groups := c.table.groups
	at, _ := slices.BinarySearchFunc(groups, c.From, func(group rowGroup, row int64) int {
		return 2*boolToInt(group.first+group.rows > row) - 1
	})
	for ; at < len(groups) && max(groups[at].first, c.From) < c.To; at++ {
		if group := &groups[at]; !group.isPruned {
			c.group, c.next, c.end = group, max(c.From-group.first, 0), min(c.To-group.first, group.rows)
			c.From = group.first + c.end
			return true
		}
	}
	return false
}

// readRows fills each input's vector with the rows that are kept, and counts them. The filter's columns come first, so
// that the others can pass over whole pages.
func (c *chunks) readRows(first int64, rows int) (count int, _ error) {
	if len(c.table.filter.alternatives) == 0 && c.Keeps == nil {
		return rows, c.readColumns(first, rows, false)
	}
	if err := c.readColumns(first, rows, true); err != nil {
		return 0, err
	}
	count, err := c.selectRows(rows)
	if count == 0 {
		return 0, err
	}
	if err := c.readColumns(first, rows, false); err != nil {
		return 0, err
	}
	for _, each := range c.inputs {
		if err := each.vector.Select(c.kept, &c.budget); err != nil {
			return 0, damaged(c.group, each.Name, err)
		}
	}
	return count, nil
}

func (c *chunks) selectRows(rows int) (count int, _ error) {
	c.kept, c.matches = slices.Grow(c.kept[:0], rows)[:rows], slices.Grow(c.matches[:0], rows)[:rows]
	if err := c.table.filter.apply(c.kept, c.matches, c.byColumn); err != nil {
		return 0, fmt.Errorf("row group %d: %w", c.group.number, err)
	}
	for row := range c.kept {
		c.kept[row] = c.kept[row] && (c.Keeps == nil || c.isSelected())
		count += boolToInt(c.kept[row])
	}
	return count, nil
}

func (c *chunks) readColumns(first int64, rows int, areFiltered bool) (err error) {
	if err := c.openColumns(first, areFiltered); err != nil {
		return err
	}
	for _, each := range c.inputs {
		switch {
		case each.isFiltered != areFiltered:
			continue
		case each.Column == absent:
			if each.vector == nil {
				each.vector = new(column.NewVector(absent, 0))
				each.vector.Values = pool.Get(0)
			}
			each.vector.SetNulls(rows)
			continue
		case each.row < first:
			err = each.reader.Skip(first - each.row)
		}
		if err == nil {
			each.vector, err = each.reader.Read(rows)
		}
		if err != nil {
			return damaged(c.group, each.Name, err)
		}
		each.row = first + int64(rows)
	}
	return nil
}

// openColumns takes the readers that the row group does not have yet to a row.
func (c *chunks) openColumns(row int64, areFiltered bool) error {
	var opened []*input
	var ranges []*fetch.Range
	for _, each := range c.inputs {
		if each.isFiltered != areFiltered || each.reader != nil || each.Column == absent {
			continue
		}
		described := &c.group.chunks[each.Index]
		if err := described.check(each.Column, c.group.rows); err != nil {
			return damaged(c.group, each.Name, err)
		}
		pages := fetch.NewRange(c.ctx, &c.file, described.Start, described.Limit)
		vector := column.NewVector(each.Column, each.firstText)
		each.reader = column.NewReader(described.Chunk, pages, vector, &c.budget, &c.held)
		if each.recoding.Apply != nil {
			each.reader.Recode(each.recoding)
		}
		each.row, opened, ranges = row, append(opened, each), append(ranges, pages)
	}
	if len(opened) == 0 {
		return nil
	}
	return c.enter(opened, ranges, row)
}

func (c *chunks) enter(opened []*input, ranges []*fetch.Range, row int64) (err error) {
	ahead, areFetched := c.table.aheadBytes(len(c.inputs), c.IsShuffled), false
	if row == 0 && c.end == c.group.rows {
		areFetched, err = fetch.IfSmall(ranges, ahead)
	}
	if err != nil {
		return damaged(c.group, opened[0].Name, err)
	}
	waits := c.table.stored.IsRemote() && !areFetched
	failures := make([]error, len(opened))
	var entries errgroup.Group
	entries.SetLimit(fetch.ParallelRequests)
	for i, each := range opened {
		enter := func() error {
			failures[i] = c.enterColumn(each, row)
			return nil
		}
		if waits {
			entries.Go(enter)
		} else {
			_ = enter()
		}
	}
	_ = entries.Wait() // each column keeps its own error, so that the first column's is reported
	if waits {
		fetch.ReadTogether(ranges, ahead)
	}
	return cmp.Or(failures...)
}

func (c *chunks) enterColumn(of *input, row int64) error {
	var places *column.Places
	if row > 0 {
		places = c.group.placesOf(of.Column)
	}
	if err := of.reader.Enter(row, c.end, c.group.rows, places); err != nil {
		return damaged(c.group, of.Name, err)
	}
	return nil
}

// aheadBytes is how much of a row group may be fetched before it is needed.
func (t *table) aheadBytes(columns int, isShuffled bool) int {
	const perColumn, most = 128 << 10, 8 << 20
	switch {
	case !t.stored.IsRemote():
		return localAheadBytes
	case isShuffled:
		return min(max(columns*perColumn, localAheadBytes), most)
	default:
		return most
	}
}

// closeGroup checks the columns that have been read to the row group's end.
func (c *chunks) closeGroup() (err error) {
	for _, each := range c.inputs {
		if each.reader != nil && each.row == c.group.rows && err == nil {
			if err = each.reader.CheckEnd(); err != nil {
				err = damaged(c.group, each.Name, err)
			}
		}
	}
	c.closeReaders()
	return err
}

func (c *chunks) closeReaders() {
	for _, each := range c.inputs {
		if each.reader != nil {
			each.reader.Close()
			each.reader = nil
		}
	}
}

func (c *chunks) Close() {
	c.closeReaders()
	c.prefetch.releaseBefore(c.table.rows)
	c.file.Close()
	c.builder.release()
}
