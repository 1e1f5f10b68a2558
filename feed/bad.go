package feed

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

// badRows are the rows that a block has lost.
type badRows struct {
	count  int
	causes []badCause
}

type badCause struct {
	error
	// count includes the block's earlier bad rows.
	count int
	// after is how many of its good rows come before.
	after int
}

func (b *badRows) add(rows, after int, cause error) {
	b.count += rows
	b.causes = append(b.causes, badCause{cause, b.count, after})
}

// all gives each cause with its own number of rows.
func (b *badRows) all(yield func(cause badCause, rows int) bool) {
	for i, before := 0, 0; i < len(b.causes) && yield(b.causes[i], b.causes[i].count-before); i++ {
		before = b.causes[i].count
	}
}

// listed describes the bad rows of a block that comes after so many good ones.
func (b *badRows) listed(path string, earlier int) (list []results.Skipped) {
	for cause, rows := range b.all {
		entry := results.Skipped{File: path, Rows: rows, After: earlier + cause.after, Cause: cause.Error()}
		if bad, isData := errors.AsType[*dataError](cause.error); isData {
			if at, hasPlace := errors.AsType[*rowError](bad.cause); hasPlace {
				entry.File, entry.Cause, entry.Byte = at.file.path, at.Error(), &at.position
				if at.file.countsLines {
					entry.Line, entry.Byte = &at.position, nil
				}
			}
		}
		list = append(list, entry)
	}
	return list
}

// A sieve takes the bad rows out of blocks, so that batches can be formed of good ones alone.
// It has to decode each row for that, which is why it is used only with max_bad_rows.
type sieve struct {
	thread *decodeThread
	memory batch.Heap
}

func newSieve(wanted *spec) (*sieve, error) {
	layout, err := batch.NewLayout(wanted.Features, 1, false)
	if err != nil {
		return nil, err
	}
	return &sieve{thread: newDecodeThread(wanted, layout)}, nil
}

func (s *sieve) sift(rows *block) (err error) {
	if len(rows.spans) == 0 {
		return nil
	}
	decoder, err := s.thread.decoderOf(rows.file)
	if err != nil {
		return &dataError{rows.file.path, err}
	}
	text, isText := textOf(rows.file.form)
	// Damage in the framing lies after the block's records.
	damage := rows.bad
	rows.bad = badRows{}
	good := 0
	rows.spans = slices.DeleteFunc(rows.spans, func(span batch.Span) bool {
		err = s.thread.builder.Start(&s.memory)
		if err != nil {
			return false
		}
		cause := decoder.decode(rows.file, rows.record(span), s.thread.builder, 0)
		if cause == nil || errors.Is(cause, batch.ErrTooLarge) { // that is not the row's fault
			good++
			return false
		}
		lost := 1
		if isText {
			lost = text.RowsIn(rows.record(span))
		}
		if lost > 1 {
			cause = fmt.Errorf("%w (a quote joins %d lines here, and each counts as a row)", cause, lost)
		}
		rows.bad.add(lost, good, rows.file.errorAt(span.Position, cause))
		return true
	})
	for cause, lost := range damage.all {
		rows.bad.add(lost, good, cause.error)
	}
	return err
}

// excuse logs bad rows, or fails if they bring the epoch's total past the budget.
func (r reader) excuse(bad badRows, total int) error {
	before := total - bad.count
	for _, cause := range bad.causes {
		if before+cause.count > r.spec.MaxBadRows {
			return fmt.Errorf("%w; there are more bad rows than max_bad_rows=%d", cause.error, r.spec.MaxBadRows)
		}
		r.notices.tell("bad rows", loggedBadRows, "skipped a bad row: "+cause.Error())
	}
	return nil
}

// excusingAlone is for a pass over the files that no other task shares.
func (r reader) excusingAlone() reader {
	total := 0
	r.onBad = func(_ context.Context, bad badRows) error {
		total += bad.count
		return r.excuse(bad, total)
	}
	return r
}
