package kernel

import (
	"math"
	"math/big"
	"math/bits"
)

func doublesPortable(text []byte, before, ends []uint32, point byte, out []float64) (hasDeclined bool) {
	for i := range out {
		out[i] = math.NaN()
		if number, ok := scanDecimal(text[before[i]+1:ends[i]], point); !ok {
			hasDeclined = true
		} else if magnitude, isCertain := number.nearestDouble(); isCertain {
			out[i] = math.Float64frombits(magnitude | number.sign)
		} else {
			hasDeclined = true
		}
	}
	return hasDeclined
}

// maxPower keeps every product far from the limits of float64.
const maxPower = 128

// A widePower is a power of ten: its first 128 bits, rounded down, times 2^(exponent-127).
type widePower struct {
	high, low uint64
	exponent  int
}

// widePowers starts at 10^-maxPower.
var widePowers [2*maxPower + 1]widePower

func init() {
	const scale = 4*maxPower + 128 // the least power still has 128 bits
	ten, power := big.NewInt(10), new(big.Int)
	dividend, divisor := new(big.Int).Lsh(big.NewInt(1), scale), new(big.Int).Exp(ten, big.NewInt(maxPower), nil)
	for i := range widePowers {
		length := power.Quo(dividend, divisor).BitLen()
		low := power.Rsh(power, uint(length-128)).Uint64()
		widePowers[i] = widePower{power.Rsh(power, 64).Uint64(), low, length - 1 - scale}
		dividend.Mul(dividend, ten)
	}
}

// nearestDouble rounds by Eisel and Lemire's method. The first 128 bits of the product are short by less than 2, which
// matters only next to the midpoint of two float64 values.
func (d decimal) nearestDouble() (magnitude uint64, isCertain bool) {
	if d.digits > 19 || d.exponent < -maxPower || d.exponent > maxPower {
		return 0, false
	}
	if d.mantissa == 0 {
		return 0, true
	}
	power, zeros := &widePowers[d.exponent+maxPower], bits.LeadingZeros64(d.mantissa)
	high, low := bits.Mul64(d.mantissa<<zeros, power.high)
	lower, _ := bits.Mul64(d.mantissa<<zeros, power.low)
	low, carry := bits.Add64(low, lower, 0)
	high += carry

	top := high >> 63
	half := uint64(1) << (9 + top)
	dropped := high & (2*half - 1)
	if dropped == half && low == 0 || dropped == half-1 && low >= math.MaxUint64-1 {
		return 0, false
	}
	// The leading bit of the 53 adds one to the exponent, and so does a carry out of them.
	exponent := uint64(1022+63+power.exponent-zeros) + top
	return exponent<<52 + (high>>(9+top)+1)>>1, true
}
