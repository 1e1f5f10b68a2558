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
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

const (
	// MaxRowBytes limits one row, so that an unclosed quote fails before it has swallowed a file.
	MaxRowBytes = 64 << 20
	// maxColumns bounds the memory that looking at a row takes.
	maxColumns = 1 << 20

	// NoByte stands for a special byte that a dialect lacks. No cell starts with it, and it is never outside quotes
	// unless it is escaped, so the hot loops need no test for it.
	NoByte = '\n'
	// ListSeparator joins a list into one string, so that a struct that holds the list stays comparable.
	ListSeparator = "\x00"
	// AnySpaces is the delimiter of aligned columns, as pandas spells it: a run of spaces and tabs.
	AnySpaces = `\s+`
)

// A Family is a set of rules for quotes, escapes and missing values. Users choose it with dialect=.
type Family uint8

// The families of dialects.
const (
	RFCFamily Family = iota
	SparkFamily
	HiveFamily
)

// A Dialect is what it takes to tell where cells and rows end.
type Dialect struct {
	// Delimiter is the delimiter of one byte that is looked for first, or NoByte.
	Delimiter byte
	// AllDelimiters is empty if Delimiter is the only one. Otherwise it has every delimiter, longest first, joined
	// by ListSeparator.
	AllDelimiters string
	// Quote and Escape are NoByte if the dialect has none.
	Quote, Escape byte
	// Comment starts the lines that are skipped, unless it is empty.
	Comment string

	Family Family
	// SparkEscape is an escape that counts only inside quotes, or 0.
	SparkEscape byte
	// MayBeUnquoted says that the writer may not have quoted at all, as many do not in files of tabs.
	MayBeUnquoted bool
}

// isPlain says that one byte separates cells, wherever it is outside quotes.
func (d *Dialect) isPlain() bool { return d.AllDelimiters == "" && d.Escape == NoByte }

// SplitsAtCommas says whether the comma is one of the delimiters.
func (d *Dialect) SplitsAtCommas() bool {
	return d.Delimiter == ',' || slices.Contains(strings.Split(d.AllDelimiters, ListSeparator), ",")
}

// delimiterAt gives the size of the delimiter with which text starts, or 0.
func (d *Dialect) delimiterAt(text []byte) int {
	if text[0] == d.Delimiter && d.Delimiter != NoByte {
		return 1
	}
	if d.AllDelimiters == AnySpaces {
		return leadingSpaces(text)
	}
	for rest := d.AllDelimiters; rest != ""; {
		var delimiter string
		delimiter, rest, _ = strings.Cut(rest, ListSeparator)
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
func (d *Dialect) startsEscape(text []byte) bool {
	return text[0] == d.Escape && d.Escape != NoByte && len(text) > 1 &&
		(text[1] == d.Escape || text[1] == d.Quote || isLineEnd(text[1]) || d.delimiterAt(text[1:]) > 0 ||
			d.Family == HiveFamily && (text[1] == itemDelimiter || text[1] == partDelimiter))
}

// closingQuote finds the quote that matches the one at open, or returns len(data).
func (d *Dialect) closingQuote(data []byte, open int) int {
	escape := cmp.Or(d.SparkEscape, d.Escape)
	for from := open + 1; ; {
		at := indexFrom(data, from, d.Quote)
		escapes := 0
		for escape != NoByte && at-escapes > from && data[at-escapes-1] == escape {
			escapes++
		}
		switch {
		case at == len(data):
			return at
		case escapes%2 == 1:
			from = at + 1
		case at+1 < len(data) && data[at+1] == d.Quote:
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

// scanToDelimiter finds the next delimiter or line end that is not escaped, and the delimiter's size.
func (d *Dialect) scanToDelimiter(data []byte, at int) (end, size int) {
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

// quoteError adds advice to a fault in the quotes of the row with which text starts.
func (d *Dialect) quoteError(fault error, text []byte) error {
	switch hasBackslash := bytes.Contains(text, []byte{'\\', d.Quote}); {
	case d.SparkEscape != 0:
		return fmt.Errorf(`%w; give dialect="rfc4180" if quotes are doubled, as Spark's escape='"' has them, `+
			`or delimiter= the writer's own`, fault)
	case hasBackslash && d.Escape == NoByte:
		return fmt.Errorf(`%w; give dialect="spark" if Spark wrote the file, `+
			`escape="\\" if backslashes escape outside quotes too, or quote="" if quotes are ordinary text`, fault)
	default:
		return fmt.Errorf(`%w; give quote="" if quotes are ordinary text, or write a quote inside a quoted cell as ""`,
			fault)
	}
}

// CutCell returns the cell that starts at the given index of a row, and the start of the next cell, which is past
// len(row) after the last. The row must have batch.Padding bytes of spare capacity.
func (d *Dialect) CutCell(row []byte, start int) (cell []byte, next int, err error) {
	if start == len(row) || row[start] != d.Quote {
		if d.isPlain() {
			end := cellEnd(row, start, d.Delimiter)
			return row[start:end], end + 1, nil
		}
		end, size := d.scanToDelimiter(row, start)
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

// nextCell returns the start of the cell after the one that ends at end, with a delimiter of the given size. Spaces at
// the end of an aligned row start no further cell.
func (d *Dialect) nextCell(row []byte, end, size int) int {
	if size == 0 || end+size == len(row) && d.AllDelimiters == AnySpaces {
		return end + size + 1
	}
	return end + size
}

// IsQuoted says whether a cell starts with the quote.
func (d *Dialect) IsQuoted(cell []byte) bool { return len(cell) > 0 && cell[0] == d.Quote }

// Unquote returns a cell's text. If that is not a part of the cell, it is appended to scratch. The cell must have
// batch.Padding bytes of spare capacity.
func (d *Dialect) Unquote(cell []byte, scratch *[]byte) []byte {
	if d.IsQuoted(cell) {
		return d.unescape(cell[1:len(cell)-1], true, scratch)
	}
	return d.unescape(cell, false, scratch)
}

// unescape is like Unquote for a cell, or an item of one, that lacks its enclosing quotes.
func (d *Dialect) unescape(cell []byte, quoted bool, scratch *[]byte) []byte {
	marks := kernel.Marks{Delimiter: d.Escape, OtherDelimiter: d.Escape, Quote: d.Escape}
	if quoted {
		marks.Quote, marks.OtherDelimiter = d.Quote, cmp.Or(d.SparkEscape, d.Quote)
	}
	start, copied := len(*scratch), 0
	for at := kernel.FirstMark(cell, marks); at+1 < len(cell); at += kernel.FirstMark(cell[at:], marks) {
		if quoted && (cell[at] == marks.Quote || cell[at] == marks.OtherDelimiter) || d.startsEscape(cell[at:]) {
			*scratch = append(*scratch, cell[copied:at]...)
			at++
			copied = at
		}
		at++
	}
	if copied == 0 {
		return cell
	}
	*scratch = append(*scratch, cell[copied:]...)
	return (*scratch)[start:]
}

func padded(row []byte) []byte { return append(make([]byte, 0, len(row)+batch.Padding), row...) }

// ErrTooManyCells is a row that is too wide to split.
var ErrTooManyCells = fmt.Errorf("the row has more than %d cells", maxColumns)

// SplitRow returns the text of a row's cells, and says whether a quote is in a cell that is not quoted. It allocates,
// so it is for samples and error messages, not for decoding.
func (d *Dialect) SplitRow(row []byte) (texts []string, hasStrayQuote bool, _ error) {
	row = padded(row) // the texts borrow this copy
	var scratch []byte
	for start := 0; start <= len(row); {
		cell, next, err := d.CutCell(row, start)
		if err != nil {
			return nil, false, err
		}
		if len(texts) == maxColumns {
			return nil, false, ErrTooManyCells
		}
		hasStrayQuote = hasStrayQuote || d.Quote != NoByte && bytes.IndexByte(cell, d.Quote) > 0 && !d.IsQuoted(cell)
		texts = append(texts, borrow(d.Unquote(cell, &scratch)))
		start = next
	}
	return texts, hasStrayQuote, nil
}
