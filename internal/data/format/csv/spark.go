package csv

import (
	"bytes"
	"errors"
)

// Spark's writer quotes a cell that has a delimiter, a quote or a line end. Inside the quotes, and only
// there, it puts a backslash before each quote and each backslash. A null is an empty cell, and an
// empty string is "".

var errNotSparkQuoting = errors.New(`a quoted cell is not escaped as Spark does by default; ` +
	`give dialect="rfc4180" if quotes are doubled, as Spark's escape='"' has them, or escape= the writer's own`)

// breaksSparkQuoting spots a doubled quote or a lone escape between a cell's quotes. Spark's default
// never writes those, so they show that the file's other backslashes would be misread.
func (d *Dialect) breaksSparkQuoting(inside []byte) bool {
	if d.SparkEscape == 0 {
		return false
	}
	for at := 0; at < len(inside); at++ {
		switch inside[at] {
		case d.Quote:
			return true
		case d.SparkEscape:
			at++
			if at == len(inside) || inside[at] != d.Quote && inside[at] != d.SparkEscape {
				return true
			}
		}
	}
	return false
}

// CheckSparkQuoting refuses a row with a quoted cell that Spark would not have written so.
func (d *Dialect) CheckSparkQuoting(row []byte) error {
	if d.SparkEscape == 0 || bytes.IndexByte(row, d.Quote) < 0 {
		return nil
	}
	row = padded(row)
	for start := 0; start <= len(row); {
		cell, next, err := d.CutCell(row, start)
		if err != nil {
			return nil // a row that cannot be cut is reported as that
		}
		if d.IsQuoted(cell) && d.breaksSparkQuoting(cell[1:len(cell)-1]) {
			return errNotSparkQuoting
		}
		start = next
	}
	return nil
}

func (d *Dialect) hasSparkEscape(text []byte) bool {
	return d.SparkEscape != 0 && bytes.IndexByte(text, d.SparkEscape) >= 0
}
