package csv

import (
	"bytes"
	"errors"
	"regexp"
)

// Spark's writer quotes a cell that has a delimiter, a quote or a line end. Inside the quotes, and only
// there, it puts a backslash before each quote and each backslash. A null is an empty cell, and an
// empty string is "".

// sparkName has the job's UUID, which only Spark's DataFrame writer puts in the name of a CSV file.
var sparkName = regexp.MustCompile(
	`^part-(r-)?\d+-(tid-\d+-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*\.csv(\.\w+)?$`)

var errNotSparkQuoting = errors.New(`a quoted cell is not escaped as Spark does by default; ` +
	`give dialect="rfc4180" if quotes are doubled, as Spark's escape='"' has them, or escape= the writer's own`)

// breaksSparkQuoting spots a doubled quote or a lone escape between a cell's quotes. Spark's default
// never writes those, so they show that the file's other backslashes would be misread.
func (d *dialect) breaksSparkQuoting(inside []byte) bool {
	if d.sparkEscape == 0 {
		return false
	}
	for at := 0; at < len(inside); at++ {
		switch inside[at] {
		case d.quote:
			return true
		case d.sparkEscape:
			at++
			if at == len(inside) || inside[at] != d.quote && inside[at] != d.sparkEscape {
				return true
			}
		}
	}
	return false
}

// checkSparkQuoting looks at each cell of a row.
func (d *dialect) checkSparkQuoting(row []byte) error {
	if d.sparkEscape == 0 || bytes.IndexByte(row, d.quote) < 0 {
		return nil
	}
	row = padded(row)
	for start := 0; start <= len(row); {
		cell, next, err := d.cut(row, start)
		if err != nil {
			return nil // a row that cannot be cut is reported as that
		}
		if d.isQuoted(cell) && d.breaksSparkQuoting(cell[1:len(cell)-1]) {
			return errNotSparkQuoting
		}
		start = next
	}
	return nil
}

func (d *dialect) hasSparkEscape(text []byte) bool {
	return d.sparkEscape != 0 && bytes.IndexByte(text, d.sparkEscape) >= 0
}
