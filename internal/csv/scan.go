package csv

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"
)

// The scanners are the hot loops. Each takes plainly written cells eight bytes at a time, and
// stops before the first cell that is anything else. They load into the record's padding, but
// nothing that they find there counts.

const everyByte = 0x0101010101010101

func load(record []byte, at int) uint64 { return binary.LittleEndian.Uint64(record[at : at+8]) }

// countDigits gives the number of digits, up to 8, with which word starts.
func countDigits(word uint64) int {
	digits := word ^ '0'*everyByte
	return bits.TrailingZeros64((digits|(digits+(0x80-10)*everyByte))&(0x80*everyByte)) / 8
}

// digitsValue reads the first count bytes of word, 1 to 8 of them, as a decimal number.
func digitsValue(word uint64, count int) uint64 {
	word = (word & (0x0f * everyByte)) << ((64 - 8*count) & 63)
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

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

// scanInts fills out with unsigned integers of up to seven digits.
func scanInts[T uint8 | int32 | int64](record []byte, at int, delimiter byte, limit uint64, out []T) (next, count int) {
	fourZeros := ('0' | uint64(delimiter)<<8) * 0x0001000100010001
	for count < len(out) && at < len(record) {
		word := load(record, at)
		if word == fourZeros && count+4 <= len(out) && at+8 <= len(record) {
			*(*[4]T)(out[count:]) = [4]T{}
			at, count = at+8, count+4
			continue
		}
		digits := countDigits(word)
		if at+digits >= len(record) {
			digits = len(record) - at
		} else if digits == 0 || digits == 8 || byte(word>>(8*digits&63)) != delimiter {
			break
		}
		value := digitsValue(word, digits)
		if value > limit {
			break
		}
		out[count] = T(value)
		at, count = at+digits+1, count+1
	}
	return at, count
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// scanDigits appends digits to value, which may overflow.
func scanDigits(record []byte, at int, value uint64) (next int, _ uint64) {
	for {
		word := load(record, at)
		digits := min(countDigits(word), len(record)-at)
		if digits == 0 {
			return at, value
		}
		at, value = at+digits, value*powersOfTen[digits]+digitsValue(word, digits)
		if digits < 8 {
			return at, value
		}
	}
}

// scanFloats fills out with decimal numbers of up to 19 digits, correctly rounded.
func scanFloats[T float32 | float64](record []byte, at int, delimiter, point byte, out []T) (next, count int) {
	for count < len(out) && at < len(record) {
		start, sign := at, uint64(0)
		if record[at] == '-' {
			sign = 1
		}
		start += int(sign)
		end, mantissa := scanDigits(record, start, 0)
		digits, exponent := end-start, 0
		if end < len(record) && record[end] == point {
			fraction := end + 1
			end, mantissa = scanDigits(record, fraction, mantissa)
			digits, exponent = digits+end-fraction, fraction-end
		}
		if end+1 < len(record) && record[end]|0x20 == 'e' {
			start, direction := end+1, 1
			if c := record[start]; c == '-' || c == '+' {
				start, direction = start+1, ','-int(c) // ',' lies between '+' and '-'
			}
			var written uint64
			if end, written = scanDigits(record, start, 0); end == start || end > start+3 {
				break
			}
			exponent += direction * int(written)
		}
		if digits == 0 || digits > 19 || end < len(record) && record[end] != delimiter {
			break
		}
		value, exact := scale(mantissa, exponent, unsafe.Sizeof(out[0]) == 4)
		if !exact {
			break
		}
		out[count] = T(math.Float64frombits(math.Float64bits(value) | sign<<63))
		at, count = end+1, count+1
	}
	return at, count
}

// scale computes mantissa × 10^exponent, and says whether rounding that to the wanted precision
// gives what rounding the true value would.
func scale(mantissa uint64, exponent int, single bool) (value float64, exact bool) {
	if mantissa == 0 {
		return 0, true
	}
	if !single {
		// Both operands are exact, so the one operation rounds correctly.
		if exact = mantissa < 1<<53 && -22 <= exponent && exponent <= 22; exponent < 0 {
			return float64(mantissa) / math.Pow10(-exponent), exact
		}
		return float64(mantissa) * math.Pow10(exponent), exact
	}
	// The product is off by a few units in its last place. That matters only next to the midpoint
	// of two float32 values, which the 29 bits that float32 drops reveal.
	const midpoint, margin = 1 << 28, 16
	value = float64(mantissa) * math.Pow10(exponent)
	dropped := math.Float64bits(value) & (1<<29 - 1)
	return value, dropped-(midpoint-margin) > 2*margin && 0x1p-126 <= value && value <= math.MaxFloat32
}
