package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
)

type decoder struct {
	Form
	header []string
	steps  []step
	// point is the decimal mark in a cell that is not quoted.
	point byte
	// readsText says that strings must be checked, and isASCII that the current record's need not.
	readsText, isASCII bool
}

// Decode lets the scanners take each run of cells. A cell that they leave, because it is unusual
// or wrong, goes to decodeCell, which is the specification.
func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	d.isASCII = !d.readsText || isASCII(record)
	at, column, stepStart := 0, 0, 0
	for i := range d.steps {
		step := &d.steps[i]
		if step.column < column {
			at = stepStart
		} else if step.column > column {
			if at = d.pass(record, at, step.column-column); at < 0 {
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
			switch step.scanner {
			case batch.Int32:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, batch.Elements[int32](out)[index:end])
			case batch.Int64:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, batch.Elements[int64](out)[index:end])
			case batch.Uint8, batch.Bool:
				at, scanned = scanInts(record, at, d.delimiter, step.limit, out.Data[index:end])
			case batch.Float32:
				at, scanned = scanFloats(record, at, d.delimiter, d.point, batch.Elements[float32](out)[index:end])
			case batch.Float64:
				at, scanned = scanFloats(record, at, d.delimiter, d.point, batch.Elements[float64](out)[index:end])
			}
			if index += scanned; index == end {
				break
			}
			if at > len(record) {
				return d.shapeError(record)
			}
			cell, next, err := d.cut(record, at)
			if err == nil {
				err = d.decodeCell(cell, into, out, index)
			}
			if err != nil {
				if cells, _, _ := d.cells(record); cells != nil && len(cells) != d.columns {
					return d.shapeError(record)
				}
				return fmt.Errorf("feature %q, %s: %w", out.Name, columnName(d.header, step.column+index-first), err)
			}
			at = next
		}
	}
	// A row with a cell too many or too few may have shifted the cells that were read.
	if d.pass(record, at, d.columns-column) != len(record)+1 {
		return d.shapeError(record)
	}
	return nil
}

// pass passes over cells. It returns -1 if the row has too few.
func (d *decoder) pass(record []byte, at, cells int) int {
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

func (d *decoder) decodeCell(cell []byte, into *batch.Builder, out *batch.Column, index int) (err error) {
	text := cell
	if d.escape != none || d.isQuoted(cell) {
		text = d.unquote(cell, &into.Scratch)
	}
	if out.DType == batch.String {
		if d.hasNulls && d.isStatedNull(cell) { // in quotes it is a word
			text = nil
		}
		if len(text) == 0 && len(out.Default) > 0 {
			into.SetDefault(out, index)
			return nil
		}
		if !d.isASCII {
			if text, err = d.charset.toUTF8(text, &into.Scratch); err != nil {
				return fmt.Errorf("%.40q %w", cell, err)
			}
		}
		into.SetString(out, index, text)
		return nil
	}
	if text = trimSpace(text); d.isNull(text) {
		if len(out.Default) == 0 {
			return errors.New("the value is missing; give the feature a default")
		}
		into.SetDefault(out, index)
		return nil
	}
	kept := len(into.Scratch)
	number, err := d.standardise(text, &into.Scratch)
	if err == nil {
		err = setNumber(number, out, index)
	}
	if into.Scratch = into.Scratch[:kept]; err != nil {
		return fmt.Errorf("%.40q %w", text, err)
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
	if out.DType == batch.Bool && err != nil {
		return errors.New("is not true, false, 1 or 0")
	}
	if least, greatest := out.DType.Range(); errors.Is(err, errRange) || value < least || value > greatest {
		return fmt.Errorf("does not fit in %s", out.DType)
	}
	out.SetInt(index, value)
	return err
}

func columnName(header []string, column int) string {
	if column < len(header) {
		return fmt.Sprintf("column %d (%.40q)", column, header[column])
	}
	return fmt.Sprintf("column %d", column)
}

func (d *decoder) shapeError(record []byte) error {
	cells, _, err := d.cells(record)
	if err != nil {
		return err
	}
	advice := ""
	switch {
	case bytes.HasPrefix(record, []byte("#")):
		advice = `; if it is a comment, give comment="#"`
	case d.escape == none && bytes.Contains(record, []byte(`\`)):
		advice = `; if backslashes escape, give escape="\\"`
	case len(cells) == 2 && d.columns == 1 && d.kindOf(string(record)) == numberCell:
		advice = `; if the comma is a decimal mark, give decimal=","`
	case len(cells) > d.columns:
		advice = "; quote the cells that hold the delimiter, or give another delimiter="
	case !d.hasHeader:
		advice = "; if it is a title, give skip_rows="
	}
	if d.hasHeader {
		return fmt.Errorf("the row has %d cells, but the header has %d%s", len(cells), d.columns, advice)
	}
	return fmt.Errorf("the row has %d cells, but the file's rows have %d%s", len(cells), d.columns, advice)
}
