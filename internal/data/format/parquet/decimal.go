package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// A wide is a signed integer of 256 bits, with its highest word first. It is a decimal without its point. Package big
// would allocate for every value.
type wide [schema.MaxDecimalBytes / 8]uint64

func wideOf(number int64) wide {
	sign := uint64(number >> 63)
	return wide{sign, sign, sign, uint64(number)}
}

// readDecimal takes a little-endian integer, or the bytes of a big-endian one.
func readDecimal(value []byte, physical thrift.Type) (number wide, isValid bool) {
	switch {
	case physical == thrift.Int32:
		return wideOf(int64(int32(binary.LittleEndian.Uint32(value)))), true
	case physical == thrift.Int64:
		return wideOf(int64(binary.LittleEndian.Uint64(value))), true
	case len(value) == 0 || len(value) > schema.MaxDecimalBytes:
		return number, false
	}
	var whole [schema.MaxDecimalBytes]byte
	for i := 0; i < len(whole); i += 8 {
		binary.BigEndian.PutUint64(whole[i:], uint64(int8(value[0])>>7))
	}
	copy(whole[len(whole)-len(value):], value)
	for i := range number {
		number[i] = binary.BigEndian.Uint64(whole[8*i:])
	}
	return number, true
}

func (w wide) isNegative() bool { return int64(w[0]) < 0 }

func (w wide) asInt64() (_ int64, fits bool) { return int64(w[3]), w == wideOf(int64(w[3])) }

func (w wide) compare(other wide) int {
	w[0], other[0] = w[0]^1<<63, other[0]^1<<63
	return slices.Compare(w[:], other[:])
}

// appendText writes the number with so many digits after its point.
func (w wide) appendText(text []byte, scale int) []byte {
	if w.isNegative() {
		text = append(text, '-')
		var borrow uint64
		for i := len(w) - 1; i >= 0; i-- {
			w[i], borrow = bits.Sub64(0, w[i], borrow)
		}
	}
	const groupDigits, group = 19, 1e19
	var buffer [5 * groupDigits]byte
	at := len(buffer)
	for w != (wide{}) || len(buffer)-at <= scale {
		var rest uint64
		for i := range w {
			w[i], rest = bits.Div64(rest, w[i], group)
		}
		for range groupDigits {
			at--
			buffer[at], rest = '0'+byte(rest%10), rest/10
		}
	}
	point := len(buffer) - scale
	for buffer[at] == '0' && at < point-1 {
		at++
	}
	text = append(text, buffer[at:point]...)
	if scale > 0 {
		text = append(append(text, '.'), buffer[point:]...)
	}
	return text
}

// asFloat rounds correctly. Scratch has room for the number's text.
func (w wide) asFloat(scale int, scratch []byte) float64 {
	const exactPower = 22
	if small, fits := w.asInt64(); fits && isExactFloat(small) && scale <= exactPower {
		return float64(small) / math.Pow10(scale)
	}
	number, _ := strconv.ParseFloat(asString(w.appendText(scratch[:0], scale)), 64) // it has at most 77 digits
	return number
}

func isExactFloat(number int64) bool { return -1<<53 <= number && number <= 1<<53 }
