package csv

import (
	"bytes"
	"math"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A cellIndex locates the cells of one row, without their quotes.
type cellIndex struct {
	kernel.Cells
	// isVerbatim says that no cell has an escape or a doubled quote.
	isASCII, isVerbatim bool
	// hasQuotes says that the row has some, so that the next one is likely to have them too.
	hasQuotes bool

	// marks is zero if the kernels cannot tell the dialect's delimiters.
	marks kernel.Marks
	// places has the index before the row, that of each delimiter, and the row's end. Where quotes or longer delimiters
	// lie between one cell's end and the next cell's start, separate is used instead.
	places   []uint32
	separate kernel.Cells
}

func newCellIndex(dialect *Dialect, columns int) cellIndex {
	index := cellIndex{
		places:   make([]uint32, columns+1+kernel.Slack),
		separate: kernel.Cells{Before: make([]uint32, columns), Ends: make([]uint32, columns)},
	}
	index.places[0] = math.MaxUint32
	switch all := dialect.AllDelimiters; {
	case all == "":
		index.marks = kernel.Marks{
			Delimiter: dialect.Delimiter, OtherDelimiter: dialect.Delimiter, Quote: dialect.Quote,
		}
	case len(all) == 3 && all[1:2] == ListSeparator:
		index.marks = kernel.Marks{
			Delimiter: dialect.Delimiter, OtherDelimiter: all[0] ^ all[2] ^ dialect.Delimiter, Quote: dialect.Quote,
		}
	}
	return index
}

// find indexes a row, and says whether it is well formed and has as many cells as it should.
func (x *cellIndex) find(dialect *Dialect, row []byte) bool {
	if x.marks.Delimiter == 0 || dialect.Escape != NoByte && bytes.IndexByte(row, dialect.Escape) >= 0 {
		return x.cut(dialect, row)
	}
	columns := len(x.separate.Ends)
	var count int
	var found kernel.Findings
	if !x.hasQuotes {
		count, found = kernel.Delimiters(row, x.marks, x.places[1:])
		x.hasQuotes = count >= columns || found&kernel.FoundQuote != 0
	}
	if x.hasQuotes {
		count, found = kernel.QuotedDelimiters(row, x.marks, x.places[1:])
		x.hasQuotes = found&kernel.FoundQuote != 0
	}
	isVerbatim := found&kernel.FoundDoubledQuote == 0
	if count != columns-1 || found&kernel.FoundStrayQuote != 0 ||
		x.hasQuotes && dialect.SparkEscape != 0 && (!isVerbatim || dialect.hasSparkEscape(row)) {
		return x.cut(dialect, row)
	}
	x.places[count+1] = uint32(len(row))
	x.Before, x.Ends = x.places[:columns], x.places[1:columns+1]
	x.isASCII = found&kernel.FoundNonASCII == 0
	x.isVerbatim = isVerbatim
	if x.hasQuotes {
		x.unquote(dialect.Quote, row)
	}
	return true
}

// liesPlainly says that the row has nothing but ASCII cells and the single bytes between them.
func (x *cellIndex) liesPlainly() bool { return x.isASCII && &x.Before[0] == &x.places[0] }

// unquote moves the cells' bounds inside their quotes.
func (x *cellIndex) unquote(quote byte, row []byte) {
	row = row[:len(row)+1] // an empty cell may start at the end
	for i, end := range x.Ends {
		before := x.Before[i]
		if start := before + 1; row[start] == quote && start < end {
			before, end = start, end-1
		}
		x.separate.Before[i], x.separate.Ends[i] = before, end
	}
	x.Cells = x.separate
}

// cut is the general way to index a row: a cell at a time.
func (x *cellIndex) cut(dialect *Dialect, row []byte) bool {
	x.Cells = x.separate
	x.isASCII = isASCII(row)
	x.isVerbatim = dialect.Escape == NoByte || bytes.IndexByte(row, dialect.Escape) < 0
	start := 0
	for i := range x.Ends {
		if start > len(row) {
			return false
		}
		cell, next, err := dialect.CutCell(row, start)
		if err != nil {
			return false
		}
		before, end := start-1, start+len(cell)
		if dialect.IsQuoted(cell) {
			before, end = start, end-1
			if inside := row[start+1 : end]; bytes.IndexByte(inside, dialect.Quote) >= 0 ||
				dialect.hasSparkEscape(inside) {
				if dialect.breaksSparkQuoting(inside) {
					return false
				}
				x.isVerbatim = false
			}
		}
		x.Before[i], x.Ends[i] = uint32(before), uint32(end)
		start = next
	}
	return start > len(row)
}
