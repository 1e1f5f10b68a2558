package csv

import (
	"bytes"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// decodeSmall decodes a row of nothing but small integers, such as pixels, without finding its cells first. After a row
// of another kind it is not tried for a while.
func (d *decoder) decodeSmall(record []byte, into *batch.Builder, row int) bool {
	if d.smallPause > 0 {
		d.smallPause--
		return false
	}
	if kernel.SmallIntegers(record, d.index.marks, d.small) != d.Columns || d.IsInferred && kernel.MayHoldCode(record) {
		const pause = 15
		d.smallPause = pause
		return false
	}
	for _, group := range d.groups {
		for i := range group.steps {
			step := &group.steps[i]
			if !into.Columns[step.Feature].SetSmall(row*step.width+step.Element, d.small[step.Column:][:step.count]) {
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
			into.Columns[step.Feature].Route(&group.routes[i], step.Element+cell.offset)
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
		value, ok := kernel.Integer(record[d.index.Before[step.Column+offset]+1 : d.index.Ends[step.Column+offset]])
		if least, greatest := group.dtype.Range(); ok && least <= value && value <= greatest {
			into.Columns[step.Feature].SetInt(row*step.width+step.Element+offset, value)
		} else if err := d.decodeAt(step, offset, record, into, row); err != nil {
			return err
		}
	}
	return nil
}

// readFloats reads a group's cells into scratch, which is indexed by column.
func readFloats[T float32 | float64](d *decoder, group *group, scratch []T, record []byte) (hasDeclined bool) {
	for _, run := range group.runs {
		cells := kernel.Cells{Before: d.index.Before[run.first:], Ends: d.index.Ends[run.first:]}
		hasDeclined = kernel.Floats(record, cells, d.point, scratch[run.first:run.end]) || hasDeclined
	}
	return hasDeclined
}

// storeFloats copies them to the batch, and decodes those that have been declined.
func storeFloats[T float32 | float64](
	d *decoder, group *group, scratch []T, hasDeclined bool, record []byte, into *batch.Builder, row int,
) error {
	for i := 0; d.IsInferred && i < len(group.runs); i++ {
		hasDeclined = declineWide(scratch[group.runs[i].first:group.runs[i].end]) || hasDeclined
	}
	for i := range group.steps {
		step := &group.steps[i]
		column, first := &into.Columns[step.Feature], row*step.width+step.Element
		out, values := batch.Elements[T](column)[first:], scratch[step.Column:][:step.count]
		if len(values) == 1 {
			out[0] = values[0]
		} else {
			copy(out, values)
		}
		for offset := 0; hasDeclined && offset < len(values); offset++ {
			if !math.IsNaN(float64(values[offset])) {
				continue
			}
			if at := step.Column + offset; d.index.Before[at]+1 == d.index.Ends[at] && len(column.Default) == 1 {
				out[offset] = batch.DefaultOf[T](column)
			} else if err := d.decodeAt(step, offset, record, into, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) decodeStrings(group *group, record []byte, into *batch.Builder, row int) error {
	// If the whole row is valid text, then no cell needs a check of its own.
	d.isTextValid = d.isTextValid || d.Charset.Check(record) == nil
	if !d.index.isVerbatim || !d.isTextValid {
		return d.decodeEach(group.steps, record, into, row)
	}
	for at := 0; at < len(group.routes); at++ {
		at += kernel.Strings(record, d.index.Cells, group.routes[at:], row)
		if at == len(group.routes) {
			break
		}
		cell := group.cells[at]
		if err := d.decodeAt(&group.steps[cell.step], cell.offset, record, into, row); err != nil {
			return err
		}
	}
	if d.Family == HiveFamily && bytes.IndexByte(record, HiveNull[0]) >= 0 {
		return d.decodeAgain(group, record, into, row, isHiveNull)
	}
	return nil
}

func isHiveNull(cell []byte) bool { return string(cell) == HiveNull }

// decodeAgain passes the cells that picks chooses to the general code, since a kernel may have been wrong to take them.
func (d *decoder) decodeAgain(
	group *group, record []byte, into *batch.Builder, row int, picks func(cell []byte) bool,
) error {
	for i := range group.steps {
		step := &group.steps[i]
		for offset := range step.count {
			if picks(record[d.index.Before[step.Column+offset]+1 : d.index.Ends[step.Column+offset]]) {
				if err := d.decodeAt(step, offset, record, into, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
