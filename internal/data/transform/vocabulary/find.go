package vocabulary

import (
	"encoding/binary"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

const groupKeys = 64

// A group is keys that are looked for together, a bucket at a time. The CPU then waits for all their buckets at once,
// and no branch depends on where a key lies.
type group struct {
	keys [groupKeys]key
	// open has the indices of the keys that are still looked for, and at has the buckets to look in.
	open [groupKeys]uint8
	at   [groupKeys]uint32
}

// find writes the places of the first count keys that are open.
func (g *group) find(t *Table, places []int64, count uint) {
	buckets := unsafe.Slice((*[bucketSlots]slot)(unsafe.Pointer(&t.slots[0])), len(t.slots)/bucketSlots)
	for i, index := range g.open[:count] {
		g.at[i] = t.bucketOf(g.keys[index%groupKeys])
	}
	for count > 0 {
		kernel.PrefetchLines(unsafe.Pointer(&buckets[0]), g.at[:count])
		left := uint(0)
		for i, index := range g.open[:count] {
			wanted, at := g.keys[index%groupKeys], g.at[i]
			bucket := &buckets[at]
			after := bucket[0].afterIf(wanted) | bucket[1].afterIf(wanted) |
				bucket[2].afterIf(wanted) | bucket[3].afterIf(wanted)
			places[index] = int64(after) - 1
			g.open[left%groupKeys], g.at[left%groupKeys] = index, at+1
			if int(at+1) == len(buckets) {
				g.at[left%groupKeys] = 0
			}
			// The search goes on if the key was not found and the bucket is full. Places have fewer than 31 bits.
			left += uint((after - 1) & -bucket[bucketSlots-1].after >> 31)
		}
		count = left
	}
}

// takeShort opens the keys of the strings from first on that are short, and counts them.
func (g *group) takeShort(in *batch.Input, first, strings int) (count uint) {
	cells, size := in.Data[first*in.Size:], in.Size
	for i := range uint(strings) {
		cell := (*[16]byte)(cells[int(i)*size:])
		low := binary.LittleEndian.Uint64(cell[:])
		g.keys[i%groupKeys], g.open[count%groupKeys] = keyOfWords(low, binary.LittleEndian.Uint32(cell[8:])), uint8(i)
		if isShort(low) {
			count++
		}
	}
	return count
}

// isShort takes the first word of a cell.
func isShort(word uint64) bool { return bits.RotateLeft8(uint8(word), -2) <= maxInline }

func (s *slot) afterIf(wanted key) uint32 {
	after := s.after
	if (s.low^wanted.low)|uint64(s.high^wanted.high) != 0 {
		after = 0
	}
	return after
}

// FindStrings writes each string's place, or Unknown.
func (t *Table) FindStrings(places []int64, in batch.Input) {
	defer runtime.KeepAlive(t)
	var g group
	for first := 0; first < len(places); first += groupKeys {
		some := places[first:min(first+groupKeys, len(places))]
		count := g.takeShort(&in, first, len(some))
		g.find(t, some, count)
		if int(count) < len(some) {
			g.findOthers(t, some, &in, first)
		}
	}
}

// findOthers writes the places of the strings that takeShort has left.
func (g *group) findOthers(t *Table, places []int64, in *batch.Input, first int) {
	count := 0
	for i := range places {
		if !isShort(uint64(in.Data[(first+i)*in.Size])) {
			g.keys[i] = keyOfString(in.String(first + i))
			g.open[count], g.at[count] = uint8(i), t.bucketOf(g.keys[i])
			count++
		}
	}
	kernel.PrefetchLines(unsafe.Pointer(&t.slots[0]), g.at[:count])
	for _, i := range g.open[:count] {
		places[i] = int64(t.probe(g.keys[i], in.String(first+int(i))).after) - 1
	}
}

// FindIntegers writes each value's place, or Unknown.
func (t *Table) FindIntegers(places, values []int64) {
	defer runtime.KeepAlive(t)
	var g group
	for first := 0; first < len(places); first += groupKeys {
		some := places[first:min(first+groupKeys, len(places))]
		for i := range some {
			g.keys[i], g.open[i] = key{low: uint64(values[first+i])}, uint8(i)
		}
		g.find(t, some, uint(len(some)))
	}
}
