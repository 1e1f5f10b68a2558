package kernel

import (
	"bytes"
	"math"
	"math/bits"
)

const (
	everyByte = 0x0101010101010101
	highBits  = 0x80 * everyByte
)

// matches sets the high bit of each byte of word that equals c.
func matches(word uint64, c byte) uint64 {
	word ^= uint64(c) * everyByte
	return ^(word&^highBits + 0x7f*everyByte | word) & highBits
}

// firstBytes has all bits of a word's first bytes set, up to 8 of them.
func firstBytes(count int) uint64 { return 1<<(8*uint(count)) - 1 }

func firstMarkPortable(text []byte, marks Marks) int {
	const window = 512 // so that a mark that the text lacks is not searched for to its end
	for at := 0; at < len(text); at += window {
		part, isFound := text[at:min(at+window, len(text))], false
		for _, mark := range [...]byte{marks.Delimiter, marks.OtherDelimiter, marks.Quote} {
			if found := bytes.IndexByte(part, mark); found >= 0 {
				part, isFound = part[:found], true
			}
		}
		if isFound {
			return at + len(part)
		}
	}
	return len(text)
}

func quotedLineEndPortable(text []byte, delimiter, quote byte) int {
	isOpen, before := false, delimiter
	for at, c := range text {
		switch {
		case c == quote && (isOpen || before == delimiter || before == quote):
			isOpen = !isOpen
		case (c == '\n' || c == '\r') && !isOpen:
			return at
		case c == '\n' || c == '\r' || c == quote:
			return len(text)
		}
		before = c
	}
	return len(text)
}

func delimitersPortable(text []byte, marks Marks, places []uint32) (count int, found Findings) {
	var quotes, all uint64
	for at := 0; at < len(text); at += 8 {
		word := Word(text, at) & firstBytes(min(len(text)-at, 8))
		quotes, all = quotes|matches(word, marks.Quote), all|word
		for hits := matches(word, marks.Delimiter) | matches(word, marks.OtherDelimiter); hits != 0; hits &= hits - 1 {
			if count == len(places) {
				return count + 1, 0
			}
			places[count] = uint32(at + bits.TrailingZeros64(hits)/8)
			count++
		}
	}
	if quotes != 0 {
		found |= FoundQuote
	}
	if all&highBits != 0 {
		found |= FoundNonASCII
	}
	return count, found
}

func quotedDelimitersPortable(text []byte, marks Marks, places []uint32) (count int, found Findings) {
	isOpen, before := false, marks.Delimiter
	for at, c := range text {
		hasJustClosed := !isOpen && before == marks.Quote
		switch {
		case c == marks.Quote:
			if hasJustClosed {
				found |= FoundDoubledQuote
			} else if !isOpen && before != marks.Delimiter && before != marks.OtherDelimiter {
				found |= FoundStrayQuote
			}
			isOpen, found = !isOpen, found|FoundQuote
		case !isOpen && (c == marks.Delimiter || c == marks.OtherDelimiter):
			if count == len(places) {
				return count + 1, 0
			}
			places[count] = uint32(at)
			count++
		case hasJustClosed:
			found |= FoundStrayQuote
		}
		if c >= 0x80 {
			found |= FoundNonASCII
		}
		before = c
	}
	if isOpen {
		found |= FoundStrayQuote
	}
	return count, found
}

func dropQuotesPortable(text []byte, quote byte) (size int) {
	isOpen, hasJustClosed := false, false
	for _, c := range text {
		text[size] = c
		if c != quote || hasJustClosed {
			size++
		}
		hasJustClosed = c == quote && isOpen
		isOpen = isOpen != (c == quote)
	}
	return size
}

func smallIntegersPortable(text []byte, marks Marks, out []uint16) (count int) {
	fourZeros := ('0' | uint64(marks.Delimiter)<<8) * 0x0001000100010001
	for at := 0; at <= len(text); count++ {
		word := Word(text, at)
		if word == fourZeros && count+4 <= len(out) && at+8 <= len(text) {
			*(*[4]uint16)(out[count:]) = [4]uint16{}
			at, count = at+8, count+3
			continue
		}
		digits := min(countDigits(word), len(text)-at)
		at += digits
		if digits == 0 || digits > 4 || count == len(out) ||
			at < len(text) && text[at] != marks.Delimiter && text[at] != marks.OtherDelimiter {
			return -1
		}
		out[count], at = uint16(digitsValue(word, digits)), at+1
	}
	return count
}

func isDigit(c byte) bool { return c-'0' < 10 }

// digitBytes sets the high bit of each byte of word that is a digit.
func digitBytes(word uint64) uint64 {
	word ^= '0' * everyByte
	return ^(word&^highBits + (0x80-10)*everyByte | word) & highBits
}

// codeAfterPortable gives the index before the first leading zero or lone E, as MayHoldCode defines them. An index from
// len(text)-2 on means that there is none.
func codeAfterPortable(text []byte) int {
	var before uint64
	for at := 0; at < len(text); at += 8 {
		twoBefore := Word(text, at)<<8 | before>>56
		before = Word(text, at)
		word := Word(text, at+1)
		exponentSigns := matches(twoBefore|0x20*everyByte, 'e') & (matches(before, '+') | matches(before, '-'))
		leadingZeros := matches(word, '0') &^ (digitBytes(before) | matches(before, '.') | exponentSigns)
		exponents := matches(word|0x20*everyByte, 'e') & digitBytes(before)
		if hits := (leadingZeros | exponents) & digitBytes(Word(text, at+2)); hits != 0 {
			return at + bits.TrailingZeros64(hits)/8
		}
	}
	return len(text)
}

func smallVarintsPortable(packed []byte, out []uint16) (count int) {
	for at := 0; at < len(packed); count++ {
		word := Word(packed, at)
		if word&highBits == 0 && at+8 <= len(packed) {
			for i, c := range packed[at : at+8] {
				out[count+i] = uint16(c)
			}
			at, count = at+8, count+7
			continue
		}
		continues := word >> 7 & 1
		at += 1 + int(continues)
		if at > len(packed) || continues&(word>>15) != 0 {
			return -1
		}
		out[count] = uint16(word&0x7f | word>>1&0x3f80&-continues)
	}
	return count
}

// nonDigits sets the high bit of each byte of word that is not a digit, and maybe of later ones.
func nonDigits(word uint64) uint64 {
	word ^= '0' * everyByte
	return (word | (word + (0x80-10)*everyByte)) & highBits
}

// countDigits gives the number of digits, up to 8, with which word starts.
func countDigits(word uint64) int { return bits.TrailingZeros64(nonDigits(word)) / 8 }

// digitsValue reads the first count bytes of word, 1 to 8 of them, as a decimal number.
func digitsValue(word uint64, count int) uint64 { return eightDigits(word << ((64 - 8*count) & 63)) }

func eightDigits(word uint64) uint64 {
	word = (word & (0x0f * everyByte) * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// scanDigits appends digits to value, which may overflow.
func scanDigits(cell []byte, at int, value uint64) (next int, _ uint64) {
	for {
		word := Word(cell, at)
		digits := min(countDigits(word), len(cell)-at)
		if digits == 0 {
			return at, value
		}
		at, value = at+digits, value*powersOfTen[digits]+digitsValue(word, digits)
		if digits < 8 {
			return at, value
		}
	}
}

func signOf(cell []byte) (negative int) {
	if len(cell) > 0 && cell[0] == '-' {
		negative = 1
	}
	return negative
}

// Integer reads a cell of up to 18 digits, which may be negative. The cell must have padding.
func Integer(cell []byte) (value int64, ok bool) {
	negative := signOf(cell)
	end, magnitude := scanDigits(cell, negative, 0)
	return int64(magnitude) ^ -int64(negative) + int64(negative), end == len(cell) && uint(end-negative-1) < 18
}

// A decimal is ±mantissa × 10^exponent. The mantissa has overflowed if there are more than 19 digits.
type decimal struct {
	mantissa, sign   uint64
	digits, exponent int
}

func scanDecimal(cell []byte, point byte) (number decimal, ok bool) {
	start := signOf(cell)
	end, mantissa := scanDigits(cell, start, 0)
	digits, exponent := end-start, 0
	hasNoWholePart := mantissa == 0 && digits == 1 // that zero cannot make the mantissa overflow
	if end < len(cell) && cell[end] == point {
		fraction := end + 1
		end, mantissa = scanDigits(cell, fraction, mantissa)
		digits, exponent = digits+end-fraction, fraction-end
		for at := fraction - 1; hasNoWholePart && digits > 19 && (at < fraction || cell[at] == '0'); at++ {
			digits--
		}
	}
	if end+1 < len(cell) && cell[end]|0x20 == 'e' {
		first, direction := end+1, 1
		if c := cell[first]; c == '-' || c == '+' {
			first, direction = first+1, ','-int(c) // ',' lies between '+' and '-'
		}
		var written uint64
		end, written = scanDigits(cell, first, 0)
		if end == first || end > first+3 {
			return decimal{}, false
		}
		exponent += direction * int(written)
	}
	return decimal{mantissa, uint64(start) << 63, digits, exponent}, digits > 0 && end == len(cell)
}

// A product in float64 is off by a few units in its last place. That matters only next to the
// midpoint of two float32 values, which the 29 bits that float32 drops reveal.
const midpoint, margin = 1 << 28, 16

var declinedFloat = float32(math.NaN())

func floatsPortable(text []byte, before, ends []uint32, point byte, out []float32) (hasDeclined bool) {
	for i := range out {
		number, ok := scanDecimal(text[before[i]+1:ends[i]], point)
		value := float64(number.mantissa) * math.Pow10(number.exponent)
		dropped := math.Float64bits(value) & (1<<29 - 1)
		isNormal := 0x1p-126 <= value && value <= math.MaxFloat32
		if !ok || number.digits > 19 || dropped-(midpoint-margin) <= 2*margin ||
			!isNormal && (value != 0 || number.mantissa != 0) {
			out[i], hasDeclined = declinedFloat, true
		} else {
			out[i] = float32(math.Float64frombits(math.Float64bits(value) | number.sign))
		}
	}
	return hasDeclined
}
