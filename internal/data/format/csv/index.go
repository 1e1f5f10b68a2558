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

	// marks is zero if the kernels cannot tell the dialect's delimiters.
	marks kernel.Marks
	// places has the place before the row, each delimiter's, and the end. Where quotes or longer
	// delimiters keep one cell's end from being the place before the next, apart is used instead.
	places []uint32
	apart  kernel.Cells
}

func newCellIndex(style *dialect, columns int) cellIndex {
	index := cellIndex{
		places: make([]uint32, columns+1+kernel.Slack),
		apart:  kernel.Cells{Before: make([]uint32, columns), Ends: make([]uint32, columns)},
	}
	index.places[0] = math.MaxUint32
	switch all := style.all; {
	case all == "":
		index.marks = kernel.Marks{Delimiter: style.delimiter, OtherDelimiter: style.delimiter, Quote: style.quote}
	case len(all) == 3 && all[1:2] == separator:
		index.marks = kernel.Marks{
			Delimiter: style.delimiter, OtherDelimiter: all[0] ^ all[2] ^ style.delimiter, Quote: style.quote,
		}
	}
	return index
}

// find says whether the row is well formed, and has as many cells as it should.
func (x *cellIndex) find(style *dialect, row []byte) bool {
	if x.marks.Delimiter == 0 || style.escape != none && bytes.IndexByte(row, style.escape) >= 0 {
		return x.cut(style, row)
	}
	columns := len(x.apart.Ends)
	count, found := kernel.Delimiters(row, x.marks, x.places[1:])
	if count >= columns { // which is right only if some are in quotes
		return x.cut(style, row)
	}
	x.places[count+1] = uint32(len(row))
	x.Before, x.Ends = x.places[:columns], x.places[1:columns+1]
	x.isASCII, x.isVerbatim = found&kernel.FoundNonASCII == 0, true
	return count == columns-1 && (found&kernel.FoundQuote == 0 || !style.hasSparkEscape(row) && x.unquote(style, row) ||
		x.cut(style, row))
}

// unquote takes a row in which quotes only enclose whole cells.
func (x *cellIndex) unquote(style *dialect, row []byte) bool {
	quotes := 0
	for i, end := range x.Ends {
		before := x.Before[i]
		if start := before + 1; end-start >= 2 && row[start] == style.quote && row[end-1] == style.quote {
			before, end, quotes = start, end-1, quotes+2
		}
		x.apart.Before[i], x.apart.Ends[i] = before, end
	}
	x.Cells = x.apart
	return quotes == bytes.Count(row, []byte{style.quote})
}

// cut takes any row, a cell at a time.
func (x *cellIndex) cut(style *dialect, row []byte) bool {
	x.Cells, x.isASCII = x.apart, isASCII(row)
	x.isVerbatim = style.escape == none || bytes.IndexByte(row, style.escape) < 0
	start := 0
	for i := range x.Ends {
		if start > len(row) {
			return false
		}
		cell, next, err := style.cut(row, start)
		if err != nil {
			return false
		}
		before, end := start-1, start+len(cell)
		if style.isQuoted(cell) {
			before, end = start, end-1
			if inside := row[start+1 : end]; bytes.IndexByte(inside, style.quote) >= 0 || style.hasSparkEscape(inside) {
				if style.breaksSparkQuoting(inside) {
					return false
				}
				x.isVerbatim = false
			}
		}
		x.Before[i], x.Ends[i], start = uint32(before), uint32(end), next
	}
	return start > len(row)
}
