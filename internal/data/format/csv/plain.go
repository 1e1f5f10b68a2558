package csv

import (
	"bytes"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// decodeSmall takes a row of nothing but small integers, such as pixels, without finding its cells.
func (d *decoder) decodeSmall(record []byte, into *batch.Builder, row int) bool {
	if d.smallPause > 0 {
		d.smallPause--
		return false
	}
	if kernel.SmallIntegers(record, d.index.marks, d.small) != d.columns || d.isInferred && kernel.MayHoldCode(record) {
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

// route points the routes at a new batch.
func (d *decoder) route(into *batch.Builder) {
	d.batch = into.Batch
	for _, group := range d.groups {
		for i, cell := range group.cells {
			step := &group.steps[cell.step]
			into.Columns[step.feature].Route(&group.routes[i], step.element+cell.offset)
		}
	}
}

func (d *decoder) decodeIntegers(group *group, record []byte, into *batch.Builder, row int) error {
	for at := 0; at < len(group.routes); at++ {
		at += kernel.Integers(record, d.index.Cells, group.routes[at:], row)
		if at == len(group.routes) {
			break
		}
		step, offset := &group.steps[group.cells[at].step], group.cells[at].offset
		value, ok := kernel.Integer(record[d.index.Before[step.column+offset]+1 : d.index.Ends[step.column+offset]])
		if least, greatest := group.dtype.Range(); ok && least <= value && value <= greatest {
			into.Columns[step.feature].SetInt(row*step.width+step.element+offset, value)
		} else if err := d.decodeAt(step, offset, record, into, row); err != nil {
			return err
		}
	}
	return nil
}

// decodeFloats takes a scratch row, which is indexed by column.
func decodeFloats[T float32 | float64](
	d *decoder, group *group, scratch []T, record []byte, into *batch.Builder, row int,
) error {
	hasDeclined := false
	for _, run := range group.runs {
		cells := kernel.Cells{Before: d.index.Before[run.first:], Ends: d.index.Ends[run.first:]}
		hasDeclined = kernel.Floats(record, cells, d.point, scratch[run.first:run.end]) || hasDeclined
		hasDeclined = d.isInferred && declineWide(scratch[run.first:run.end]) || hasDeclined
	}
	for i := range group.steps {
		step := &group.steps[i]
		column, first := &into.Columns[step.feature], row*step.width+step.element
		out, values := batch.Elements[T](column)[first:], scratch[step.column:][:step.count]
		if len(values) == 1 {
			out[0] = values[0]
		} else {
			copy(out, values)
		}
		for offset := 0; hasDeclined && offset < len(values); offset++ {
			if !math.IsNaN(float64(values[offset])) {
				continue
			}
			if at := step.column + offset; d.index.Before[at]+1 == d.index.Ends[at] && len(column.Default) == 1 {
				out[offset] = batch.DefaultOf[T](column)
			} else if err := d.decodeAt(step, offset, record, into, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) decodeStrings(group *group, record []byte, into *batch.Builder, row int) error {
	// A row of valid text has no cell that needs a look of its own.
	d.isASCII = d.isASCII || d.charset.check(record) == nil
	if !d.index.isVerbatim || !d.isASCII {
		return d.decodeEach(group.steps, record, into, row)
	}
	for at := 0; at < len(group.routes); at++ {
		at += kernel.Strings(record, d.index.Cells, group.routes[at:], row)
		if at == len(group.routes) {
			break
		}
		if err := d.decodeAt(&group.steps[group.cells[at].step], group.cells[at].offset, record, into,
			row); err != nil {
			return err
		}
	}
	if d.family == hiveFamily && bytes.IndexByte(record, hiveNull[0]) >= 0 {
		return d.decodeAgain(group, record, into, row, isHiveNull)
	}
	return nil
}

func isHiveNull(cell []byte) bool { return string(cell) == hiveNull }

// decodeAgain gives the general code those cells that a kernel may have been wrong to take.
func (d *decoder) decodeAgain(
	group *group, record []byte, into *batch.Builder, row int, picks func(cell []byte) bool,
) error {
	for i := range group.steps {
		step := &group.steps[i]
		for offset := range step.count {
			if picks(record[d.index.Before[step.column+offset]+1 : d.index.Ends[step.column+offset]]) {
				if err := d.decodeAt(step, offset, record, into, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
