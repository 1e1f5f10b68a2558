package csv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A decoder writes the rows of one Format into batches, a row at a time.
type decoder struct {
	Format
	header []string
	stepGroups
	index cellIndex
	// grammar is nil if rows cannot be checked without decoding them.
	grammar *kernel.Grammar
	// point is the decimal mark in a cell that is not quoted.
	point byte
	// isTextValid says that the current record's strings need no check of their encoding.
	isTextValid bool
	// small, floats and doubles are scratch rows, indexed by column, that the kernels write to.
	small   []uint16
	floats  []float32
	doubles []float64
	// smallPause counts down the rows until small integers are tried again.
	smallPause int
	// patterned is nil unless rows may be nothing but floats.
	patterned *patternReader
	// batch is the number of the batch at which the routes point.
	batch uint64
}

// Decode finds all cells first, so that no cell waits for the one before. The loop for each dtype takes the cells that
// are plainly written, and leaves the rest to decodeCell, which is the specification.
func (d *decoder) Decode(record []byte, into *batch.Builder, row int) (err error) {
	kernel.RequirePadding(record)
	var hasDeclined, hasFloats bool
	if d.patterned != nil {
		hasDeclined, hasFloats = d.patterned.read(record, &d.index, d.floats)
	}
	switch {
	case hasFloats:
	case d.small != nil && d.decodeSmall(record, into, row):
		return nil
	case !d.index.find(&d.Dialect, record):
		return d.shapeError(record)
	case d.patterned != nil:
		d.patterned.learn(record, &d.index, d.point)
	}
	d.isTextValid = d.index.isASCII
	into.RequireRow(row)
	if d.batch != into.Batch {
		d.route(into)
	}
	mayHoldCode := d.IsInferred && kernel.MayHoldCode(record)
	for i := range d.groups {
		group := &d.groups[i]
		switch group.dtype {
		case batch.Int32, batch.Int64, batch.Uint8, batch.Bool:
			err = d.decodeIntegers(group, record, into, row)
		case batch.Float32:
			if !hasFloats {
				hasDeclined = readFloats(d, group, d.floats, record)
			}
			err = storeFloats(d, group, d.floats, hasDeclined, record, into, row)
		case batch.Float64:
			err = storeFloats(d, group, d.doubles, readFloats(d, group, d.doubles, record), record, into, row)
		case batch.String:
			err = d.decodeStrings(group, record, into, row)
		default:
			err = d.decodeEach(group.steps, record, into, row)
		}
		if err == nil && group.needsRecheck != nil && (mayHoldCode || group.holdsBools) {
			err = d.decodeAgain(group, record, into, row, group.needsRecheck)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeEach(steps []step, record []byte, into *batch.Builder, row int) error {
	for i := range steps {
		for offset := range steps[i].count {
			if err := d.decodeAt(&steps[i], offset, record, into, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeAt decodes the cell at an offset in a step, however that cell is written.
func (d *decoder) decodeAt(from *step, offset int, record []byte, into *batch.Builder, row int) error {
	column, out := from.Column+offset, &into.Columns[from.Feature]
	start, end := d.index.Before[column]+1, d.index.Ends[column]
	if start > 0 && record[start-1] == d.Quote {
		start, end = start-1, end+1
	}
	var err error
	if out.Ragged {
		err = d.decodeList(record[start:end], into, out, row)
	} else {
		err = d.decodeCell(record[start:end], into, out, row*from.width+from.Element+offset)
	}
	if err != nil {
		return fmt.Errorf("feature %q, %s: %w", out.Name, DescribeColumn(d.header, column), err)
	}
	return nil
}

func (d *decoder) decodeCell(cell []byte, into *batch.Builder, out *batch.Column, index int) error {
	text := cell
	if d.Escape != NoByte || d.IsQuoted(cell) {
		text = d.Unquote(cell, &into.Scratch)
	}
	return d.decodeText(cell, text, into, out, index)
}

// decodeText takes a cell or an item as it is written, and its unquoted text.
func (d *decoder) decodeText(cell, text []byte, into *batch.Builder, out *batch.Column, index int) (err error) {
	if out.DType == batch.String {
		if d.isMissingString(cell, text) {
			if len(out.Default) > 0 {
				into.SetDefault(out, index)
				return nil
			}
			text = nil
		}
		if !d.isTextValid {
			if err := d.Charset.Check(text); err != nil {
				return fmt.Errorf("%.40q %w", cell, err)
			}
		}
		into.SetString(out, index, text)
		return nil
	}
	text = TrimSpace(text)
	kept := len(into.Scratch)
	err = d.decodeNumber(text, into, out, index)
	if d.IsInferred {
		err = d.checkInferred(text, out.Feature, err, &into.Scratch)
	}
	into.Scratch = into.Scratch[:kept]
	if err != nil && !errors.Is(err, errMissing) {
		shown := fmt.Sprintf("%.40s", text)
		if len(shown) < len(text) { // or it would pass for another number
			shown += "…"
		}
		return fmt.Errorf("%q %w", shown, cmp.Or(d.Charset.Check(text), err))
	}
	return err
}

var errMissing = errors.New("the value is missing; give the feature a default")

func (d *decoder) decodeNumber(text []byte, into *batch.Builder, out *batch.Column, index int) error {
	if d.IsNull(text) {
		if len(out.Default) == 0 {
			return errMissing
		}
		into.SetDefault(out, index)
		return nil
	}
	number, err := d.standardise(text, &into.Scratch)
	if err != nil {
		return err
	}
	return setNumber(number, out, index)
}

// isMissingString takes a cell as it is written, and its unquoted text. A null's spelling in quotes is a word, and not
// a missing value.
func (d *decoder) isMissingString(cell, text []byte) bool {
	switch {
	case d.HasNulls && d.isStatedNull(cell):
		return true
	case d.Family == SparkFamily:
		return len(cell) == 0
	case d.Family == HiveFamily && !d.HasNulls:
		return string(cell) == HiveNull
	default:
		return len(text) == 0
	}
}

func setNumber(cell []byte, out *batch.Column, index int) error {
	// A float takes bools so that NaN can mark the gaps among them.
	if value, isBool := parseBool(cell); isBool && (out.DType == batch.Bool || out.DType.IsFloat()) {
		out.SetInt(index, value)
		return nil
	}
	if out.DType.IsFloat() {
		bits := 64
		if out.DType == batch.Float32 {
			bits = 32
		}
		value, err := parseFloat(cell, bits)
		out.SetFloat(index, value)
		return err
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

// shapeError explains a row that has broken quotes or the wrong number of cells, and names the likeliest fix.
func (d *decoder) shapeError(record []byte) error {
	cells, _, err := d.SplitRow(record)
	err = cmp.Or(err, d.CheckSparkQuoting(record))
	if err != nil {
		return err
	}
	advice := ""
	switch {
	case bytes.HasPrefix(record, []byte("#")):
		advice = `; if it is a comment, give comment="#"`
	case d.Escape == NoByte && d.Family != SparkFamily && bytes.Contains(record, []byte(`\`)):
		advice = `; if backslashes escape, give escape="\\"`
		if d.Family == RFCFamily && bytes.Contains(record, []byte(`\"`)) {
			advice = `; give dialect="spark" if Spark wrote the file, ` +
				`or escape="\\" if backslashes escape outside quotes too`
		}
	case len(cells) == 2 && d.Columns == 1 && d.KindOf(string(record)) == NumberCell:
		advice = `; if the comma is a decimal mark, give decimal=","`
	case d.Family == HiveFamily && d.Quote == NoByte && bytes.Contains(record, []byte(`"`)):
		advice = `; Hive's text has no quoting, so give dialect="rfc4180" if cells are quoted`
	case len(cells) == d.Columns+1 && d.HasHeader:
		advice = "; quote the cells that hold the delimiter, give another delimiter=, " +
			"or if the header lacks a name, give skip_rows=1 and header=False"
	case len(cells) > d.Columns:
		advice = "; quote the cells that hold the delimiter, or give another delimiter="
	case !d.HasHeader:
		advice = "; if it is a title, give skip_rows="
	}
	if d.HasHeader {
		return fmt.Errorf("the row has %d cells, but the header has %d%s", len(cells), d.Columns, advice)
	}
	return fmt.Errorf("the row has %d cells, but the file's rows have %d%s", len(cells), d.Columns, advice)
}
