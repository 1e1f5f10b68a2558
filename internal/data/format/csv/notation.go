package csv

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

// A notation is how a file writes numbers and missing values.
type notation struct {
	// decimal is 0 where the first rows do not tell. Stated says that the user has.
	decimal byte
	stated  bool
	// nulls, if hasNulls, are the user's spellings of a missing value, each between separators.
	nulls    string
	hasNulls bool
	// isJava says that numbers are as Spark and Hive print them: with a point, and nothing between thousands.
	isJava bool
	// hasPlusSigns says that the first rows show a plus to be a sign, as either of the labels +1 and -1 does.
	hasPlusSigns bool
}

func newNotation(options Options) notation {
	n := notation{hasNulls: options.NullValues != nil, stated: options.Decimal != ""}
	if n.hasNulls {
		n.nulls = separator + strings.Join(options.NullValues, separator) + separator
	}
	if n.stated {
		n.decimal = options.Decimal[0]
	}
	return n
}

// isStatedNull applies to strings too, where the usual spellings may well be words.
func (n *notation) isStatedNull(cell []byte) bool {
	for rest := n.nulls; rest != ""; {
		var null string
		null, rest, _ = strings.Cut(rest, separator)
		if null == string(cell) {
			return true
		}
	}
	return len(cell) == 0
}

func (n *notation) isNull(cell []byte) bool {
	if n.hasNulls {
		return n.isStatedNull(cell)
	}
	switch string(cell) {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "None", `\N`:
		return true
	}
	return false
}

// hasNumberForNull says that a kernel would take a missing value, such as -999, for a number.
func (n *notation) hasNumberForNull() bool {
	return slices.ContainsFunc(strings.Split(n.nulls, separator), func(null string) bool {
		return (&notation{}).kindOf(null) == numberCell
	})
}

type cellKind int

const (
	missingCell cellKind = iota
	numberCell
	wordCell
)

// kindOf takes a number in any notation for one.
func (n *notation) kindOf(cell string) cellKind {
	cell, _, _ = strings.Cut(cell, string(itemDelimiter)) // a list is like its first item
	text := trimSpace([]byte(cell))
	if n.isNull(text) {
		return missingCell
	}
	if _, isBool := parseBool(text); isBool || len(text) > 0 && leadingDigits(text) == len(text) {
		return numberCell
	}
	if hasLetter(text) {
		return wordCell
	}
	if withPoint, withComma := readings(text); withPoint || withComma {
		return numberCell
	}
	return wordCell
}

// hasLetter is a quick look for one that no number has, not even 1e5, inf or NaN.
func hasLetter(cell []byte) bool {
	mayBeNamed := len(cell) > 0 && leadingDigits(cell[len(cell)-1:]) == 0 && leadingDigits(cell) == 0 &&
		len(cell) <= len("+infinity")
	return !mayBeNamed && slices.ContainsFunc(cell, func(c byte) bool { return c|0x20 != 'e' && (c|0x20)-'a' < 26 })
}

// readings says under which decimal marks cell is a number.
func readings(cell []byte) (withPoint, withComma bool) {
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

// appendPlain appends a number with a decimal point and without the marks between its thousands.
// It says how many of those there were, and whether they were in their places. A mark without a
// digit after it counts only if it is trusted, since "5," is no sign of decimal commas.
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
		plain, groups = append(plain, cell[at+1:at+4]...), groups+1
	}
	if at < len(cell) && cell[at] == decimal && (isTrusted || leadingDigits(cell[at+1:]) > 0) {
		plain, at = append(plain, '.'), at+1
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

var errMarkInDoubt = errors.New(
	`has a mark that could be decimal or stand between thousands; say which with decimal="," or decimal="."`)

// standardise returns a number as strconv reads it. If that differs, it is appended to scratch.
func (n *notation) standardise(cell []byte, scratch *[]byte) ([]byte, error) {
	if bytes.IndexByte(cell, ',') < 0 && (n.decimal != ',' || bytes.IndexByte(cell, '.') < 0) {
		return cell, nil
	}
	if n.isJava {
		return nil, errCommaInNumber
	}
	decimal := n.decimal
	if decimal == 0 {
		decimal = '.'
	}
	start := len(*scratch)
	plain, groups, ok := appendPlain(*scratch, cell, decimal, true)
	*scratch = plain
	// One mark alone is a thousands mark only on the user's word: 1.234 may be another column's style.
	if ok && (n.stated || groups != 1 || bytes.IndexByte(cell, decimal) >= 0) {
		return plain[start:], nil
	}
	if withPoint, withComma := readings(cell); !withPoint && !withComma {
		return nil, errNotNumber
	}
	if n.decimal != 0 && !ok {
		return nil, otherMarkError(n.decimal)
	}
	return nil, errMarkInDoubt
}

// An otherMarkError is a number that does not have this decimal mark.
type otherMarkError byte

func (e otherMarkError) Error() string {
	return `does not have "` + string(e) +
		`" for its decimal mark, as the file is taken to; if that is wrong, give decimal=`
}

// findDecimal looks for numbers that can be read in one way only. Either says that some can be read in both.
func (n *notation) findDecimal(rows [][]string, columns map[int]bool) (point, comma, either bool) {
	for _, row := range rows {
		for column, cell := range row {
			if columns[column] && strings.ContainsAny(cell, ".,") && !n.isNull([]byte(cell)) {
				withPoint, withComma := readings(trimSpace([]byte(cell)))
				point, comma = point || withPoint && !withComma, comma || withComma && !withPoint
				either = either || withPoint && withComma
			}
		}
	}
	return point, comma, either
}
