package example

import (
	"math/bits"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/kernel"
)

// A key is a name in an Example's map that some feature reads.
type key struct {
	name shortKey
	// feature is the first that reads it.
	feature int
	// scalar is the kind of a lone number that can be stored as it is, or 0.
	scalar uint64
}

func newKey(index int, feature *batch.Feature) *key {
	found := &key{feature: index}
	if !feature.Ragged && feature.Width() == 1 {
		found.scalar = map[batch.DType]uint64{batch.Int64: int64List, batch.Float32: floatList}[feature.DType]
	}
	return found
}

const maxShortKey = 16

// A shortKey is a name's first and last eight bytes, and one more than its size.
type shortKey struct{ first, last, size uint64 }

// shorten takes a name of up to maxShortKey bytes in text that has padding.
func shorten(text []byte, at, size int) shortKey {
	mask := uint64(1)<<(8*uint(size)) - 1
	return shortKey{kernel.Word(text, at) & mask, kernel.Word(text, at+max(size-8, 0)) & mask, uint64(size) + 1}
}

// A keyTable is several times faster than a map for the short names that most keys have.
type keyTable struct {
	// slots is probed in order. It is mostly empty.
	slots      []key
	multiplier uint64
	shift      uint8
	long       map[string]*key
}

// newKeyTable tries some hashes for one under which no key needs a second probe.
func newKeyTable(keys map[string]*key) (best keyTable) {
	slotBits, fewest := bits.Len(uint(4*len(keys))), -1
	for try := uint64(1); try <= 32 && fewest != 0; try++ {
		table := keyTable{make([]key, 1<<slotBits), (2*try*try*try + 1) * 0x9e3779b97f4a7c15, uint8(64 - slotBits), map[string]*key{}}
		probes := 0
		for name, wanted := range keys {
			if len(name) > maxShortKey {
				table.long[name] = wanted
				continue
			}
			wanted.name = shorten(append(make([]byte, 0, maxShortKey+batch.Padding), name...), 0, len(name))
			at := table.hash(wanted.name)
			for ; table.slots[at].name.size != 0; probes++ {
				at = (at + 1) & (len(table.slots) - 1)
			}
			table.slots[at] = *wanted
		}
		if fewest < 0 || probes < fewest {
			best, fewest = table, probes
		}
	}
	return best
}

func (t *keyTable) hash(name shortKey) int {
	return int((name.first + bits.RotateLeft64(name.last, 29)) * t.multiplier >> (t.shift & 63))
}

func (t *keyTable) findShort(name shortKey) *key {
	for at := t.hash(name); t.slots[at].name.size != 0; at = (at + 1) & (len(t.slots) - 1) {
		if t.slots[at].name == name {
			return &t.slots[at]
		}
	}
	return nil
}

func (t *keyTable) find(name []byte) *key {
	switch {
	case name == nil:
		return nil
	case len(name) > maxShortKey:
		return t.long[string(name)]
	default:
		return t.findShort(shorten(name, 0, len(name)))
	}
}
