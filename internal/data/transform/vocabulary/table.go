package vocabulary

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"unsafe"

	"github.com/dgryski/go-farm"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Unknown is the place of a value that is no token.
const Unknown = -1

// maxInline is the longest string that fits in a key.
const maxInline = 11

// A key is an integer, or the first 12 bytes of a short string's cell with zeros after the string. For a longer one,
// low is its hash and odd, and in a slot high is where the table's text has it.
type key struct {
	low  uint64
	high uint32
}

// A slot is free while after is 0. Otherwise that is one more than its token's place.
type slot struct {
	low         uint64
	high, after uint32
}

// A Table finds the places of tokens in their vocabulary. Most tokens lie in their slot, and so cost one cache miss.
// It is safe for concurrent use.
//
// Its memory is not on Go's heap, where it would let as much garbage build up again.
type Table struct {
	slots []slot
	// text has the long tokens, each after its 32-bit length.
	text        []byte
	seed        uint64
	tokens      int
	hasIntegers bool
}

func newTable(of contents) (*Table, error) {
	// A sparse table has few collisions, which is worth its memory for as long as that is little.
	const sparseSlots = 1 << 18
	slots := max(min(4*of.tokens, sparseSlots), of.tokens*3/2) + 1
	slotBytes := slots * int(unsafe.Sizeof(slot{}))
	const access, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_ANON | unix.MAP_PRIVATE
	memory, err := unix.Mmap(-1, 0, slotBytes+of.longBytes, access, flags)
	if err != nil {
		return nil, fmt.Errorf("cannot hold its %d tokens: %w", of.tokens, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // this only makes lookups faster
	t := &Table{
		slots: unsafe.Slice((*slot)(unsafe.Pointer(&memory[0])), slots), text: memory[slotBytes:slotBytes],
		seed: rand.Uint64(), tokens: of.tokens, hasIntegers: of.hasIntegers,
	}
	runtime.AddCleanup(t, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	return t, nil
}

// Len is the number of tokens.
func (t *Table) Len() int { return t.tokens }

// HasIntegers says that the tokens are integers, and not strings.
func (t *Table) HasIntegers() bool { return t.hasIntegers }

// inlineMasks keep the bytes of a cell that a short string fills.
var inlineMasks = func() (masks [16]key) {
	for size := range maxInline + 1 {
		masks[size] = key{^uint64(0) >> max(56-8*size, 0), uint32(uint64(1)<<max(8*size-56, 0) - 1)}
	}
	return masks
}()

func keyOfCell(cell []byte) key {
	mask := &inlineMasks[cell[0]>>2%16]
	return key{binary.LittleEndian.Uint64(cell) & mask.low, binary.LittleEndian.Uint32(cell[8:]) & mask.high}
}

func keyOfString(text []byte) key {
	if len(text) > maxInline {
		return key{low: farm.Fingerprint64(text) | 1}
	}
	cell := [1 + maxInline]byte{byte(len(text) << 2)}
	copy(cell[1:], text)
	return keyOfCell(cell[:])
}

// home is the first slot in which a key may be.
func (t *Table) home(of key) int {
	const odd, otherOdd = 0x9e3779b97f4a7c15, 0xd1342543de82ef95
	high, low := bits.Mul64(of.low^t.seed, uint64(of.high)<<1^odd)
	index, _ := bits.Mul64((high^low)*otherOdd, uint64(len(t.slots)))
	return int(index)
}

// probe returns the slot that has a key, or else the free one in which it belongs. Long is nil unless the key is that
// of a long string.
func (t *Table) probe(at int, wanted key, long []byte) *slot {
	for ; ; at++ {
		if at == len(t.slots) {
			at = 0
		}
		found := &t.slots[at]
		if found.after == 0 || found.low == wanted.low &&
			(long == nil && found.high == wanted.high || long != nil && string(t.longAt(found.high)) == string(long)) {
			return found
		}
	}
}

func (t *Table) longAt(offset uint32) []byte {
	return t.text[offset+4:][:binary.LittleEndian.Uint32(t.text[offset:])]
}

// slotOf takes a token as a spool has it.
func (t *Table) slotOf(token []byte) (_ *slot, _ key, long []byte) {
	var own key
	if t.hasIntegers {
		own.low = binary.LittleEndian.Uint64(token)
	} else if own = keyOfString(token); len(token) > maxInline {
		long = token
	}
	return t.probe(t.home(own), own, long), own, long
}

// add returns the place that the token has already, or Unknown if it is new.
func (t *Table) add(token []byte, place int) (earlier int) {
	found, own, long := t.slotOf(token)
	if found.after != 0 {
		return int(found.after) - 1
	}
	if long != nil {
		own.high = uint32(len(t.text))
		t.text = append(binary.LittleEndian.AppendUint32(t.text, uint32(len(long))), long...)
	}
	*found = slot{own.low, own.high, uint32(place + 1)}
	return Unknown
}

// A group is keys that are looked for together. Their first slots are loaded in a loop without branches, so that the
// CPU waits for all of them at once.
type group struct {
	keys  [groupKeys]key
	homes [groupKeys]int
}

const groupKeys = 64

func (t *Table) loadHomes(g *group, places []int64) {
	for i := range places {
		g.homes[i] = t.home(g.keys[i])
	}
	for i := range places {
		places[i] = int64(t.slots[g.homes[i]].after) - 1
	}
}

// isAtHome says that the place from loadHomes is right, for a key that is not that of a long string.
func (t *Table) isAtHome(g *group, i int) bool {
	found := &t.slots[g.homes[i]]
	return min((found.low^g.keys[i].low)|uint64(found.high^g.keys[i].high), uint64(found.after)) == 0
}

// FindStrings writes each string's place, or Unknown.
func (t *Table) FindStrings(places []int64, in batch.Input) {
	defer runtime.KeepAlive(t)
	var g group
	for first := 0; first < len(places); first += groupKeys {
		some := places[first:min(first+groupKeys, len(places))]
		for i := range some {
			if cell := in.Data[(first+i)*in.Size:][:1+maxInline]; cell[0]&1 == 0 && cell[0] <= maxInline<<2 {
				g.keys[i] = keyOfCell(cell)
			} else {
				g.keys[i] = keyOfString(in.String(first + i))
			}
		}
		t.loadHomes(&g, some)
		for i := range some {
			if g.keys[i].low&1 == 1 {
				some[i] = int64(t.probe(g.homes[i], g.keys[i], in.String(first+i)).after) - 1
			} else if !t.isAtHome(&g, i) {
				some[i] = int64(t.probe(g.homes[i]+1, g.keys[i], nil).after) - 1
			}
		}
	}
}

// FindIntegers writes each value's place, or Unknown.
func (t *Table) FindIntegers(places, values []int64) {
	defer runtime.KeepAlive(t)
	var g group
	for first := 0; first < len(places); first += groupKeys {
		some := places[first:min(first+groupKeys, len(places))]
		for i := range some {
			g.keys[i].low = uint64(values[first+i])
		}
		t.loadHomes(&g, some)
		for i := range some {
			if !t.isAtHome(&g, i) {
				some[i] = int64(t.probe(g.homes[i]+1, g.keys[i], nil).after) - 1
			}
		}
	}
}
