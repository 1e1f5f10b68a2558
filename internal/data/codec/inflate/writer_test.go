package inflate

import (
	"bytes"
	"compress/flate"
	"math/rand/v2"
	"slices"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func deflated(plain []byte, level int) []byte {
	var stream bytes.Buffer
	encoder := must(flate.NewWriter(&stream, level))
	must(encoder.Write(plain))
	must(0, encoder.Close())
	return stream.Bytes()
}

// A writer makes streams by hand, such as no encoder would.
type writer struct {
	stream []byte
	bits   int
	// literals and distances are the open block's codes.
	literals, distances []codeword
	// plainAt[i] is how many plain bytes the stream's first i bytes hold.
	plainAt []int
	plain   int
}

type codeword struct{ bits, size int }

func canonical(sizes []int) []codeword {
	code, next := make([]codeword, len(sizes)), 0
	for size := 1; size <= 15; size++ {
		for symbol := range sizes {
			if sizes[symbol] == size {
				code[symbol] = codeword{next, size}
				next++
			}
		}
		next *= 2
	}
	return code
}

func (w *writer) field(value, size int) *writer {
	for i := range size {
		if w.bits%8 == 0 {
			w.stream, w.plainAt = append(w.stream, 0), append(w.plainAt, w.plain)
		}
		w.stream[w.bits/8] |= byte(value >> i & 1 << (w.bits % 8))
		w.bits++
	}
	return w
}

func (w *writer) code(word codeword) *writer {
	for i := range word.size {
		w.field(word.bits>>(word.size-1-i), 1)
	}
	return w
}

func (w *writer) stored(content []byte) *writer {
	w.field(0, 3).field(0, -w.bits&7).field(len(content), 16).field(^len(content), 16)
	for _, each := range content {
		w.field(int(each), 8).plain++
	}
	return w
}

func times(count, size int) []int { return slices.Repeat([]int{size}, count) }

func (w *writer) fixed() *writer {
	w.literals = canonical(slices.Concat(times(144, 8), times(112, 9), times(24, 7), times(8, 8)))
	w.distances = canonical(times(32, 5))
	return w.field(0b010, 3)
}

// dynamicStart takes the sizes of the header's own code, in the header's order.
func (w *writer) dynamicStart(literals, distances int, sizes []int) *writer {
	w.field(0b100, 3).field(literals-257, 5).field(distances-1, 5).field(len(sizes)-4, 4)
	for _, size := range sizes {
		w.field(size, 3)
	}
	return w
}

func (w *writer) dynamic(literals, distances []int) *writer {
	w.dynamicStart(len(literals), len(distances), append(times(3, 0), times(16, 4)...))
	for _, size := range slices.Concat(literals, distances) {
		w.code(codeword{size, 4})
	}
	w.literals, w.distances = canonical(literals), canonical(distances)
	return w
}

func (w *writer) text(plain string) *writer {
	for _, each := range []byte(plain) {
		w.code(w.literals[each]).plain++
	}
	return w
}

func (w *writer) match(length, distance int) *writer {
	if length == 258 {
		w.code(w.literals[285])
	} else {
		w.ranged(w.literals[257:], length-3, 4)
	}
	w.ranged(w.distances, distance-1, 2).plain += length
	return w
}

func (w *writer) ranged(code []codeword, value, groupSize int) *writer {
	extraBits := 0
	for value>>extraBits >= 2*groupSize {
		extraBits++
	}
	return w.code(code[extraBits*groupSize+value>>extraBits]).field(value, extraBits)
}

func (w *writer) endBlock() *writer { return w.code(w.literals[256]) }

// end adds a last block, which is empty.
func (w *writer) end() []byte { return w.field(0b011, 3).field(0, 7).stream }

// randomSizes make a complete code, which is lopsided enough to reach 15 bits more often than not.
func randomSizes(random *rand.Rand, symbols int) []int {
	sizes := []int{1, 1}
	for lopsided := random.IntN(4); len(sizes) < symbols; {
		at := random.IntN(len(sizes))
		if random.IntN(4) < lopsided {
			at = len(sizes) - 1
		}
		if sizes[at] < 15 {
			sizes[at]++
			sizes = append(sizes, sizes[at])
		}
	}
	random.Shuffle(symbols, func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	return sizes
}

// randomBlocks writes blocks of each kind in turn, with lengths and distances of every magnitude.
func randomBlocks(seed uint64, blocks, symbolsEach int) *writer {
	random, w := rand.New(rand.NewPCG(seed, 0)), new(writer)
	upTo := func(limit, magnitudes int) int { return random.IntN(min(limit, 1<<random.IntN(magnitudes)) + 1) }
	for block := range blocks {
		switch block % 4 {
		case 1:
			w.stored(bytes.Repeat([]byte("stored"), random.IntN(5)))
			continue
		case 2:
			w.fixed()
		default:
			w.dynamic(randomSizes(random, 286), randomSizes(random, 30))
		}
		for range symbolsEach {
			if w.plain > 0 && random.IntN(3) == 0 {
				w.match(3+upTo(255, 10), 1+upTo(min(w.plain, 32768)-1, 17))
				continue
			}
			// The likelier of two symbols gives runs of short codes their turn.
			literal, other := byte(random.Int()), byte(random.Int())
			if w.literals[other].size < w.literals[literal].size {
				literal = other
			}
			w.text(string([]byte{literal}))
		}
		w.endBlock()
	}
	return w
}
