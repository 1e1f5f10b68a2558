// Package csv finds the rows of delimited text and decodes them into batches.
//
// It follows RFC 4180. A quote is special only at the start of a cell. A row ends at LF, CRLF or
// CR, and blank lines are skipped.
package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
)

// MaxRowBytes limits one row, so that an unclosed quote fails before it has swallowed a file.
const MaxRowBytes = 64 << 20

// maxColumns bounds the memory that looking at a row takes.
const maxColumns = 1 << 20

var byteOrderMark = []byte("\xef\xbb\xbf")

// dialect is what it takes to tell where cells and rows end.
type dialect struct{ delimiter byte }

// Framer cuts one file into rows.
type Framer struct {
	dialect
	line       int64
	skipHeader bool
}

// Position is the line at which the next row starts.
func (f *Framer) Position() int64 { return f.line + 1 }

// Frame appends the complete rows in data to spans, and returns how many bytes it has dealt with.
// The next call starts with the rest. Final says that the file ends with data.
func (f *Framer) Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error) {
	if f.line == 0 && bytes.HasPrefix(data, byteOrderMark) {
		consumed = len(byteOrderMark)
	}
	ahead := lookahead{data, -1, -1, -1}
	for consumed < len(data) {
		start, end, lines := consumed, ahead.lineEnd(consumed), 1
		if ahead.quoteFrom(start) < end {
			var closed bool
			if end, closed = f.skipQuotes(&ahead, start, end); !closed && final {
				return spans, consumed, errors.New("a quote opens here and never closes")
			}
			lines += countLineEnds(data[start:end])
		}
		if end-start > MaxRowBytes {
			return spans, consumed, fmt.Errorf("the row is longer than %d MiB; is a quote left open?", MaxRowBytes>>20)
		}
		// An LF may yet follow a CR.
		if !final && (end == len(data) || end == len(data)-1 && data[end] == '\r') {
			break
		}
		if bytes.HasPrefix(data[start:end], byteOrderMark) {
			return spans, consumed, errors.New("a byte order mark shows that another file starts here; keep the files apart")
		}
		if consumed = min(end+1, len(data)); consumed < len(data) && data[end] == '\r' && data[consumed] == '\n' {
			consumed++
		}
		switch {
		case end == start:
		case f.skipHeader:
			f.skipHeader = false
		default:
			spans = append(spans, batch.Span{Start: uint32(start), End: uint32(end), Position: f.Position()})
		}
		f.line += int64(lines)
	}
	return spans, consumed, nil
}

// A lookahead remembers where the next of each special byte is. Most files have no quote and no CR,
// and then one search for each is all that they cost.
type lookahead struct {
	data                            []byte
	lineFeed, carriageReturn, quote int
}

func (l *lookahead) next(known *int, from int, wanted byte) int {
	if *known < from {
		*known = indexFrom(l.data, from, wanted)
	}
	return *known
}

func (l *lookahead) quoteFrom(from int) int { return l.next(&l.quote, from, '"') }

func (l *lookahead) lineEnd(from int) int {
	return min(l.next(&l.lineFeed, from, '\n'), l.next(&l.carriageReturn, from, '\r'))
}

func countLineEnds(text []byte) int {
	return max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))
}

// skipQuotes moves end, the first line end after start, past any that lie in quoted cells.
func (d dialect) skipQuotes(ahead *lookahead, start, end int) (_ int, closed bool) {
	data := ahead.data
	for quote := ahead.quoteFrom(start); quote < end; quote = ahead.quoteFrom(quote + 1) {
		if quote == start || data[quote-1] == d.delimiter {
			if quote = closingQuote(data, quote); quote == len(data) {
				return len(data), false
			}
			end = ahead.lineEnd(quote)
		}
	}
	return end, true
}

// closingQuote finds the quote that matches the one at open, or returns len(data).
func closingQuote(data []byte, open int) int {
	at := indexFrom(data, open+1, '"')
	for at+1 < len(data) && data[at+1] == '"' {
		at = indexFrom(data, at+2, '"')
	}
	return at
}

// indexFrom returns len(data) where there is no match.
func indexFrom(data []byte, from int, wanted byte) int {
	if i := bytes.IndexByte(data[from:], wanted); i >= 0 {
		return from + i
	}
	return len(data)
}

var errAfterQuote = errors.New(`text follows a closing quote; a quote inside a quoted cell is written ""`)

// cut returns the cell that starts at the given index of a row, and the start of the next cell,
// which is past len(row) after the last.
func (d dialect) cut(row []byte, start int) (cell []byte, next int, err error) {
	if start == len(row) || row[start] != '"' {
		end := d.cellEnd(row, start)
		return row[start:end], end + 1, nil
	}
	end := closingQuote(row, start)
	if end == len(row) || end+1 < len(row) && row[end+1] != d.delimiter {
		return nil, len(row) + 1, errAfterQuote
	}
	return row[start : end+1], end + 2, nil
}

func isQuoted(cell []byte) bool { return len(cell) > 0 && cell[0] == '"' }

// appendUnescaped appends the text between a cell's quotes with each doubled quote halved.
func appendUnescaped(text, inner []byte) []byte {
	for {
		before, after, found := bytes.Cut(inner, []byte(`""`))
		text = append(text, before...)
		if !found {
			return text
		}
		text, inner = append(text, '"'), after
	}
}

// cells splits a row into the text of its cells. It is for the rows that are looked at once.
func (d dialect) cells(row []byte) ([]string, error) {
	var texts []string
	row = append(make([]byte, 0, len(row)+batch.Padding), row...)
	for start := 0; start <= len(row); {
		cell, next, err := d.cut(row, start)
		if err != nil {
			return nil, err
		}
		if len(texts) == maxColumns {
			return nil, fmt.Errorf("the row has more than %d cells", maxColumns)
		}
		if isQuoted(cell) {
			cell = appendUnescaped(nil, cell[1:len(cell)-1])
		}
		texts, start = append(texts, string(cell)), next
	}
	return texts, nil
}
