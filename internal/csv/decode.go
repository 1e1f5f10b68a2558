package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
)

type decoder struct {
	dialect
	columns int
	header  []string
	steps   []step
}

// Decode lets the scanners take each run of cells. A cell that they leave, because it is unusual
// or wrong, goes to decodeCell, which is the specification.
func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	at, column, stepStart := 0, 0, 0
	for i := range d.steps {
		step := &d.steps[i]
		if step.column < column {
			at = stepStart
		} else if step.column > column {
			if at = d.skip(record, at, step.column-column); at < 0 {
				return d.shapeError(record)
			}
		}
		stepStart, column = at, step.column+step.count
		out := &into.Columns[step.feature]
		first := row*step.width + step.element
		for index, end := first, first+step.count; index < end; index++ {
			if at > len(record) {
				return d.shapeError(record)
			}
			var scanned int
			switch step.dtype {
			case batch.Int32:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, batch.Elements[int32](out)[index:end])
			case batch.Int64:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, batch.Elements[int64](out)[index:end])
			case batch.Uint8, batch.Bool:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, out.Data[index:end])
			case batch.Float32:
				at, scanned = scanFloats(record, at, d.delimiter, batch.Elements[float32](out)[index:end])
			case batch.Float64:
				at, scanned = scanFloats(record, at, d.delimiter, batch.Elements[float64](out)[index:end])
			}
			if index += scanned; index == end {
				break
			}
			if at > len(record) {
				return d.shapeError(record)
			}
			cell, next, err := d.cut(record, at)
			if err == nil {
				err = decodeCell(cell, into, out, index)
			}
			if err != nil {
				return fmt.Errorf("feature %q, %s: %w", out.Name, d.columnName(step.column+index-first), err)
			}
			at = next
		}
	}
	// A row with a cell too many or too few may have shifted the cells that were read.
	if d.skip(record, at, d.columns-column) != len(record)+1 {
		return d.shapeError(record)
	}
	return nil
}

// skip passes over cells. It returns -1 if the row has too few.
func (d *decoder) skip(record []byte, at, cells int) int {
	for range cells {
		if at > len(record) {
			return -1
		}
		var err error
		if _, at, err = d.cut(record, at); err != nil {
			return -1
		}
	}
	return at
}

func decodeCell(cell []byte, into *batch.Builder, out *batch.Column, index int) error {
	quoted := isQuoted(cell)
	if quoted {
		cell = cell[1 : len(cell)-1]
	}
	if out.DType == batch.String {
		if len(cell) == 0 && len(out.Default) > 0 {
			into.SetDefault(out, index)
			return nil
		}
		if quoted && bytes.IndexByte(cell, '"') >= 0 {
			start := len(into.Scratch)
			into.Scratch = appendUnescaped(into.Scratch, cell)
			cell = into.Scratch[start:]
		}
		into.SetString(out, index, cell)
		return nil
	}
	cell = trimSpace(cell)
	if isNull(cell) {
		if len(out.Default) == 0 {
			return errors.New("the value is missing; give the feature a default")
		}
		into.SetDefault(out, index)
		return nil
	}
	if err := setNumber(cell, out, index); err != nil {
		return fmt.Errorf("%.40q %w", cell, err)
	}
	return nil
}

func setNumber(cell []byte, out *batch.Column, index int) error {
	if out.DType.IsFloat() {
		bits := 64
		if out.DType == batch.Float32 {
			bits = 32
		}
		value, err := parseFloat(cell, bits)
		out.SetFloat(index, value)
		return err
	}
	if out.DType == batch.Bool {
		if value, isBool := parseBool(cell); isBool {
			out.SetInt(index, value)
			return nil
		}
	}
	value, err := parseInt(cell)
	if least, greatest := out.DType.Range(); errors.Is(err, errRange) || value < least || value > greatest {
		return fmt.Errorf("does not fit in %s", out.DType)
	}
	out.SetInt(index, value)
	return err
}

func (d *decoder) columnName(column int) string {
	if column < len(d.header) {
		return fmt.Sprintf("column %d (%.40q)", column, d.header[column])
	}
	return fmt.Sprintf("column %d", column)
}

func (d *decoder) shapeError(record []byte) error {
	cells, err := d.cells(record)
	if err != nil {
		return err
	}
	return fmt.Errorf("the row has %d cells, but the file's first row has %d", len(cells), d.columns)
}
