// Package csv finds the rows of delimited text and decodes them into batches.
//
// It follows RFC 4180. A quote is special only at the start of a cell. A row ends at LF, CRLF or
// CR, and blank lines are skipped. Spark's and Hive's dialects depart from that as their writers do.
//
// [Sniff] finds a file's [Form] from its first rows. It guesses only where the evidence points one
// way, and otherwise names the option that would settle the matter.
package csv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

const (
	// MaxRowBytes limits one row, so that an unclosed quote fails before it has swallowed a file.
	MaxRowBytes = 64 << 20
	// maxColumns bounds the memory that looking at a row takes.
	maxColumns = 1 << 20

	// none stands for a special byte that a dialect lacks. No cell starts with it, and it is never
	// outside quotes unless it is escaped, so the hot loops need no test for it.
	none = '\n'
	// separator joins a list into a string, which can be compared.
	separator = "\x00"
	// anySpaces is the delimiter of aligned columns, as pandas spells it: a run of spaces and tabs.
	anySpaces = `\s+`
)

// A family is a value of Options.Dialect.
type family uint8

const (
	rfcFamily family = iota
	sparkFamily
	hiveFamily
)

// A dialect is what it takes to tell where cells and rows end.
type dialect struct {
	// delimiter is the one that is looked for first. All has every one, longest first, if there is any other.
	delimiter     byte
	all           string
	quote, escape byte
	comment       string

	family family
	// sparkEscape is an escape that counts only inside quotes, or 0.
	sparkEscape byte
	// doubtsQuotes says that the writer may not have quoted at all, as many do not in files of tabs.
	doubtsQuotes bool
}

func newDialect(options Options, delimiters ...string) dialect {
	d := dialect{
		delimiter: none, quote: none, escape: none, comment: options.Comment, family: options.family(delimiters...),
	}
	if quote := options.quote(); quote != "" && (d.family != hiveFamily || options.Quote != nil) {
		d.quote = quote[0]
	}
	switch escape := cmp.Or(options.Escape, `\`)[0]; {
	case escape == d.quote: // a doubled quote needs no escape
	case d.family == sparkFamily && d.quote != none:
		d.sparkEscape = escape
	case d.family != sparkFamily && options.Escape != "":
		d.escape = escape
	}
	d.doubtsQuotes = d.family == rfcFamily && options.Dialect == "" && options.Quote == nil &&
		!slices.Contains(delimiters, ",")
	for _, single := range delimiters {
		startsAnother := slices.ContainsFunc(delimiters, func(other string) bool {
			return len(other) > 1 && other[0] == single[0]
		})
		if len(single) == 1 && !startsAnother && d.delimiter != ',' {
			d.delimiter = single[0]
		}
	}
	if len(delimiters) > 1 || d.delimiter == none {
		longestFirst := slices.SortedStableFunc(slices.Values(delimiters), func(a, b string) int {
			return len(b) - len(a)
		})
		d.all = strings.Join(longestFirst, separator)
	}
	return d
}

// isPlain says that one byte separates cells, wherever it is outside quotes.
func (d *dialect) isPlain() bool { return d.all == "" && d.escape == none }

func (d *dialect) splitsAtCommas() bool {
	return d.delimiter == ',' || slices.Contains(strings.Split(d.all, separator), ",")
}

// delimiterAt gives the size of the delimiter with which text starts, or 0.
func (d *dialect) delimiterAt(text []byte) int {
	if text[0] == d.delimiter && d.delimiter != none {
		return 1
	}
	if d.all == anySpaces {
		return leadingSpaces(text)
	}
	for rest := d.all; rest != ""; {
		var delimiter string
		delimiter, rest, _ = strings.Cut(rest, separator)
		if bytes.HasPrefix(text, []byte(delimiter)) {
			return len(delimiter)
		}
	}
	return 0
}

func leadingSpaces(text []byte) (count int) {
	for count < len(text) && (text[count] == ' ' || text[count] == '\t') {
		count++
	}
	return count
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

// startsEscape says that text's first byte makes its second an ordinary one. Before anything that
// is ordinary already, as in \N or C:\dir, the escape stands for itself.
func (d *dialect) startsEscape(text []byte) bool {
	return text[0] == d.escape && d.escape != none && len(text) > 1 &&
		(text[1] == d.escape || text[1] == d.quote || isLineEnd(text[1]) || d.delimiterAt(text[1:]) > 0 ||
			d.family == hiveFamily && (text[1] == itemDelimiter || text[1] == partDelimiter))
}

// closingQuote finds the quote that matches the one at open, or returns len(data).
func (d *dialect) closingQuote(data []byte, open int) int {
	escape := cmp.Or(d.sparkEscape, d.escape)
	for from := open + 1; ; {
		at := indexFrom(data, from, d.quote)
		escapes := 0
		for escape != none && at-escapes > from && data[at-escapes-1] == escape {
			escapes++
		}
		switch {
		case at == len(data):
			return at
		case escapes%2 == 1:
			from = at + 1
		case at+1 < len(data) && data[at+1] == d.quote:
			from = at + 2
		default:
			return at
		}
	}
}

// indexFrom returns len(data) where there is no match.
func indexFrom(data []byte, from int, wanted byte) int {
	if i := bytes.IndexByte(data[from:], wanted); i >= 0 {
		return from + i
	}
	return len(data)
}

const everyByte = 0x0101010101010101

func load(text []byte, at int) uint64 { return binary.LittleEndian.Uint64(text[at : at+8]) }

// cellEnd finds the end of a cell that is not quoted.
func cellEnd(record []byte, at int, delimiter byte) int {
	// Cells are mostly too short to repay a call of bytes.IndexByte.
	for stop := min(at+32, len(record)); at < stop; at += 8 {
		word := load(record, at) ^ uint64(delimiter)*everyByte
		if matches := (word - everyByte) &^ word & (0x80 * everyByte); matches != 0 {
			return min(at+bits.TrailingZeros64(matches)/8, len(record))
		}
	}
	return indexFrom(record, min(at, len(record)), delimiter)
}

// walk finds the next delimiter or line end that is not escaped, and the delimiter's size.
func (d *dialect) walk(data []byte, at int) (end, size int) {
	for ; at < len(data) && !isLineEnd(data[at]); at++ {
		size = d.delimiterAt(data[at:])
		if size > 0 {
			break
		}
		if d.startsEscape(data[at:]) {
			at++
		}
	}
	return at, size
}

var (
	errAfterQuote = errors.New("text follows a closing quote")
	errOpenQuote  = errors.New("a quote opens here and never closes")
)

// quoteError adds the advice that fits the text, which starts with the row.
func (d *dialect) quoteError(fault error, text []byte) error {
	switch hasBackslash := bytes.Contains(text, []byte{'\\', d.quote}); {
	case d.sparkEscape != 0:
		return fmt.Errorf(`%w; give dialect="rfc4180" if quotes are doubled, as Spark's escape='"' has them, or delimiter= the writer's own`, fault)
	case hasBackslash && d.escape == none:
		return fmt.Errorf(`%w; give dialect="spark" if Spark wrote the file, escape="\\" if backslashes escape outside quotes too, or quote="" if quotes are ordinary text`, fault)
	default:
		return fmt.Errorf(`%w; give quote="" if quotes are ordinary text, or write a quote inside a quoted cell as ""`,
			fault)
	}
}

// cut returns the cell that starts at the given index of a row, and the start of the next cell,
// which is past len(row) after the last. The row has the decoders' padding.
func (d *dialect) cut(row []byte, start int) (cell []byte, next int, err error) {
	if start == len(row) || row[start] != d.quote {
		if d.isPlain() {
			end := cellEnd(row, start, d.delimiter)
			return row[start:end], end + 1, nil
		}
		end, size := d.walk(row, start)
		return row[start:end], d.nextCell(row, end, size), nil
	}
	end := d.closingQuote(row, start) + 1
	if end == len(row) {
		return row[start:], end + 1, nil
	}
	if end < len(row) {
		if size := d.delimiterAt(row[end:]); size > 0 {
			return row[start:end], d.nextCell(row, end, size), nil
		}
	}
	return nil, len(row) + 1, d.quoteError(errAfterQuote, row)
}

// nextCell takes a cell's end and the size of any delimiter there. Aligned rows may end in spaces.
func (d *dialect) nextCell(row []byte, end, size int) int {
	if size == 0 || end+size == len(row) && d.all == anySpaces {
		return end + size + 1
	}
	return end + size
}

func (d *dialect) isQuoted(cell []byte) bool { return len(cell) > 0 && cell[0] == d.quote }

// unquote returns a cell's text. If that is not a part of the cell, it is appended to scratch.
func (d *dialect) unquote(cell []byte, scratch *[]byte) []byte {
	quoted := d.isQuoted(cell)
	if quoted {
		cell = cell[1 : len(cell)-1]
	}
	if (!quoted || bytes.IndexByte(cell, d.quote) < 0) && (d.escape == none || bytes.IndexByte(cell, d.escape) < 0) &&
		(!quoted || !d.hasSparkEscape(cell)) {
		return cell
	}
	start := len(*scratch)
	for at := 0; at < len(cell); at++ {
		isMark := quoted && (cell[at] == d.quote || cell[at] == d.sparkEscape && d.sparkEscape != 0)
		if isMark && at+1 < len(cell) || d.startsEscape(cell[at:]) {
			at++
		}
		*scratch = append(*scratch, cell[at])
	}
	return (*scratch)[start:]
}

func padded(row []byte) []byte { return append(make([]byte, 0, len(row)+batch.Padding), row...) }

var errTooManyCells = fmt.Errorf("the row has more than %d cells", maxColumns)

// cells splits a row into the text of its cells, and says whether a quote is in a cell that is not
// quoted. It is for the rows that are looked at once.
func (d *dialect) cells(row []byte) (texts []string, hasStrayQuote bool, _ error) {
	row = padded(row) // the texts borrow this copy
	var scratch []byte
	for start := 0; start <= len(row); {
		cell, next, err := d.cut(row, start)
		if err != nil {
			return nil, false, err
		}
		if len(texts) == maxColumns {
			return nil, false, errTooManyCells
		}
		hasStrayQuote = hasStrayQuote || d.quote != none && bytes.IndexByte(cell, d.quote) > 0 && !d.isQuoted(cell)
		texts, start = append(texts, borrow(d.unquote(cell, &scratch))), next
	}
	return texts, hasStrayQuote, nil
}
