package vocabulary

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"unsafe"

	"github.com/dgryski/go-farm"
	"golang.org/x/sys/unix"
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

// A bucket is the slots of one cache line. A token lies in the first free slot from the start of its own bucket on.
const bucketSlots = 4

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
	slots := (max(min(4*of.tokens, sparseSlots), of.tokens*3/2)/bucketSlots + 1) * bucketSlots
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

// keyOfWords takes the first bytes of a short string's cell.
func keyOfWords(low uint64, high uint32) key {
	mask := &inlineMasks[low>>2%16]
	return key{low & mask.low, high & mask.high}
}

func keyOfString(text []byte) key {
	if len(text) > maxInline {
		return key{low: farm.Fingerprint64(text) | 1}
	}
	cell := [1 + maxInline]byte{byte(len(text) << 2)}
	copy(cell[1:], text)
	return keyOfWords(binary.LittleEndian.Uint64(cell[:]), binary.LittleEndian.Uint32(cell[8:]))
}

// bucketOf gives the first bucket in which a key may be.
func (t *Table) bucketOf(of key) uint32 {
	const odd, otherOdd = 0x9e3779b97f4a7c15, 0xd1342543de82ef95
	mixed := (of.low ^ t.seed) * odd
	mixed = (mixed ^ mixed>>32 ^ uint64(of.high)) * otherOdd
	return uint32(mixed >> 32 * (uint64(len(t.slots)) / bucketSlots) >> 32)
}

// probe returns the slot that has a key, or else the free one in which it belongs. Long is nil unless the key is that
// of a long string.
func (t *Table) probe(wanted key, long []byte) *slot {
	for at := int(t.bucketOf(wanted)) * bucketSlots; ; at++ {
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
	return t.probe(own, long), own, long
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
