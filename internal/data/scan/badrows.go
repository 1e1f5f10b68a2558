package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// loggedBadRows is how many of a feed's bad rows the user is told of.
const loggedBadRows = 10

// BadRows are the rows that a block has lost.
type BadRows struct {
	Count  int
	causes []badCause
}

type badCause struct {
	error
	// count includes the block's earlier bad rows.
	count int
	// after is how many of its good rows come before.
	after int
}

func (b *BadRows) add(rows, after int, cause error) {
	b.Count += rows
	b.causes = append(b.causes, badCause{cause, b.Count, after})
}

// all gives each cause with its own number of rows.
func (b *BadRows) all(yield func(cause badCause, rows int) bool) {
	for i, before := 0, 0; i < len(b.causes) && yield(b.causes[i], b.causes[i].count-before); i++ {
		before = b.causes[i].count
	}
}

// listed describes the bad rows of a block that comes after so many good ones.
func (b *BadRows) listed(path string, earlier int) (list []results.Skipped) {
	for cause, rows := range b.all {
		entry := results.Skipped{File: path, Rows: rows, After: earlier + cause.after, Cause: cause.Error()}
		if bad, isData := errors.AsType[*DataError](cause.error); isData {
			if at, hasPlace := errors.AsType[*rowError](bad.Cause); hasPlace {
				entry.File, entry.Cause, entry.Byte = at.file.Path, at.Error(), &at.position
				if at.file.CountsLines {
					entry.Line, entry.Byte = &at.position, nil
				}
			}
		}
		list = append(list, entry)
	}
	return list
}

// A BadRowFilter takes the bad rows out of blocks, so that batches can be formed of good ones alone.
// It has to decode each row for that, which is why it is used only with max_bad_rows.
type BadRowFilter struct {
	thread *decodeThread
	memory batch.Heap
}

func newSieve(request *spec) (*BadRowFilter, error) {
	layout, err := batch.NewLayout(request.Features, 1, false)
	if err != nil {
		return nil, err
	}
	return &BadRowFilter{thread: newDecodeThread(request, layout)}, nil
}

func (s *BadRowFilter) Filter(rows *Block) (err error) {
	if len(rows.Spans) == 0 {
		return nil
	}
	decoder, err := s.thread.decoderOf(rows.File)
	if err != nil {
		return &DataError{rows.File.Path, err}
	}
	text, isText := textOf(rows.File.form)
	// Damage in the framing lies after the block's records.
	damage := rows.Bad
	rows.Bad = BadRows{}
	good := 0
	rows.Spans = slices.DeleteFunc(rows.Spans, func(span batch.Span) bool {
		err = s.thread.builder.Start(&s.memory)
		if err != nil {
			return false
		}
		cause := decoder.decode(rows.File, rows.Record(span), s.thread.builder, 0)
		if cause == nil || errors.Is(cause, batch.ErrTooLarge) { // that is not the row's fault
			good++
			return false
		}
		lost := 1
		if isText {
			lost = text.RowsIn(rows.Record(span))
		}
		if lost > 1 {
			cause = fmt.Errorf("%w (a quote joins %d lines here, and each counts as a row)", cause, lost)
		}
		rows.Bad.add(lost, good, rows.File.ErrorAt(span.Position, cause))
		return true
	})
	for cause, lost := range damage.all {
		rows.Bad.add(lost, good, cause.error)
	}
	return err
}

// ChargeBudget logs bad rows, or fails if they bring the epoch's total past the budget.
func (r Reader) ChargeBudget(bad BadRows, total int) error {
	before := total - bad.Count
	for _, cause := range bad.causes {
		if before+cause.count > r.spec.MaxBadRows {
			return fmt.Errorf("%w; there are more bad rows than max_bad_rows=%d", cause.error, r.spec.MaxBadRows)
		}
		r.Notices.Warn("bad rows", loggedBadRows, "skipped a bad row: "+cause.Error())
	}
	return nil
}

// excusingAlone is for a pass over the files that no other task shares.
func (r Reader) excusingAlone() Reader {
	total := 0
	r.onBad = func(_ context.Context, bad BadRows) error {
		total += bad.Count
		return r.ChargeBudget(bad, total)
	}
	return r
}
