// Package kernel holds the decoders' hot loops. Each but [RowPattern] has a version in portable Go, which is its
// specification, and on amd64 versions in AVX2 and AVX-512 that are chosen at run time.
//
// A kernel takes what is written plainly, and declines the rest, which the caller's general code then decodes. It may
// read Padding bytes past the end of its input, which never change its result, and may overwrite Slack elements past
// the end of its results. It never reads before the start of its input.
//
// Start with the exported functions in kernel.go, and their specifications in portable.go. The others are grouped by
// what they decode: the cells of one row (scatter.go), one column of a run of rows (column.go), a row of floats in
// a known pattern (pattern_amd64.go), and an Example's lone numbers (entries.go). Those that only move a table's values
// are in move.go, fields.go and interleave.go, and fingerprint.go hashes strings.
package kernel

import (
	"encoding/binary"
	"unsafe"
)

const (
	// Padding is the spare capacity that input must have.
	Padding = 64
	// Slack is the spare length that an output must have.
	Slack = 64
)

// A variant is an instruction set.
type variant int

const (
	portable variant = iota
	avx2
	avx512
)

var best = detect()

// Word loads the eight bytes at an index of text. It checks no bounds, so the caller must make sure that they lie
// within the text or its padding.
func Word(text []byte, at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(text)), at))[:])
}

// RequirePadding panics unless text has the spare capacity that Word and the kernels read.
func RequirePadding(text []byte) { _ = text[:len(text)+Padding] }

// Marks are the bytes that have a meaning in a row. A dialect with one delimiter gives it twice.
// None may be a digit or 0.
type Marks struct{ Delimiter, OtherDelimiter, Quote byte }

// Findings say what Delimiters has seen besides delimiters.
type Findings uint8

// A text's findings are the union of these.
const (
	FoundQuote Findings = 1 << iota
	FoundNonASCII
	// Only QuotedDelimiters tells these. A stray quote is one that neither encloses a cell nor is doubled inside one.
	FoundDoubledQuote
	FoundStrayQuote
)

// FirstMark gives the index of the first of the three marks in text, or its length.
func FirstMark(text []byte, marks Marks) int {
	RequirePadding(text)
	return best.firstMark(text, marks)
}

// QuotedLineEnd gives the index of the first CR or LF in text. It declines, by returning the text's length, if a quote
// is open there, or if an opening quote neither starts a cell nor follows another quote.
func QuotedLineEnd(text []byte, delimiter, quote byte) int {
	RequirePadding(text)
	return best.quotedLineEnd(text, delimiter, quote)
}

// Delimiters writes the index of each delimiter in text to places. If there are more than fit, it stops early, and
// returns a count that is above the room in places.
func Delimiters(text []byte, marks Marks, places []uint32) (count int, found Findings) {
	RequirePadding(text)
	return best.delimiters(text, marks, places[:len(places)-Slack])
}

// QuotedDelimiters is like Delimiters, but leaves out those between quotes. With a stray quote its places are void.
func QuotedDelimiters(text []byte, marks Marks, places []uint32) (count int, found Findings) {
	RequirePadding(text)
	return best.quotedDelimiters(text, marks, places[:len(places)-Slack])
}

// DropQuotes removes from text, in place, the quotes that enclose cells, and one of each two that are doubled inside
// them. It returns the length of what is left, and may overwrite the padding. No quote may be a stray one.
func DropQuotes(text []byte, quote byte) (size int) {
	RequirePadding(text)
	return best.dropQuotes(text, quote)
}

// SmallIntegers reads text that is nothing but cells of one to four digits. For any other text, or for more cells than
// out has room for, it returns -1.
func SmallIntegers(text []byte, marks Marks, out []uint16) (count int) {
	RequirePadding(text)
	return best.smallIntegers(text, marks, out[:len(out)-Slack])
}

// MayHoldCode says whether text may have an identifier that the other kernels would take for a number: digits after a
// leading zero, as in 007, or around a lone E, as in 12E5. A zero after a point or after an exponent's sign is not a
// leading one.
func MayHoldCode(text []byte) bool {
	RequirePadding(text)
	return len(text) > 1 && text[0] == '0' && isDigit(text[1]) || best.codeAfter(text) < len(text)-2
}

// SmallVarints reads whole varints of one or two bytes, or returns -1. Out must have an element for each byte, and
// Slack.
func SmallVarints(packed []byte, out []uint16) (count int) {
	RequirePadding(packed)
	return best.smallVarints(packed, out[:len(out)-Slack][:len(packed):len(out)-Slack])
}

// Cells locates cells in a text: cell i lies after Before[i] and before Ends[i]. For a cell at the start of the text,
// Before is math.MaxUint32, so that adding 1 gives 0.
type Cells struct{ Before, Ends []uint32 }

// Floats reads cells into out, correctly rounded, and gives NaN for those that it declines. The cells must lie within
// text, and out must have Slack in its capacity. Variants may differ in what they decline.
func Floats[T float32 | float64](text []byte, cells Cells, point byte, out []T) (hasDeclined bool) {
	RequirePadding(text)
	_ = out[:len(out)+Slack]
	before, ends, first := cells.Before[:len(out)], cells.Ends[:len(out)], unsafe.Pointer(unsafe.SliceData(out))
	if unsafe.Sizeof(T(0)) == 4 {
		return best.floats(text, before, ends, point, unsafe.Slice((*float32)(first), len(out)))
	}
	return best.doubles(text, before, ends, point, unsafe.Slice((*float64)(first), len(out)))
}

// A Number is a type that small integers can be converted to.
type Number interface {
	uint8 | int32 | int64 | float32 | float64
}

// Convert copies values to out, and returns the union of their bits, by which a caller can tell
// whether they all fit.
func Convert[T Number](out []T, values []uint16) (bits uint16) { return convert(out, values, false) }

// ConvertUncached is like Convert, and like [CopyUncached] goes around the cache. [Fence] must follow the last call.
func ConvertUncached[T Number](out []T, values []uint16) (bits uint16) {
	head := min(bytesToLine(unsafe.Pointer(unsafe.SliceData(out)))/int(unsafe.Sizeof(T(0))), len(values))
	return convert(out, values[:head], false) | convert(out[head:], values[head:], true)
}

func convert[T Number](out []T, values []uint16, isUncached bool) (bits uint16) {
	out = out[:len(values)]
	done := 0
	if len(values) >= convertStep {
		done, bits = convertMost(best, out, values, isUncached)
	}
	for i := done; i < len(values); i++ {
		out[i], bits = T(values[i]), bits|values[i]
	}
	return bits
}

const convertStep = 16
