package inflate

import (
	"errors"
	"math/bits"
)

const (
	maxCodeBits = 15
	// The fixed codes have two symbols more in each alphabet than may be used.
	literalSymbols  = 288
	distanceSymbols = 32

	literalRootBits  = 11
	distanceRootBits = 8
)

var errCode = errors.New("a block's code lengths make no Huffman code")

// An entry says all there is to know about the code that some bits start with:
//
//	bits  0-7   the size of the code and its extra bits together
//	      8-13  the size of the code alone
//	      14    isLink
//	      15    isSpecial
//	      16-30 the base: a literal, the least length or distance, or where a subtable starts
//	      31    isLiteral
//
// The sizes lie where a shift instruction can take them without a mask.
type entry uint32

const (
	codeBitsShift = 8
	baseShift     = 16

	isLink    = 1 << 14
	isSpecial = 1 << 15
	isLiteral = 1 << 31

	invalid    entry = isSpecial
	endOfBlock entry = isSpecial | 1<<baseShift
)

func meaning(base, extraBits int) entry { return entry(base<<baseShift | extraBits) }

func (e entry) withCodeOf(size int) entry { return e + entry(size<<codeBitsShift|size) }

func (e entry) totalBits() int { return int(e & 63) }

func (e entry) extraBits() int { return e.totalBits() - int(e>>codeBitsShift&63) }

func (e entry) base() int { return int(e &^ isLiteral >> baseShift) }

func (e entry) isInvalid() bool { return e&endOfBlock == invalid }

// value adds the extra bits to the base. The input starts with the code.
func (e entry) value(input uint64) int {
	return e.base() + int(input&(1<<(e&63)-1)>>(e>>codeBitsShift&63))
}

// A table has a root, indexed by the input's first bits, and subtables for longer codes, indexed by
// the rest of maxCodeBits. Codes that share a subtable number at least two, which bounds the size.
// The distances have larger subtables, but need less room in all.
type table [1<<literalRootBits + literalSymbols/2<<(maxCodeBits-literalRootBits)]entry

func (t *table) lookUp(input uint64, rootBits int) entry {
	found := t[input&(1<<rootBits-1)]
	if found&isLink != 0 {
		return t[found.base()+int(input&(1<<maxCodeBits-1)>>rootBits)]
	}
	return found
}

// build makes the table of the canonical code in which symbol i has sizes[i] bits.
func (t *table) build(sizes []uint8, meanings []entry, rootBits int) error {
	var counts [maxCodeBits + 1]int
	for _, size := range sizes {
		counts[size]++
	}
	if !isUsable(&counts) {
		return errCode
	}
	var sorted [literalSymbols]entry
	var next [maxCodeBits + 1]int
	for size := 1; size < maxCodeBits; size++ {
		next[size+1] = next[size] + counts[size]
	}
	for symbol, size := range sizes {
		if size > 0 {
			sorted[next[size]] = meanings[symbol].withCodeOf(int(size))
			next[size]++
		}
	}

	// The root doubles with each size, so a short code is written once and then copied in bulk.
	t[0] = invalid
	var code uint16 // in the highest bits, so that it stays the same as the size grows
	symbols := sorted[:]
	for size := 1; size <= rootBits; size++ {
		copy(t[1<<(size-1):], t[:1<<(size-1)])
		for _, symbol := range symbols[:counts[size]] {
			t[bits.Reverse16(code)] = symbol
			code += 1 << (16 - size)
		}
		symbols = symbols[counts[size]:]
	}

	var subtable []entry
	free := 1 << rootBits
	for size := rootBits + 1; size <= maxCodeBits; size++ {
		for _, symbol := range symbols[:counts[size]] {
			index := int(bits.Reverse16(code))
			if index>>rootBits == 0 {
				t[index] = meaning(free, 0) | isSpecial | isLink
				subtable = t[free:][:1<<(maxCodeBits-rootBits)]
				free += len(subtable)
			}
			for at := index >> rootBits; at < len(subtable); at += 1 << (size - rootBits) {
				subtable[at] = symbol
			}
			code += 1 << (16 - size)
		}
		symbols = symbols[counts[size]:]
	}
	return nil
}

// isUsable accepts a complete code and, as zlib does, an empty one or a lone code of one bit.
func isUsable(counts *[maxCodeBits + 1]int) bool {
	const whole = 1 << maxCodeBits
	covered := 0
	for size := 1; size <= maxCodeBits; size++ {
		covered += counts[size] * (whole >> size)
	}
	return covered == whole || covered == 0 || covered == whole/2 && counts[1] == 1
}
