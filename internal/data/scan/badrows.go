package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
)

// loggedBadRows is how many of a feed's bad rows the user is told of.
const loggedBadRows = 10

// BadRows are the rows that a block has lost.
type BadRows struct {
	Count  int
	Causes []BadRow
}

// A BadRow is one fault, which has cost a block one row or several.
type BadRow struct {
	Err error
	// Rows is how many rows were lost.
	Rows int
	// After is how many of the block's good rows come before them.
	After int
}

func (b *BadRows) add(rows, after int, cause error) {
	b.Count += rows
	b.Causes = append(b.Causes, BadRow{Err: cause, Rows: rows, After: after})
}

// maxRunBytes keeps a run of rows that are decoded only to check them in the nearest caches.
const maxRunBytes = 128 << 10

// A BadRowFilter takes the bad rows out of blocks, so that batches can be formed of good rows alone. It has to
// check or decode each row for that, which is why it is used only with max_bad_rows.
type BadRowFilter struct {
	decoder *Decoder
	memory  batch.Heap
	// run has room for as many rows as are decoded together.
	run []Row
}

// NewBadRowFilter returns a filter of the rows that cannot be decoded into the config's features.
func NewBadRowFilter(config Config) (*BadRowFilter, error) {
	rows := batch.RunRows
	layout, err := batch.NewLayout(config.Features, rows, false)
	if err != nil || layout.FixedBytes() > maxRunBytes {
		rows = 1
		layout, err = batch.NewLayout(config.Features, rows, false)
	}
	if err != nil {
		return nil, err
	}
	config.Shuffle = false // the rows lie side by side, and need no prefetching
	return &BadRowFilter{decoder: NewDecoder(config, layout), run: make([]Row, 0, rows)}, nil
}

// NewMalformedRowFilter returns a filter for one file of records, which takes out only those that no features could
// read.
func NewMalformedRowFilter(from format.Records) (*BadRowFilter, error) {
	plainest, whole := from.Plainest()
	features := []batch.Feature{whole}
	filter, err := NewBadRowFilter(Config{Features: features})
	if err != nil {
		return nil, err
	}
	decoder, err := plainest.NewDecoder(features)
	filter.decoder.byLayout[decoderKey{layout: from}] = rowDecoder{own: decoder}
	return filter, err
}

// filterBadRows lends a filter for one block, since a shuffled feed has far more cursors than threads.
func (r *Reader) filterBadRows(rows *Block) (err error) {
	filter, isReused := r.filters.Get().(*BadRowFilter)
	if !isReused {
		filter, err = NewBadRowFilter(r.Config)
		if err != nil {
			return err
		}
	}
	defer r.filters.Put(filter)
	return filter.Filter(rows)
}

// Filter moves a block's bad rows from its Spans to its Bad.
func (f *BadRowFilter) Filter(rows *Block) (err error) {
	if len(rows.Spans) == 0 {
		return nil
	}
	defer f.decoder.forgetFiles()
	decoder, err := f.decoder.decoderOf(rows.File)
	if err != nil {
		return &DataError{rows.File.Path, err}
	}
	checksOwnOnly := decoder.folders == nil && !f.decoder.builder.MayFailToTransform()
	if rows.chunk != nil && !rows.chunk.MayFail() && checksOwnOnly {
		return nil
	}
	checker, canCheck := decoder.own.(batch.Checker)
	// Damage that the framer has skipped lies after the block's records, so it is added last.
	damage, rest := rows.Bad, rows.Spans
	rows.Bad, rows.Spans = BadRows{}, rest[:0]
	for len(rest) > 0 && err == nil {
		count := 0
		if canCheck && checksOwnOnly {
			count = checker.CountValid(rows.data, rest)
		}
		if count > 0 {
			rows.Spans = append(rows.Spans, rest[:count]...)
		} else {
			count = min(len(rest), cap(f.run))
			err = f.keepGood(rows, rest[:count])
		}
		rest = rest[count:]
	}
	for _, cause := range damage.Causes {
		rows.Bad.add(cause.Rows, len(rows.Spans), cause.Err)
	}
	return err
}

// keepGood appends each of some spans to a block's Spans or to its Bad.
func (f *BadRowFilter) keepGood(rows *Block, spans []batch.Span) error {
	if len(spans) > 1 && bytesOf(spans) <= maxRunBytes && f.areGood(rows, spans) {
		rows.Spans = append(rows.Spans, spans...)
		return nil
	}
	decoder, _ := f.decoder.decoderOf(rows.File) // Filter has seen any error
	records, hasRecords := rows.File.Layout.(format.Records)
	for _, span := range spans {
		if err := f.decoder.builder.Start(&f.memory); err != nil {
			return err
		}
		cause := decoder.decode(rows.Row(span), f.decoder.builder, 0)
		if cause == nil {
			cause = f.decoder.builder.CheckTransforms(1)
		}
		if cause == nil || errors.Is(cause, batch.ErrTooLarge) { // that is not the row's fault
			rows.Spans = append(rows.Spans, span)
			continue
		}
		lost := 1
		if hasRecords {
			lost = records.RowsIn(rows.Record(span))
		}
		if lost > 1 {
			cause = fmt.Errorf("%w (a quote joins %d lines here, and each counts as a row)", cause, lost)
		}
		rows.Bad.add(lost, len(rows.Spans), rows.File.ErrorAt(span.Position, cause))
	}
	return nil
}

func (f *BadRowFilter) areGood(rows *Block, spans []batch.Span) bool {
	run := f.run[:len(spans)]
	defer clear(run) // or it would keep the block alive
	for i, span := range spans {
		run[i] = rows.Row(span)
	}
	_, err := f.decoder.decodeRows(run, &f.memory)
	return err == nil && f.decoder.builder.CheckTransforms(len(run)) == nil
}

// A Budget is charged with the bad rows of each block, in the order in which the blocks are taken. It returns an
// error once there are more than max_bad_rows.
type Budget func(context.Context, BadRows) error

// ChargeBudget warns of a block's bad rows, or fails if they bring the epoch's total past max_bad_rows. The total
// includes them.
func (r *Reader) ChargeBudget(bad BadRows, total int) error {
	charged := total - bad.Count
	for _, cause := range bad.Causes {
		charged += cause.Rows
		if charged > r.Config.MaxBadRows {
			return fmt.Errorf("%w; there are more bad rows than max_bad_rows=%d", cause.Err, r.Config.MaxBadRows)
		}
		r.Notices.Warn("bad rows", loggedBadRows, "skipped a bad row: "+cause.Err.Error())
	}
	return nil
}

// NewLocalBudget returns the budget of one pass over the files that no other task shares.
func (r *Reader) NewLocalBudget() Budget {
	total := 0
	return func(_ context.Context, bad BadRows) error {
		total += bad.Count
		return r.ChargeBudget(bad, total)
	}
}

// EarliestError is for a batch that a data error has cut short. If one of the rows that were read before is bad
// too, it returns that row's error, since the user expects to hear of the first. Otherwise it returns later.
func (r *Reader) EarliestError(rows []Row, later error) error {
	if !IsDataError(later) {
		return later
	}
	single, err := NewHeapDecoder(r.Config, 1)
	for i := 0; i < len(rows) && err == nil; i++ {
		_, err = single.Decode(rows[i : i+1])
	}
	return cmp.Or(err, later)
}
