package summary

import (
	"math"
	"math/big"
	"math/bits"
)

// maxAdded is how many numbers an adder takes at a time. That many mantissas of 53 bits fit an int64.
const maxAdded = 1 << 10

// An exact is the number Digits × 2^Exponent.
type exact struct {
	Digits   big.Int
	Exponent int
}

// add changes the other's digits.
func (e *exact) add(other *exact) {
	switch {
	case other.Digits.Sign() == 0:
		return
	case e.Digits.Sign() == 0:
		e.Exponent = other.Exponent
	case other.Exponent < e.Exponent:
		e.Digits.Lsh(&e.Digits, uint(e.Exponent-other.Exponent))
		e.Exponent = other.Exponent
	default:
		other.Digits.Lsh(&other.Digits, uint(other.Exponent-e.Exponent))
	}
	e.Digits.Add(&e.Digits, &other.Digits)
}

func (e *exact) setSigned(digits int64, exponent int) *exact {
	e.Digits.SetInt64(digits)
	e.Exponent = exponent
	return e
}

// setWords takes the least significant word first.
func (e *exact) setWords(exponent int, words ...uint64) *exact {
	digits := e.Digits.Bits()[:0]
	for _, word := range words {
		digits = append(digits, big.Word(word))
	}
	e.Digits.SetBits(digits)
	e.Exponent = exponent
	return e
}

// A big.Word must hold a uint64.
const _ = big.Word(math.MaxUint64)

func (e *exact) over(divisor int64) *big.Rat {
	numerator := new(big.Int).Lsh(&e.Digits, uint(max(e.Exponent, 0)))
	denominator := new(big.Int).Lsh(big.NewInt(divisor), uint(max(-e.Exponent, 0)))
	return new(big.Rat).SetFrac(numerator, denominator)
}

// moments describe the numbers in one element of a feature, apart from NaN. The fields are exported for gob.
type moments struct {
	Count int64
	// Integers have the first pair of extremes, and floats the bits of theirs in the second. Gob would drop the sign of
	// a float's zero.
	MinInt, MaxInt     int64
	MinFloat, MaxFloat uint64
	// The sums leave out infinities.
	Sum, Squares exact
}

func (m *moments) floatExtremes() (least, greatest float64) {
	return math.Float64frombits(m.MinFloat), math.Float64frombits(m.MaxFloat)
}

func (m *moments) setFloatExtremes(least, greatest float64) {
	m.MinFloat, m.MaxFloat = math.Float64bits(least), math.Float64bits(greatest)
}

// add changes the other's sums.
func (m *moments) add(other *moments) {
	if other.Count == 0 {
		return
	}
	if m.Count == 0 {
		m.MinInt, m.MaxInt, m.MinFloat, m.MaxFloat = other.MinInt, other.MaxInt, other.MinFloat, other.MaxFloat
	}
	m.Count += other.Count
	m.MinInt, m.MaxInt = min(m.MinInt, other.MinInt), max(m.MaxInt, other.MaxInt)
	least, greatest := m.floatExtremes()
	otherLeast, otherGreatest := other.floatExtremes()
	m.setFloatExtremes(min(least, otherLeast), max(greatest, otherGreatest))
	m.Sum.add(&other.Sum)
	m.Squares.add(&other.Squares)
}

// meanAndVariance rounds each once, to the nearest float64. The variance is the population's. Count must not be 0.
func (m *moments) meanAndVariance() (mean, variance float64) {
	if least, greatest := m.floatExtremes(); math.IsInf(least, 0) || math.IsInf(greatest, 0) {
		return least + greatest, math.NaN()
	}
	first, second := m.Sum.over(m.Count), m.Squares.over(m.Count)
	mean, _ = first.Float64()
	variance, _ = second.Sub(second, first.Mul(first, first)).Float64()
	return mean, variance
}

const (
	mantissaBits = 52
	exponents    = 1 << 11
	// exponentBias turns a float64's exponent field into the weight of its mantissa's last bit.
	exponentBias = 1075
)

// An adder finds the moments of up to maxAdded numbers. It sums in machine words, and so needs big numbers only once
// for each exponent that occurs. What it returns is valid until its next call.
type adder struct {
	bins   [exponents]bin
	found  moments
	addend exact
}

// A bin has the sums of the mantissas that have one exponent, and of their squares.
type bin struct {
	sum       int64
	low, high uint64
}

func (a *adder) reset() *moments {
	a.found.Count = 0
	a.found.Sum.setSigned(0, 0)
	a.found.Squares.setSigned(0, 0)
	return &a.found
}

func (a *adder) ofFloats(values []float64) *moments {
	found := a.reset()
	least, greatest := math.Inf(1), math.Inf(-1)
	first, last := exponents, 0
	for _, value := range values {
		if math.IsNaN(value) {
			continue
		}
		found.Count++
		least, greatest = min(least, value), max(greatest, value)
		if value == 0 || math.IsInf(value, 0) {
			continue
		}
		word := math.Float64bits(value)
		exponent, mantissa := int(word>>mantissaBits)%exponents, word%(1<<mantissaBits)
		if exponent == 0 { // it is subnormal
			exponent = 1
		} else {
			mantissa += 1 << mantissaBits
		}
		first, last = min(first, exponent), max(last, exponent)
		sums, sign := &a.bins[exponent], int64(word)>>63|1
		sums.sum += sign * int64(mantissa)
		high, low := bits.Mul64(mantissa, mantissa)
		low, carry := bits.Add64(sums.low, low, 0)
		sums.low, sums.high = low, sums.high+high+carry
	}
	for exponent := first; exponent <= last; exponent++ {
		if sums := &a.bins[exponent]; *sums != (bin{}) {
			found.Sum.add(a.addend.setSigned(sums.sum, exponent-exponentBias))
			found.Squares.add(a.addend.setWords(2*(exponent-exponentBias), sums.low, sums.high))
			*sums = bin{}
		}
	}
	found.MinInt, found.MaxInt = 0, 0
	found.setFloatExtremes(least, greatest)
	return found
}

func (a *adder) ofIntegers(values []int64) *moments {
	found := a.reset()
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	var lowHalves, highHalves int64
	var squares [3]uint64
	for _, value := range values {
		least, greatest = min(least, value), max(greatest, value)
		lowHalves += int64(uint32(value))
		highHalves += value >> 32
		size := uint64(max(value, -value)) // the least int64 is its own negative, which is right without a sign
		high, low := bits.Mul64(size, size)
		var carry uint64
		squares[0], carry = bits.Add64(squares[0], low, 0)
		squares[1], carry = bits.Add64(squares[1], high, carry)
		squares[2] += carry
	}
	found.Count, found.MinInt, found.MaxInt = int64(len(values)), least, greatest
	found.setFloatExtremes(0, 0)
	found.Sum.setSigned(lowHalves, 0).add(a.addend.setSigned(highHalves, 32))
	found.Squares.setWords(0, squares[:]...)
	return found
}
