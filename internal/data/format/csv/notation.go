package csv

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

// A Notation is how a file writes numbers and missing values.
type Notation struct {
	// DecimalMark is 0 where the first rows do not tell.
	DecimalMark byte
	// IsDecimalStated says that the user gave the decimal mark.
	IsDecimalStated bool
	// Nulls, if HasNulls, are the user's spellings of a missing value, each between two ListSeparators.
	Nulls    string
	HasNulls bool
	// IsJava says that numbers are as Spark and Hive print them: with a point, and nothing between thousands.
	IsJava bool
	// HasPlusSigns says that the first rows have short signed numbers, such as the labels +1 and -1. A plus is then a
	// sign, and not the start of a telephone number.
	HasPlusSigns bool
}

// isStatedNull knows only the user's spellings. It applies to strings too, in which the usual spellings may be words.
func (n *Notation) isStatedNull(cell []byte) bool {
	for rest := n.Nulls; rest != ""; {
		var null string
		null, rest, _ = strings.Cut(rest, ListSeparator)
		if null == string(cell) {
			return true
		}
	}
	return len(cell) == 0
}

// IsNull says whether a cell is a missing number.
func (n *Notation) IsNull(cell []byte) bool {
	if n.HasNulls {
		return n.isStatedNull(cell)
	}
	switch string(cell) {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "None", `\N`:
		return true
	}
	return false
}

// hasNumberForNull says that a kernel would take a missing value, such as -999, for a number.
func (n *Notation) hasNumberForNull() bool {
	return slices.ContainsFunc(strings.Split(n.Nulls, ListSeparator), func(null string) bool {
		return (&Notation{}).KindOf(null) == NumberCell
	})
}

// A CellKind is a rough class of cell, by which a header is told from data.
type CellKind int

// The kinds of cell. Bools count as numbers.
const (
	MissingCell CellKind = iota
	NumberCell
	WordCell
)

// KindOf classifies a cell. A number with either decimal mark counts as a number.
func (n *Notation) KindOf(cell string) CellKind {
	cell, _, _ = strings.Cut(cell, string(itemDelimiter)) // a list is like its first item
	text := TrimSpace([]byte(cell))
	if n.IsNull(text) {
		return MissingCell
	}
	if _, isBool := parseBool(text); isBool || len(text) > 0 && leadingDigits(text) == len(text) {
		return NumberCell
	}
	if hasLetter(text) {
		return WordCell
	}
	if withPoint, withComma := NumberReadings(text); withPoint || withComma {
		return NumberCell
	}
	return WordCell
}

// hasLetter is a quick test for a letter that no number has, not even 1e5, inf or NaN.
func hasLetter(cell []byte) bool {
	mayBeNamed := len(cell) > 0 && leadingDigits(cell[len(cell)-1:]) == 0 && leadingDigits(cell) == 0 &&
		len(cell) <= len("+infinity")
	return !mayBeNamed && slices.ContainsFunc(cell, func(c byte) bool { return c|0x20 != 'e' && (c|0x20)-'a' < 26 })
}

// NumberReadings says whether a cell is a number if the decimal mark is a point, and if it is a comma.
func NumberReadings(cell []byte) (withPoint, withComma bool) {
	reads := func(decimal byte) bool {
		plain, _, ok := appendPlain(nil, cell, decimal, decimal == '.')
		_, err := parseFloat(plain, 64)
		return ok && !errors.Is(err, errNotNumber)
	}
	withPoint = reads('.')
	if !bytes.ContainsAny(cell, ".,") {
		return withPoint, withPoint
	}
	return withPoint, reads(',')
}

// appendPlain appends a number, with a decimal point and without the marks between its thousands. It returns how many
// of those marks there were, and whether all were in their places. A decimal mark without a digit after it counts only
// if isTrusted, since "5," is no sign of decimal commas.
func appendPlain(plain, cell []byte, decimal byte, isTrusted bool) (_ []byte, groups int, ok bool) {
	thousands := '.' + ',' - decimal
	at := 0
	if len(cell) > 0 && (cell[0] == '-' || cell[0] == '+') {
		at++
	}
	leading := leadingDigits(cell[at:])
	canGroup := 1 <= leading && leading <= 3 && cell[at] != '0'
	at += leading
	plain = append(plain, cell[:at]...)
	for ; canGroup && at < len(cell) && cell[at] == thousands && leadingDigits(cell[at+1:]) == 3; at += 4 {
		plain = append(plain, cell[at+1:at+4]...)
		groups++
	}
	if at < len(cell) && cell[at] == decimal && (isTrusted || leadingDigits(cell[at+1:]) > 0) {
		plain = append(plain, '.')
		at++
	}
	return append(plain, cell[at:]...), groups, !bytes.ContainsAny(cell[at:], ".,")
}

func leadingDigits(text []byte) (count int) {
	for count < len(text) && text[count]-'0' < 10 {
		count++
	}
	return count
}

var errCommaInNumber = errors.New(
	`has a comma, which Spark's and Hive's numbers never do; if it is a number, give decimal="," or decimal="."`)

var errAmbiguousMark = errors.New(
	`has a mark that could be decimal or stand between thousands; say which with decimal="," or decimal="."`)

// standardise returns a number as strconv reads it. If that differs, it is appended to scratch.
func (n *Notation) standardise(cell []byte, scratch *[]byte) ([]byte, error) {
	if bytes.IndexByte(cell, ',') < 0 && (n.DecimalMark != ',' || bytes.IndexByte(cell, '.') < 0) {
		return cell, nil
	}
	if n.IsJava {
		return nil, errCommaInNumber
	}
	decimal := n.DecimalMark
	if decimal == 0 {
		decimal = '.'
	}
	start := len(*scratch)
	plain, groups, ok := appendPlain(*scratch, cell, decimal, true)
	*scratch = plain
	// A lone mark separates thousands only if the user has stated the decimal mark: 1.234 may be a fraction from a
	// column that is written in another style.
	if ok && (n.IsDecimalStated || groups != 1 || bytes.IndexByte(cell, decimal) >= 0) {
		return plain[start:], nil
	}
	if withPoint, withComma := NumberReadings(cell); !withPoint && !withComma {
		return nil, errNotNumber
	}
	if n.DecimalMark != 0 && !ok {
		return nil, otherMarkError(n.DecimalMark)
	}
	return nil, errAmbiguousMark
}

// An otherMarkError is a number that does not have this decimal mark.
type otherMarkError byte

func (e otherMarkError) Error() string {
	return `does not have "` + string(e) +
		`" for its decimal mark, as the file is taken to; if that is wrong, give decimal=`
}
