package csv

import (
	"bytes"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// unitSeparator parts cells that have lost their quotes, and so may hold the delimiter. A run that has one of its own
// is left to the general code.
const unitSeparator = '\x1f'

// A runIndex locates the cells of a run of rows in one text, where each is what it means, without any quotes.
type runIndex struct {
	// text is joined, or the run's own. places starts at the delimiter before its first cell.
	text   []byte
	places []uint32
	// hasQuotes says that the run had some, so that the next one is likely to have them too. written has the places
	// from before they were dropped.
	hasQuotes bool
	written   []uint32
	columns   int

	joined                []byte
	allPlaces, allWritten []uint32
}

// find fails unless the text is valid, and each row has the right number of cells, none of which has an escape.
func (x *runIndex) find(f *Format, marks kernel.Marks, run *batch.Run) bool {
	if x.allPlaces == nil {
		x.columns = f.Columns
		x.allWritten = make([]uint32, kernel.Lead+batch.RunRows*f.Columns+kernel.Slack)
		x.allPlaces = slices.Clone(x.allWritten)
	}
	var count int
	var found kernel.Findings
	if !x.hasQuotes {
		lineMarks := marks
		if liesInLines(run, marks) {
			x.text, lineMarks.OtherDelimiter = run.Text, '\n'
		} else if !x.join(run, marks.Delimiter) {
			return false
		}
		count, found = kernel.Delimiters(x.text, lineMarks, x.allWritten)
		x.hasQuotes = f.Quote != NoByte && (found&kernel.FoundQuote != 0 || count > len(x.allWritten)-kernel.Slack)
	}
	if x.hasQuotes {
		if !x.join(run, marks.Delimiter) {
			return false
		}
		count, found = kernel.QuotedDelimiters(x.text, marks, x.allWritten)
		x.hasQuotes = found&kernel.FoundQuote != 0
	}
	x.written = x.ofCells(x.allWritten, count)
	x.places = x.written
	rows := x.text[kernel.Lead:]
	switch {
	case x.written == nil || found&kernel.FoundStrayQuote != 0 || !x.endsRowsOf(run),
		f.Escape != NoByte && bytes.IndexByte(rows, f.Escape) >= 0,
		x.hasQuotes && f.SparkEscape != 0 && (found&kernel.FoundDoubledQuote != 0 || f.hasSparkEscape(rows)),
		found&kernel.FoundNonASCII != 0 && f.Charset.Check(rows) != nil:
		return false
	}
	return !x.hasQuotes || x.dropQuotes(f.Quote)
}

// ofCells leaves out the delimiters of the row before. It returns nil unless one place for each cell is then left.
func (x *runIndex) ofCells(places []uint32, count int) []uint32 {
	first := 0
	for places[first] < kernel.Lead-1 {
		first++
	}
	if count != first+batch.RunRows*x.columns+1 {
		return nil
	}
	return places[first:]
}

// endsRowsOf says that no row has made up for the cells that another lacks.
func (x *runIndex) endsRowsOf(run *batch.Run) bool {
	for row := range run.Records {
		if x.written[(row+1)*x.columns]-x.written[row*x.columns] != uint32(len(run.Records[row])+1) {
			return false
		}
	}
	return true
}

func (x *runIndex) dropQuotes(quote byte) bool {
	if quote == unitSeparator {
		return false
	}
	for _, place := range x.written[:batch.RunRows*x.columns+1] {
		x.text[place] = unitSeparator
	}
	x.text = x.text[:kernel.DropQuotes(x.text, quote)]
	marks := kernel.Marks{Delimiter: unitSeparator, OtherDelimiter: unitSeparator, Quote: quote}
	count, _ := kernel.Delimiters(x.text, marks, x.allPlaces)
	x.places = x.ofCells(x.allPlaces, count)
	return x.places != nil
}

// asWritten returns a cell from its record, which outlasts the text.
func (x *runIndex) asWritten(run *batch.Run, row, column int) []byte {
	places := x.written[row*x.columns:]
	rowStart := places[0] + 1
	return run.Records[row][places[column]+1-rowStart : places[column+1]-rowStart]
}

// liesInLines says that the run's own text will do, with LF as a second delimiter.
func liesInLines(run *batch.Run, marks kernel.Marks) bool {
	text := run.Text
	return text != nil && len(text) <= maxTableBytes && text[kernel.Lead-1] == '\n' && text[len(text)-1] == '\n' &&
		marks.OtherDelimiter == marks.Delimiter
}

// join copies the rows into x.text, with a delimiter before and after each.
func (x *runIndex) join(run *batch.Run, delimiter byte) bool {
	size := kernel.Lead
	for row := range run.Records {
		size += len(run.Records[row]) + 1
	}
	if size > maxTableBytes {
		return false
	}
	joined := append(slices.Grow(x.joined[:0], size+kernel.Padding), "0000000"[:kernel.Lead-1]...)
	joined = append(joined, delimiter)
	for row := range run.Records {
		joined = append(append(joined, run.Records[row]...), delimiter)
	}
	x.text, x.joined = joined, joined
	return true
}
