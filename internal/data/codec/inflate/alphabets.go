package inflate

import (
	"bytes"
	"slices"
	"sync"
)

const (
	maxLength = 258

	usableLiteralSymbols  = 286
	usableDistanceSymbols = 30
)

// codes are the two Huffman codes of a block. The first is for lengths as well as literals.
type codes struct{ literals, distances table }

var (
	literalMeanings = slices.Concat(
		ranges(isLiteral, 0, 256, 256),
		[]entry{endOfBlock},
		ranges(0, 3, 28, 4),
		[]entry{meaning(maxLength, 0), invalid, invalid},
	)
	distanceMeanings = append(ranges(0, 1, usableDistanceSymbols, 2), invalid, invalid)

	// sizeMeanings are for the code in which a block's header gives the sizes of the other two.
	// A literal is a size, and the rest say how often to repeat one.
	sizeMeanings = append(ranges(isLiteral, 0, maxCodeBits+1, maxCodeBits+1),
		meaning(3, repeatLastExtraBits), meaning(3, 3), meaning(11, 7))
)

// repeatLastExtraBits mark the symbol that repeats the last size. The other two repeat zero.
const repeatLastExtraBits = 2

// ranges returns symbols for adjoining ranges of values. After two groups of symbols without extra
// bits, each group has one more than the last.
func ranges(flags entry, first, count, groupSize int) []entry {
	meanings := make([]entry, count)
	for i := range meanings {
		extraBits := max(0, i/groupSize-1)
		meanings[i] = flags | meaning(first, extraBits)
		first += 1 << extraBits
	}
	return meanings
}

func (c *codes) build(literalSizes, distanceSizes []uint8) error {
	if err := c.literals.build(literalSizes, literalMeanings, literalRootBits); err != nil {
		return err
	}
	return c.distances.build(distanceSizes, distanceMeanings, distanceRootBits)
}

var fixedCodes = sync.OnceValues(func() (*codes, error) {
	run := func(size uint8, count int) []uint8 { return bytes.Repeat([]uint8{size}, count) }
	fixed := new(codes)
	return fixed, fixed.build(slices.Concat(run(8, 144), run(9, 112), run(7, 24), run(8, 8)), run(5, distanceSymbols))
})
