package csv

import (
	"bytes"
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"unsafe"
)

// These errors complete a sentence that starts with the cell.
var (
	errNotNumber  = errors.New("is not a number")
	errNotInteger = errors.New("is not an integer")
	errRange      = errors.New("is too large for its dtype")
)

// TrimSpace removes the spaces and tabs around a cell.
func TrimSpace(cell []byte) []byte {
	for len(cell) > 0 && (cell[0] == ' ' || cell[0] == '\t') {
		cell = cell[1:]
	}
	for len(cell) > 0 && (cell[len(cell)-1] == ' ' || cell[len(cell)-1] == '\t') {
		cell = cell[:len(cell)-1]
	}
	return cell
}

func parseBool(cell []byte) (value int64, ok bool) {
	switch string(cell) {
	case "true", "True", "TRUE":
		return 1, true
	case "false", "False", "FALSE":
		return 0, true
	}
	return 0, false
}

// borrow returns a string that shares the cell's bytes. That is safe for strconv, which keeps no reference to its
// input, even in errors.
func borrow(cell []byte) string { return unsafe.String(unsafe.SliceData(cell), len(cell)) }

// parseInt also takes "7.0", as pandas writes an integer column that has gaps.
func parseInt(cell []byte) (int64, error) {
	if whole, fraction, found := bytes.Cut(cell, []byte(".")); found && len(bytes.TrimLeft(fraction, "0")) == 0 {
		cell = whole
	}
	value, err := strconv.ParseInt(borrow(cell), 10, 64)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	default:
		return parseScientific(cell)
	}
}

var scientific = regexp.MustCompile(`^[-+]?\d{1,19}(\.\d{1,19})?[eE]\+?\d{1,2}$`)

// parseScientific takes "1e+05", as R writes a round integer.
func parseScientific(cell []byte) (int64, error) {
	if !scientific.Match(cell) {
		return 0, errNotInteger
	}
	value, _ := new(big.Rat).SetString(string(cell))
	switch {
	case !value.IsInt():
		return 0, errNotInteger
	case !value.Num().IsInt64():
		return 0, errRange
	default:
		return value.Num().Int64(), nil
	}
}

func parseFloat(cell []byte, bits int) (float64, error) {
	// Hexadecimal floats and digit separators are Go's syntax, not a data file's.
	if bytes.ContainsAny(cell, "xX_") {
		return 0, errNotNumber
	}
	value, err := strconv.ParseFloat(borrow(cell), bits)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	default:
		return 0, errNotNumber
	}
}
