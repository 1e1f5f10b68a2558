package convert

import (
	"context"
	"errors"
	"io"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
)

var errChanged = errors.New(
	"the source has changed since its rows were counted; convert it once nothing is writing to it")

// A decoder makes batches of certain features, in buffers that it creates when it first needs them.
type decoder struct {
	features   []batch.Feature
	rows       int
	records    *scan.HeapDecoder
	references []scan.Row
	builder    *batch.Builder
	memory     batch.Heap
}

func (d *decoder) build(rows int, fill func(*batch.Builder) error) ([]byte, error) {
	if d.builder == nil {
		layout, err := batch.NewLayout(d.features, d.rows, false)
		if err != nil {
			return nil, err
		}
		d.builder = layout.NewBuilder()
	}
	if err := d.builder.Start(&d.memory); err != nil {
		return nil, err
	}
	if err := fill(d.builder); err != nil {
		return nil, err
	}
	if err := d.builder.Finish(rows, 0); err != nil {
		return nil, err
	}
	return d.memory.Reserve(0)
}

// A scratch has the buffers in which one slice of rows from each input becomes some bytes of each output.
type scratch struct {
	inputs, outputs []decoder
	rows            int
	encoded         [][]byte
}

func (s *scratch) prepare(work *plan) {
	rows := work.sliceRows()
	for _, features := range work.features {
		s.inputs = append(s.inputs, decoder{features: features, rows: rows})
	}
	for _, each := range work.outputs {
		s.outputs = append(s.outputs, decoder{features: each.features, rows: rows})
		s.encoded = append(s.encoded, nil)
	}
}

func (s *scratch) convert(work *plan, taken []rowSlice, rows int) (err error) {
	s.rows = rows
	if s.inputs == nil {
		s.prepare(work)
	}
	var values []batch.Values
	var decoded []byte
	for i, each := range taken {
		decoded, err = each.decode(&s.inputs[i])
		if err != nil {
			return err
		}
		values = append(values, batch.ValuesOf(work.features[i], decoded)...)
	}
	eachRow := func(do func(row int) error) error {
		for row := range rows {
			err := do(row)
			if _, isLabel := errors.AsType[labelError](err); isLabel {
				return labelError{taken[len(taken)-1].errorAt(row, err)}
			} else if err != nil {
				return taken[0].errorAt(row, err)
			}
		}
		return nil
	}
	for i, to := range work.outputs {
		finished := decoded
		if to.check != nil {
			err = eachRow(func(row int) error { return to.check(values, row) })
		}
		if to.fill != nil && err == nil {
			finished, err = s.outputs[i].build(rows, func(into *batch.Builder) error {
				return eachRow(func(row int) error { return to.fill(into, values, row) })
			})
		}
		if err == nil {
			s.encoded[i], err = to.encode(s.encoded[i][:0], finished, 0, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rowsInPart gives the first parts one row more than the rest, where they cannot be equal.
func rowsInPart(rows, shards, part int) int { return (rows + shards - 1 - part) / shards }

// convertSet starts to convert a set in slices of rows, none of which reaches over the end of a part.
func convertSet(ctx context.Context, work *plan, from set, shards int) *pipeline[scratch] {
	return startPipeline(ctx, func(ctx context.Context, submit submitter[scratch]) error {
		streams := make([]stream, len(from.inputs))
		for i, open := range from.inputs {
			opened, err := open(ctx)
			if err != nil {
				return err
			}
			defer opened.close()
			streams[i] = opened
		}
		limit := work.sliceRows()
		for part := range shards {
			for left := rowsInPart(from.rows, shards, part); left > 0; {
				taken, rows, err := takeSlices(ctx, streams, min(left, limit))
				if err == nil {
					err = submit(func(at *scratch) error { return at.convert(work, taken, rows) })
				}
				left -= rows
				if err != nil {
					return err
				}
			}
		}
		for _, each := range streams {
			if extra, err := each.ready(ctx); err != nil {
				return err
			} else if extra > 0 {
				return errChanged
			}
		}
		return nil
	})
}

// takeSlices takes the same number of rows from each stream, up to limit.
func takeSlices(ctx context.Context, streams []stream, limit int) (taken []rowSlice, rows int, _ error) {
	rows = limit
	for _, each := range streams {
		ready, err := each.ready(ctx)
		if err != nil {
			return nil, 0, err
		}
		rows = min(rows, ready)
		if rows == 0 {
			return nil, 0, errChanged
		}
	}
	for _, each := range streams {
		next, err := each.take(rows)
		if err != nil {
			return nil, 0, err
		}
		taken = append(taken, next)
	}
	return taken, rows, nil
}

func (c *conversion) write(ctx context.Context, work *plan, target *destination) (summary Summary, _ error) {
	c.progress.start("writing", work.rows())
	target.files, target.bytes = 0, 0
	for _, each := range work.sets {
		if err := c.writeSet(ctx, work, each, target); err != nil {
			return summary, err
		}
		summary.Sets = append(summary.Sets, SetSummary{each.name, each.rows})
	}
	summary.Files, summary.Bytes = target.files, target.bytes
	return summary, nil
}

func (c *conversion) writeSet(ctx context.Context, work *plan, from set, target *destination) error {
	shards := c.shardsOf(work, from)
	converted := convertSet(ctx, work, from, shards)
	defer converted.close()
	for part := range shards {
		// Each output's file is open only within a call, so the calls nest.
		var openRest func(files []io.Writer) error
		openRest = func(files []io.Writer) error {
			if len(files) == len(work.outputs) {
				return c.copyRows(files, converted, rowsInPart(from.rows, shards, part))
			}
			to := work.outputs[len(files)]
			return target.write(ctx, to.path(from, part)+c.suffix(), func(stored io.Writer) error {
				file, err := to.open(from, stored)
				if err != nil {
					return err
				}
				err = openRest(append(files, file))
				if closing := file.Close(); err == nil {
					err = closing
				}
				return err
			})
		}
		if err := openRest(nil); err != nil {
			return err
		}
	}
	_, err := converted.next()
	return err
}

// suffix ends the name of each part. Parquet is compressed within.
func (c *conversion) suffix() string {
	if c.Format == Parquet {
		return ".parquet"
	}
	return c.Compression.Suffix
}

func (c *conversion) copyRows(files []io.Writer, converted *pipeline[scratch], rows int) error {
	for rows > 0 {
		done, err := converted.next()
		if err != nil {
			return sourceError{err}
		}
		for i, file := range files {
			if _, err := file.Write(done.encoded[i]); err != nil {
				return err
			}
		}
		rows -= done.rows
		c.progress.add(done.rows)
	}
	return nil
}

// A sourceError is no fault of the file that is being written, and is reported without its name.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }
