// Package csv finds the rows of delimited text and decodes them into batches.
//
// It follows RFC 4180. A quote is special only at the start of a cell. Blank lines are skipped.
package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
)

// MaxRowBytes limits one row, so that an unclosed quote fails before it has swallowed a file.
const MaxRowBytes = 64 << 20

var byteOrderMark = []byte("\xef\xbb\xbf")

// dialect is what it takes to tell where cells and rows end.
type dialect struct {
	delimiter byte
	// terminator is '\n', which may follow a '\r', or else a bare '\r'.
	terminator byte
}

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
	// Most files have no quotes, and then this one search is all that they cost.
	quote := indexFrom(data, consumed, '"')
	for consumed < len(data) {
		start, end, lines := consumed, indexFrom(data, consumed, f.terminator), 1
		if quote < end {
			var closed bool
			if end, quote, closed = f.skipQuotes(data, start, end, quote); !closed && final {
				return spans, consumed, errors.New("a quote opens here and never closes")
			}
			lines += bytes.Count(data[start:end], []byte{f.terminator})
		}
		if end-start > MaxRowBytes {
			return spans, consumed, fmt.Errorf("the row is longer than %d MiB; is a quote left open?", MaxRowBytes>>20)
		}
		if end == len(data) && !final {
			break
		}
		consumed = min(end+1, len(data))
		if end > start && data[end-1] == '\r' {
			end--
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

// skipQuotes moves end, the first terminator after start, past any that lie in quoted cells.
// It also returns the first quote after the row.
func (d dialect) skipQuotes(data []byte, start, end, quote int) (_, _ int, closed bool) {
	for quote < end {
		if quote == start || data[quote-1] == d.delimiter {
			if quote = closingQuote(data, quote); quote == len(data) {
				return len(data), len(data), false
			}
			if quote > end {
				end = indexFrom(data, quote, d.terminator)
			}
		}
		quote = indexFrom(data, quote+1, '"')
	}
	return end, quote, true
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
		if isQuoted(cell) {
			cell = appendUnescaped(nil, cell[1:len(cell)-1])
		}
		texts, start = append(texts, string(cell)), next
	}
	return texts, nil
}
