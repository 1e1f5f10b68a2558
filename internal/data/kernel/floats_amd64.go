package kernel

import (
	"math"
	"unsafe"
)

const (
	// Fewer than minFloatRun cells are read faster one by one. A floatRun holds maxFloatRun.
	minFloatRun, maxFloatRun = 4, 32
	// keptDigits fit a float64 exactly and, with their point, one 16-byte load.
	keptDigits = 15
	scaleBias  = 132
)

func (v variant) floats(text []byte, before, ends []uint32, point byte, out []float32) (hasDeclined bool) {
	for v != portable && len(out) >= minFloatRun {
		count := min(len(out), maxFloatRun)
		hasDeclined = floatRunAVX2(text, before, ends, point, out[:count]) || hasDeclined
		before, ends, out = before[count:], ends[count:], out[count:]
	}
	for len(out) > 0 {
		var taken int
		switch v {
		case avx512:
			taken = floatsAVX512(text, before, ends, point, out)
		case avx2:
			taken = floatsAVX2(text, before, ends, point, out)
		default:
			return floatsPortable(text, before, ends, point, out)
		}
		if taken < len(out) {
			out[taken] = declinedFloat
			hasDeclined = true
			taken++
		}
		before, ends, out = before[taken:], ends[taken:], out[taken:]
	}
	return hasDeclined
}

func (v variant) doubles(text []byte, before, ends []uint32, point byte, out []float64) (hasDeclined bool) {
	if v == portable {
		return doublesPortable(text, before, ends, point, out)
	}
	for at := 0; at < len(out); at++ {
		at += doublesAVX2(text, before[at:], ends[at:], point, out[at:])
		if at < len(out) {
			hasDeclined = doublesPortable(text, before[at:], ends[at:], point, out[at:at+1]) || hasDeclined
		}
	}
	return hasDeclined
}

// A floatRun is the layout of floatRunAVX2's frame.
type floatRun struct {
	// The first pass fills these. Heads and tails are a cell's first and last four bytes.
	starts, sizes, heads, tails, nonDigits, pointsAndZeros [maxFloatRun]uint32
	// The second fills these. goesOn is 1 if digits other than 0 may follow those that are kept.
	picks, scales, goesOn, signOrNaN [maxFloatRun]uint32
}

// This fails to compile unless a floatRun has the size that the assembly reserves, apart from 32 bytes to align it.
var _ [1280]byte = [unsafe.Sizeof(floatRun{})]byte{}

type laneConstants struct {
	one, three, longest, lowByte, floatBias, firstScale    [8]uint32
	minus, plus, comma, e, zeros, digitsToLeast, lastDigit [8]uint32
	// These join digits into ever larger groups.
	nibbles, pairs, fours, eights, sixteens [8]uint32
	// A float64 product is off by a few units in its last place, which the last two allow for.
	integerBias, justUnder, justOver float64
}

func everyLane(value uint32) [8]uint32 {
	return [8]uint32{value, value, value, value, value, value, value, value}
}

// Tables for the assembly.
var (
	lanes = laneConstants{
		one: everyLane(1), three: everyLane(3), longest: everyLane(30), lowByte: everyLane(0xff),
		floatBias: everyLane(127), firstScale: everyLane(scaleBias - keptDigits),
		minus: everyLane('-'), plus: everyLane('+'), comma: everyLane(','), e: everyLane('e'),
		zeros: everyLane(0x30303030), digitsToLeast: everyLane(0x50505050), lastDigit: everyLane(0x89898989),
		nibbles: everyLane(0x0f0f0f0f), pairs: everyLane(0x010a010a), fours: everyLane(1<<16 | 100),
		eights: everyLane(1<<16 | 10000), sixteens: everyLane(1e8),
		integerBias: 0x1p52, justUnder: 1 - 0x1p-48, justOver: 1 + 0x1p-48,
	}
	// digitPicks[whole][digits] is the shuffle that leaves out a mantissa's point, and what follows it.
	digitPicks [keptDigits + 1][keptDigits + 1][16]byte
	// window, from byte 32-n on, is a mask of n bytes.
	window [64]byte
	// scales[i] is 10^(i-scaleBias).
	scales       [256]float64
	groupWeights = [4]float64{1e24, 1e16, 1e8, 1}
)

func init() {
	for i := range scales {
		scales[i] = math.Pow10(i - scaleBias)
	}
	for i := range 32 {
		window[i] = 0xff
	}
	for whole := range digitPicks {
		for digits := range digitPicks[whole] {
			for lane := range digitPicks[whole][digits] {
				pick := byte(lane)
				if lane == 0 || lane > digits {
					pick = 0x80
				} else if lane <= whole {
					pick--
				}
				digitPicks[whole][digits][lane] = pick
			}
		}
	}
}

// This and the next two return how many cells they have taken before the first that they decline.
//
//go:noescape
func floatsAVX2(text []byte, before, ends []uint32, point byte, out []float32) int

//go:noescape
func floatsAVX512(text []byte, before, ends []uint32, point byte, out []float32) int

//go:noescape
func doublesAVX2(text []byte, before, ends []uint32, point byte, out []float64) int

//go:noescape
func floatRunAVX2(text []byte, before, ends []uint32, point byte, out []float32) bool
