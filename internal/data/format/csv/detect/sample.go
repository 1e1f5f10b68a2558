package detect

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// SampleBytes is how much of a file decides its format, unless its rows are very long.
const SampleBytes = 64 << 10

const (
	// A table is judged by sampleRows rows, or by minSampleRows if they have sampleCells cells.
	sampleRows, minSampleRows, sampleCells = 100, 8, 4096
)

// A sampleRow is a row that is not blank.
type sampleRow struct {
	// cells is nil if the row's quotes are broken, and err then says how.
	cells                       []string
	err                         error
	hasStrayQuote, startsQuoted bool
	// start, textEnd and end are offsets in the sample. End is past the line end.
	start, textEnd, end int
	line                int64
	afterBlank          bool
}

// isFlawed says that the row's quotes are broken, or that a cell that is not quoted has one.
func (r sampleRow) isFlawed() bool { return r.err != nil || r.hasStrayQuote }

// filledCells counts the cells that are not empty.
func (r sampleRow) filledCells() (count int) {
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

// A parsedSample is the first rows of a file, as one dialect would read them.
type parsedSample struct {
	csv.Dialect
	rows []sampleRow
	// err is what ended the rows early.
	err error
}

// A LineError is a fault at a line of the sample.
type LineError struct {
	Line  int64
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

// parseSample takes rows from the sample until it has limit of them, or minSampleRows and cellLimit cells.
func parseSample(from sample, dialect csv.Dialect, skipsEmptyCells bool, limit, cellLimit int) parsedSample {
	result := parsedSample{Dialect: dialect}
	framer := csv.Format{
		Dialect: dialect,
		Blanks: csv.BlankRules{
			SkipsEmptyLines: true,
			SkipsSpaceLines: true,
			SkipsEmptyCells: skipsEmptyCells && dialect.Family == csv.RFCFamily,
		},
		BodyLine: from.line,
	}.NewFramer()
	at, previousEnd := from.start, from.start
	cells := 0
	// Framing a little at a time keeps the cost independent of the size of the sample.
	for size := 4096; ; size *= 2 {
		part := from.text[at:min(at+size, len(from.text))]
		isLast := at+len(part) == len(from.text)
		spans, consumed, err := framer.Frame(part, from.final && isLast, nil)
		for _, span := range spans {
			row := sampleRow{
				start:   at + int(span.Start),
				textEnd: at + int(span.End),
				end:     at + csv.AfterLineEnd(part, int(span.End)),
				line:    span.Position,
			}
			row.afterBlank = bytes.ContainsAny(from.text[previousEnd:row.start], "\r\n")
			previousEnd = row.end
			row.cells, row.hasStrayQuote, row.err = dialect.SplitRow(part[span.Start:span.End])
			row.startsQuoted = dialect.IsQuoted(part[span.Start:span.End])
			if errors.Is(row.err, csv.ErrTooManyCells) {
				result.err = &LineError{row.line, row.err}
				return result
			}
			result.rows = append(result.rows, row)
			cells += len(row.cells)
			if len(result.rows) == limit || len(result.rows) >= minSampleRows && cells >= cellLimit {
				return result
			}
		}
		if err != nil {
			result.err = &LineError{framer.Position(), err}
		}
		at += consumed
		if err != nil || isLast {
			return result
		}
	}
}

// usualWidth is the commonest number of cells, or the first of those that are as common.
func usualWidth(rows []sampleRow) (width, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		counts[len(row.cells)]++
	}
	for _, row := range rows {
		if own := len(row.cells); own > 0 && counts[own] > count {
			width, count = own, counts[own]
		}
	}
	return width, count
}

// cellsOf returns the cells of the rows of this width. In other rows, the cells may be in the wrong columns.
func cellsOf(rows []sampleRow, width int) [][]string {
	var table [][]string
	for _, row := range rows {
		if len(row.cells) == width {
			table = append(table, row.cells)
		}
	}
	return slices.Clip(table)
}
