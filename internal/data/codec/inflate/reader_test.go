package inflate

import (
	"bytes"
	"compress/flate"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEveryLevel(t *testing.T) {
	plain := slices.Concat(decimalRows(25_000), noise(3000), make([]byte, 3000), sparseImages(10_000))
	for level := flate.HuffmanOnly; level <= flate.BestCompression; level++ {
		for _, size := range []int{0, 1, 100, len(plain)} {
			got := checked(t, append(deflated(plain[:size], level), "a trailer"...))
			if !got.isWhole() || !bytes.Equal(got.plain, plain[:size]) {
				t.Errorf("%d bytes at level %d: got %v", size, level, got)
			}
		}
	}
}

func TestCodesOfAnyShape(t *testing.T) {
	for seed := range uint64(10) {
		if got := checked(t, randomBlocks(seed, 12, 600).end()); !got.isWhole() {
			t.Errorf("seed %d: got %v", seed, got)
		}
	}
}

func TestShortDistancesWithAnyLength(t *testing.T) {
	w := new(writer).fixed()
	for distance := 1; distance <= 2*wideBytes+1; distance++ {
		for length := 3; length <= maxLength; length += 1 + length/40*7 {
			w.text(string(noise(distance + length)[length:])).match(length, distance)
		}
		w.match(maxLength, distance)
	}
	if got := checked(t, w.endBlock().end()); !got.isWhole() {
		t.Errorf("got %v", got)
	}
}

// widestMatches take 48 bits each, and reach as far back as any can.
func widestMatches() []byte {
	literals, distances := make([]int, 286), make([]int, 30)
	for i := range 14 {
		literals['a'+i], distances[i] = i+1, i+1
	}
	literals[256], literals[284], distances[28], distances[29] = 15, 15, 15, 15
	w := new(writer).stored(noise(maxDistance)).dynamic(literals, distances)
	for i := range 300 {
		w.text("kkkknkk"[:i%8]).match(257-i%31, maxDistance-i%3)
	}
	return w.endBlock().end()
}

func TestTheWidestMatchesAtAnyReadSize(t *testing.T) {
	stream := widestMatches()
	want := checked(t, stream)
	for name, loop := range bulkLoops {
		for _, size := range []int{1, outputMargin, outputMargin + 1, maxDistance - 1, maxDistance, maxDistance + 1} {
			if size == 1 && name != "fastest" {
				continue // it is slow, and no loop has room to start
			}
			got := inflated(bytes.NewReader(stream), loop, sharedBuffer[:size])
			if !got.isWhole() || !got.equals(want) {
				t.Errorf("%s, reading %d at a time: got %v", name, size, got)
			}
		}
	}
}

func TestACutStreamGivesEveryWholeSymbol(t *testing.T) {
	w := randomBlocks(1, 4, 60)
	stream := w.end()
	whole := checked(t, stream).plain
	for size := range stream {
		if got := checked(t, stream[:size]); !got.isTruncated() || !bytes.Equal(got.plain, whole[:w.plainAt[size]]) {
			t.Fatalf("%d of %d bytes: got %v, want %d bytes", size, len(stream), got, w.plainAt[size])
		}
	}
}

type edgeCase struct {
	stream *writer
	want   error
}

// edgeCases end within a block. Those with a fault in a symbol have text enough to start a bulk loop.
func edgeCases() map[string]edgeCase {
	text := strings.Repeat("a", 1500)
	sizes := func(bySymbol map[int]int) []int {
		all := make([]int, 258)
		for symbol, size := range bySymbol {
			all[symbol] = size
		}
		return all
	}
	usual := sizes(map[int]int{'a': 1, 256: 2, 257: 2})
	dynamic := func(literals []int, distances ...int) *writer { return new(writer).dynamic(literals, distances) }
	fixed := func() *writer { return new(writer).fixed().text(text) }
	// These give the code 0 to a repeat of the last size, and 1 to a long run of zeros.
	repeatsOnly := func() *writer { return new(writer).dynamicStart(257, 1, []int{1, 0, 1, 0}) }
	return map[string]edgeCase{
		"no distances":              {dynamic(usual, 0).text(text), nil},
		"a lone distance":           {dynamic(usual, 1).text(text).match(3, 1), nil},
		"a lone end":                {dynamic(sizes(map[int]int{256: 1}), 0), nil},
		"a match from the start":    {fixed().match(10, len(text)), nil},
		"258 spelt as 227 + 31":     {fixed().code(codeword{0b11000100, 8}).field(31, 5).field(0, 5), nil},
		"a match before the start":  {fixed().match(10, len(text)+1), errDistance},
		"a match long before":       {fixed().match(10, maxDistance), errDistance},
		"a match before any byte":   {new(writer).fixed().match(3, 1), errDistance},
		"a match with no distances": {dynamic(usual, 0).text(text).code(codeword{0b11, 2}), errSymbol},
		"the lone distance's twin":  {dynamic(usual, 1).text(text).code(codeword{0b111, 3}), errSymbol},
		"no literals":               {dynamic(sizes(nil), 0), errSymbol},
		"length symbol 286":         {fixed().code(codeword{0b11000110, 8}), errSymbol},
		"length symbol 287":         {fixed().code(codeword{0b11000111, 8}), errSymbol},
		"distance symbol 30":        {fixed().code(codeword{1, 7}).code(codeword{30, 5}), errSymbol},
		"distance symbol 31":        {fixed().code(codeword{1, 7}).code(codeword{31, 5}), errSymbol},
		"incomplete literals":       {dynamic(sizes(map[int]int{'a': 1, 256: 15}), 0), errCode},
		"over-subscribed literals":  {dynamic(sizes(map[int]int{'a': 1, 'b': 1, 256: 15}), 0), errCode},
		"incomplete distances":      {dynamic(usual, 2, 2), errCode},
		"a lone distance of 2 bits": {dynamic(usual, 2), errCode},
		"over-subscribed distances": {dynamic(usual, 1, 1, 1), errCode},
		"incomplete sizes":          {new(writer).dynamicStart(257, 1, []int{1, 2, 0, 0}), errCode},
		"over-subscribed sizes":     {new(writer).dynamicStart(257, 1, []int{1, 1, 1, 0}), errCode},
		"287 literals":              {dynamic(times(287, 9), 0), errAlphabet},
		"31 distances":              {dynamic(usual, times(31, 5)...), errAlphabet},
		"a repeat of nothing":       {repeatsOnly().field(0, 3), errRepeat},
		"a repeat past the end":     {repeatsOnly().field(0xffff, 16), errRepeat},
		"a fourth kind of block":    {new(writer).field(0b110, 3), errBlockKind},
		"stored sizes that differ":  {new(writer).field(0, 8).field(1, 16).field(0xffff, 16), errStoredSize},
	}
}

// padded ends an edgeCase, and adds bytes that keep it clear of the input's margin.
func (o edgeCase) padded() []byte {
	if o.want == nil {
		o.stream.endBlock()
	}
	return append(o.stream.end(), make([]byte, 4*inputMargin)...)
}

func TestOddAndFaultyStreams(t *testing.T) {
	for name, each := range edgeCases() {
		t.Run(name, func(t *testing.T) {
			got := checked(t, each.padded())
			if !errors.Is(got.err, each.want) && (each.want != nil || !got.isWhole()) {
				t.Errorf("got %v, want %v", got, each.want)
			}
		})
	}
}

func TestFlippedBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, stream := range [][]byte{randomBlocks(2, 3, 100).end(), deflated(decimalRows(1000), 6)} {
		for range 150 {
			damaged := slices.Clone(stream)
			damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
			checked(t, damaged)
		}
	}
}

func FuzzAgainstTheLibrary(f *testing.F) {
	for _, each := range edgeCases() {
		f.Add(each.padded())
	}
	for seed := range 4 {
		f.Add(randomBlocks(uint64(seed), 1+seed, 100).end())
		f.Add(deflated(sparseImages(2000), 3*seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		const maxStreamBytes = 4 << 10 // each of which may give a thousand
		checked(t, stream[:min(len(stream), maxStreamBytes)])
	})
}
