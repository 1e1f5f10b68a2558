package csv

import (
	"math"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/kernel"
)

// These loops take the cells that are plainly written. Gaps and signs come at random, so they avoid
// branching on them.

// decodeSmall takes a row of nothing but small integers, such as pixels, without finding its cells.
func (d *decoder) decodeSmall(record []byte, into *batch.Builder, row int) bool {
	if d.smallPause > 0 {
		d.smallPause--
		return false
	}
	if kernel.SmallIntegers(record, d.index.marks, d.small) != d.columns {
		const pause = 15
		d.smallPause = pause
		return false
	}
	for _, group := range d.groups {
		for i := range group.steps {
			step := &group.steps[i]
			if !into.Columns[step.feature].SetSmall(row*step.width+step.element, d.small[step.column:][:step.count]) {
				return false
			}
		}
	}
	return true
}

func decodeIntegers[T uint8 | int32 | int64](d *decoder, steps []step, record []byte, into *batch.Builder, row int) error {
	before, ends := d.index.Before, d.index.Ends[:len(d.index.Before)]
	for i := range steps {
		step := &steps[i]
		out := batch.Elements[T](&into.Columns[step.feature])[row*step.width+step.element:]
		for offset := range step.count {
			start, end := before[step.column+offset]+1, ends[step.column+offset]
			word := kernel.Word(record, int(start))
			negative := (uint64(byte(word)^'-') - 1) >> 63
			size := end - start - uint32(negative)
			magnitude, ok := kernel.ShortInteger(kernel.Word(record, int(start)+int(negative)), size)
			isEmpty := (uint64(size) - 1) >> 63
			value := (int64(magnitude) ^ -int64(negative)) + int64(negative) | step.gap&-int64(isEmpty)
			if !ok || isEmpty&(negative|step.lacksGap) != 0 {
				value, ok = kernel.Integer(record[start:end])
			}
			if out[offset] = T(value); !ok || uint64(value-step.least) > step.span {
				if err := d.decodeAt(step, offset, record, into, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *decoder) decodeFloats(steps []step, record []byte, into *batch.Builder, row int) error {
	// No kernel gives NaN, so it marks the cells that were declined.
	hasDeclined := false
	for _, run := range d.floatRuns {
		for at := run.first; at < run.end; at++ {
			if at += kernel.Floats(record, kernel.Cells{Before: d.index.Before[at:], Ends: d.index.Ends[at:]}, d.point, d.floats[at:run.end]); at < run.end {
				d.floats[at], hasDeclined = float32(math.NaN()), true
			}
		}
	}
	for i := range steps {
		step := &steps[i]
		out, values := batch.Elements[float32](&into.Columns[step.feature])[row*step.width+step.element:], d.floats[step.column:][:step.count]
		if len(values) == 1 {
			out[0] = values[0]
		} else {
			copy(out, values)
		}
		for offset := 0; hasDeclined && offset < len(values); offset++ {
			if math.IsNaN(float64(values[offset])) {
				if err := d.decodeAt(step, offset, record, into, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *decoder) decodeDoubles(steps []step, record []byte, into *batch.Builder, row int) error {
	for i := range steps {
		step := &steps[i]
		out := batch.Elements[float64](&into.Columns[step.feature])[row*step.width+step.element:]
		for offset := range step.count {
			var ok bool
			if out[offset], ok = kernel.Double(record[d.index.Before[step.column+offset]+1:d.index.Ends[step.column+offset]], d.point); !ok {
				if err := d.decodeAt(step, offset, record, into, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *decoder) decodeStrings(steps []step, record []byte, into *batch.Builder, row int) error {
	if !d.index.isVerbatim || !d.isASCII && d.charset != rawCharset && (d.charset > utf8Charset || !utf8.Valid(record)) {
		return d.decodeEach(steps, record, into, row)
	}
	before, ends := d.index.Before, d.index.Ends[:len(d.index.Before)]
	for i := range steps {
		step := &steps[i]
		out, first := &into.Columns[step.feature], row*step.width+step.element
		for offset := range step.count {
			start := before[step.column+offset] + 1
			if size := ends[step.column+offset] - start; uint64(size)-step.lacksGap <= batch.MaxShortString-step.lacksGap {
				out.SetShortString(first+offset, kernel.Bytes[batch.ShortString](record, int(start)), int(size))
			} else if err := d.decodeAt(step, offset, record, into, row); err != nil {
				return err
			}
		}
	}
	return nil
}
