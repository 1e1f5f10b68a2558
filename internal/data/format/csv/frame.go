package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

var (
	byteOrderMark = []byte("\xef\xbb\xbf")

	errSwallowedRows = errors.New(`a quoted cell takes in lines that are whole rows; give quote="" if quotes are ordinary text, or quote='"' if the cell is meant so`)
	errLongRow       = fmt.Errorf(
		`the row is longer than %d MiB, as if a quote were left open; give quote="" if quotes are ordinary text`,
		MaxRowBytes>>20)
)

// blanks says which rows without content are left out.
type blanks struct {
	// Emptiness is a line of nothing, spaces a line of white space, and cells a row of empty cells.
	emptiness, spaces, cells bool
}

// Framer cuts text into rows. It starts at the start of one.
type Framer struct {
	dialect
	skip blanks
	// columns is 0 while it is not known.
	columns int
	// position counts lines or, if countsBytes, bytes.
	position    int64
	countsBytes bool
	// EmptyRows counts the rows of empty cells that it has met. They may be a spreadsheet's blank rows.
	EmptyRows int
}

// Position is the line or offset at which the next row starts.
func (f *Framer) Position() int64 { return f.position }

// Frame appends the complete rows in data to spans, and returns how many bytes it has dealt with.
// The next call starts with the rest. Final says that the text ends with data.
func (f *Framer) Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error) {
	ahead := lookahead{data, -1, -1, -1, -1}
	for consumed < len(data) {
		spans, consumed = f.framePlain(data, consumed, spans)
		start, end, lines, closed := consumed, ahead.lineEnd(consumed), 1, true
		if f.all == anySpaces {
			start += leadingSpaces(data[start:end])
		}
		isComment := f.comment != "" && bytes.HasPrefix(data[start:end], []byte(f.comment))
		if !isComment && (ahead.next(&ahead.quote, start, f.quote) < end ||
			f.escape != none && ahead.next(&ahead.escape, start, f.escape) < end) {
			firstEnd := end
			end, closed = f.rowEnd(&ahead, start, end)
			if end != firstEnd {
				lines += countLineEnds(data[start:end])
			}
		}
		switch {
		case end-start >= MaxRowBytes:
			return spans, consumed, errLongRow
		case !final && (end == len(data) || end == len(data)-1 && data[end] == '\r'): // an LF may yet follow a CR
			return spans, consumed, nil
		case !closed:
			return spans, consumed, f.quoteError(errOpenQuote, data[start:])
		case lines > 1 && f.swallowsRows(data[start:end]):
			return spans, consumed, errSwallowedRows
		case f.family == rfcFamily && bytes.HasPrefix(data[start:end], byteOrderMark):
			return spans, consumed,
				errors.New("a byte order mark shows that another file starts here; keep the files apart")
		}
		if !isComment && !f.skips(data[start:end]) {
			spans = append(spans, batch.Span{Start: uint32(start), End: uint32(end), Position: f.position})
		}
		next := afterLineEnd(data, end)
		if f.countsBytes {
			f.position += int64(next - consumed)
		} else {
			f.position += int64(lines)
		}
		consumed = next
	}
	return spans, consumed, nil
}

// swallowsRows says that most lines of a row would be rows themselves, if quotes were ordinary text.
// Were it to ask for all, one bad row among them would hide the loss of the others.
func (f *Framer) swallowsRows(row []byte) bool {
	if !f.doubtsQuotes || f.columns == 0 {
		return false
	}
	unquoted := f.dialect
	unquoted.quote = none
	lines, whole := 0, 0
	for line := range bytes.FieldsFuncSeq(row, func(c rune) bool { return c == '\n' || c == '\r' }) {
		lines++
		cells, _, _ := unquoted.cells(line)
		if len(cells) == f.columns {
			whole++
		}
	}
	return 2*whole > lines
}

// framePlain takes the rows that need no closer look, from an index on. It always leaves some data.
func (f *Framer) framePlain(data []byte, start int, spans []batch.Span) (_ []batch.Span, next int) {
	if f.escape != none || f.all == anySpaces || len(data) <= kernel.Padding {
		return spans, start
	}
	marks := kernel.Marks{Delimiter: '\n', OtherDelimiter: '\r', Quote: f.quote}
	for padded := data[:len(data)-kernel.Padding]; start < len(padded); start = next {
		end := start + kernel.FirstMark(padded[start:], marks)
		if !isLineEnd(data[end]) && f.all == "" {
			end = start + kernel.QuotedLineEnd(padded[start:], f.delimiter, f.quote)
			if f.hasSparkEscape(data[start:end]) {
				break
			}
		}
		first := data[start]
		if end == len(padded) || !isLineEnd(data[end]) || end-start >= MaxRowBytes || first == byteOrderMark[0] ||
			f.comment != "" && first == f.comment[0] {
			break
		}
		if f.startsWithContent(first) || !f.skips(data[start:end]) {
			spans = append(spans, batch.Span{Start: uint32(start), End: uint32(end), Position: f.position})
		}
		next = end + 1
		if data[end] == '\r' && data[next] == '\n' {
			next++
		}
		if f.countsBytes {
			f.position += int64(next - start)
		} else {
			f.position++
		}
	}
	return spans, start
}

func (f *Framer) startsWithContent(first byte) bool {
	return first > ' ' && first != f.delimiter && first != f.quote && f.all == ""
}

// Skip passes over the damage at which Frame has stopped, if it can. A quote that is open at the
// end takes the rest with it, and each line of that may have been a row.
func (f *Framer) Skip(rest []byte, final bool) (size, rows int) {
	probe := *f
	if _, _, err := probe.Frame(rest, final, nil); !errors.Is(err, errOpenQuote) {
		return 0, 0
	}
	return len(rest), countLines(rest)
}

func (f *Framer) skips(row []byte) bool {
	if len(row) == 0 {
		return f.skip.emptiness
	}
	if f.startsWithContent(row[0]) {
		return false
	}
	hasCells := false
	for at, isCellStart := 0, true; at < len(row); {
		size := f.delimiterAt(row[at:])
		switch {
		case size > 0:
			at, hasCells = at+size, true
		case isCellStart && row[at] == f.quote && at+1 < len(row) && row[at+1] == f.quote && len(row) > 2:
			at += 2
		case row[at] == ' ' || row[at] == '\t' || row[at] == '\x1a': // DOS ends a file with Ctrl-Z
			at++
		default:
			return false
		}
		isCellStart = size > 0
	}
	if !hasCells {
		return f.skip.spaces
	}
	if f.family == rfcFamily {
		f.EmptyRows++
	}
	return f.skip.cells
}

// A lookahead remembers where the next of each special byte is. Most files have no quote and no CR,
// and then one search for each is all that they cost.
type lookahead struct {
	data                                    []byte
	lineFeed, carriageReturn, quote, escape int
}

func (l *lookahead) next(known *int, from int, wanted byte) int {
	if *known < from {
		*known = indexFrom(l.data, from, wanted)
	}
	return *known
}

func (l *lookahead) lineEnd(from int) int {
	return min(l.next(&l.lineFeed, from, '\n'), l.next(&l.carriageReturn, from, '\r'))
}

func afterLineEnd(data []byte, end int) int {
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		return end + 2
	}
	return min(end+1, len(data))
}

func countLineEnds(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}

func countLines(text []byte) int { return 1 + countLineEnds(bytes.TrimRight(text, "\r\n")) }

// rowEnd moves end, the first line end after start, past any that are quoted or escaped.
func (d *dialect) rowEnd(ahead *lookahead, start, end int) (_ int, closed bool) {
	data := ahead.data
	if !d.isPlain() {
		return d.walkRow(data, start)
	}
	for quote := ahead.next(&ahead.quote, start, d.quote); quote < end; quote = ahead.next(&ahead.quote, quote+1,
		d.quote) {
		if quote == start || data[quote-1] == d.delimiter {
			quote = d.closingQuote(data, quote)
			if quote == len(data) {
				return len(data), false
			}
			end = ahead.lineEnd(quote)
		}
	}
	return end, true
}

func (d *dialect) walkRow(data []byte, at int) (end int, closed bool) {
	for {
		if d.quote != none && d.isQuoted(data[at:]) {
			at = d.closingQuote(data, at) + 1
			if at > len(data) {
				return len(data), false
			}
		}
		end, size := d.walk(data, at)
		if size == 0 {
			return end, true
		}
		at = end + size
	}
}

// FindSeam finds the first place in data at which a row starts, unless a quote is open there.
func FindSeam(data []byte) (at int, found bool) {
	at = bytes.IndexAny(data, "\r\n")
	return at, at >= 0
}
