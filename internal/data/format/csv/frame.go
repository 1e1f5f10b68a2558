package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// ByteOrderMark is UTF-8's. It may start a file, and is an error at the start of any later row.
const ByteOrderMark = "\xef\xbb\xbf"

var (
	errSwallowedRows = errors.New(`a quoted cell takes in lines that are whole rows; ` +
		`give quote="" if quotes are ordinary text, or quote='"' if the cell is meant so`)
	errLongRow = fmt.Errorf(
		`the row is longer than %d MiB, as if a quote were left open; give quote="" if quotes are ordinary text`,
		MaxRowBytes>>20)
)

// BlankRules say which rows without content are skipped.
type BlankRules struct {
	// SkipsEmptyLines is for lines of no bytes at all.
	SkipsEmptyLines bool
	// SkipsSpaceLines is for lines of nothing but white space.
	SkipsSpaceLines bool
	// SkipsEmptyCells is for rows of nothing but delimiters.
	SkipsEmptyCells bool
}

// A Framer cuts text into rows. The text must begin at the start of a row.
type Framer struct {
	Dialect
	blanks BlankRules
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

// Frame appends the complete rows in data to spans, and returns how many bytes it has consumed. The next call must
// start with the rest. Final says that the text ends with data.
func (f *Framer) Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error) {
	ahead := lookahead{data, -1, -1, -1, -1}
	for consumed < len(data) {
		spans, consumed = f.framePlain(data, consumed, spans)
		start, end := consumed, ahead.lineEnd(consumed)
		lines, closed := 1, true
		if f.AllDelimiters == AnySpaces {
			start += leadingSpaces(data[start:end])
		}
		isComment := f.Comment != "" && bytes.HasPrefix(data[start:end], []byte(f.Comment))
		if !isComment && (ahead.next(&ahead.quote, start, f.Quote) < end ||
			f.Escape != NoByte && ahead.next(&ahead.escape, start, f.Escape) < end) {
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
		case f.Family == RFCFamily && bytes.HasPrefix(data[start:end], []byte(ByteOrderMark)):
			return spans, consumed, errors.New("a byte order mark shows that another file starts here; " +
				"keep the files apart")
		}
		if !isComment && !f.skips(data[start:end]) {
			spans = append(spans, batch.Span{Start: uint32(start), End: uint32(end), Position: f.position})
		}
		next := AfterLineEnd(data, end)
		if f.countsBytes {
			f.position += int64(next - consumed)
		} else {
			f.position += int64(lines)
		}
		consumed = next
	}
	return spans, consumed, nil
}

// swallowsRows says that most lines of a row would be rows themselves, if quotes were ordinary text. If it required
// that of all lines, one bad row among them would hide the loss of the others.
func (f *Framer) swallowsRows(row []byte) bool {
	if !f.MayBeUnquoted || f.columns == 0 {
		return false
	}
	unquoted := f.Dialect
	unquoted.Quote = NoByte
	lines, whole := 0, 0
	for line := range bytes.FieldsFuncSeq(row, func(c rune) bool { return c == '\n' || c == '\r' }) {
		lines++
		cells, _, _ := unquoted.SplitRow(line)
		if len(cells) == f.columns {
			whole++
		}
	}
	return 2*whole > lines
}

// framePlain is the fast path, which takes rows from start on until one needs a closer look. It never consumes all of
// data, since the kernels read past a row's end.
func (f *Framer) framePlain(data []byte, start int, spans []batch.Span) (_ []batch.Span, next int) {
	if f.Escape != NoByte || f.AllDelimiters == AnySpaces || len(data) <= kernel.Padding {
		return spans, start
	}
	marks := kernel.Marks{Delimiter: '\n', OtherDelimiter: '\r', Quote: f.Quote}
	hasQuotes := false // once a row has had some, looking for the first is a wasted pass
	for padded := data[:len(data)-kernel.Padding]; start < len(padded); start = next {
		var end int
		if !hasQuotes {
			end = start + kernel.FirstMark(padded[start:], marks)
			hasQuotes = data[end] == f.Quote && f.Quote != NoByte && f.AllDelimiters == ""
		}
		if hasQuotes {
			end = start + kernel.QuotedLineEnd(padded[start:], f.Delimiter, f.Quote)
			if end == len(padded) || f.hasSparkEscape(data[start:end]) {
				break
			}
		}
		first := data[start]
		if end == len(padded) || !isLineEnd(data[end]) || end-start >= MaxRowBytes || first == ByteOrderMark[0] ||
			f.Comment != "" && first == f.Comment[0] {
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
	return first > ' ' && first != f.Delimiter && first != f.Quote && f.AllDelimiters == ""
}

// Skip passes over the damage at which Frame has stopped, if it can. It can only skip a quote that is still open at the
// end of the file. That loses the rest of the text, and each line of it counts as a row.
func (f *Framer) Skip(rest []byte, final bool) (size, rows int) {
	probe := *f
	if _, _, err := probe.Frame(rest, final, nil); !errors.Is(err, errOpenQuote) {
		return 0, 0
	}
	return len(rest), CountLines(rest)
}

// skips says whether a row is blank in a way that the rules skip. It also counts EmptyRows.
func (f *Framer) skips(row []byte) bool {
	if len(row) == 0 {
		return f.blanks.SkipsEmptyLines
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
		case isCellStart && row[at] == f.Quote && at+1 < len(row) && row[at+1] == f.Quote && len(row) > 2:
			at += 2
		case row[at] == ' ' || row[at] == '\t' || row[at] == '\x1a': // DOS ends a file with Ctrl-Z
			at++
		default:
			return false
		}
		isCellStart = size > 0
	}
	if !hasCells {
		return f.blanks.SkipsSpaceLines
	}
	if f.Family == RFCFamily {
		f.EmptyRows++
	}
	return f.blanks.SkipsEmptyCells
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

// AfterLineEnd returns the index after the LF, CRLF or CR that is at data[end].
func AfterLineEnd(data []byte, end int) int {
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		return end + 2
	}
	return min(end+1, len(data))
}

func countLineEnds(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}

// CountLines counts the lines of text, without any empty ones at its end.
func CountLines(text []byte) int { return 1 + countLineEnds(bytes.TrimRight(text, "\r\n")) }

// rowEnd moves end, the first line end after start, past any that are quoted or escaped.
func (d *Dialect) rowEnd(ahead *lookahead, start, end int) (_ int, closed bool) {
	data := ahead.data
	if !d.isPlain() {
		return d.scanRow(data, start)
	}
	for from := start; ; {
		quote := ahead.next(&ahead.quote, from, d.Quote)
		if quote >= end {
			return end, true
		}
		if quote == start || data[quote-1] == d.Delimiter {
			quote = d.closingQuote(data, quote)
			if quote == len(data) {
				return len(data), false
			}
			end = ahead.lineEnd(quote)
		}
		from = quote + 1
	}
}

// scanRow finds the end of a row a cell at a time, for dialects with escapes or several delimiters.
func (d *Dialect) scanRow(data []byte, at int) (end int, closed bool) {
	for {
		if d.Quote != NoByte && d.IsQuoted(data[at:]) {
			at = d.closingQuote(data, at) + 1
			if at > len(data) {
				return len(data), false
			}
		}
		end, size := d.scanToDelimiter(data, at)
		if size == 0 {
			return end, true
		}
		at = end + size
	}
}
