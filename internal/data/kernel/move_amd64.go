package kernel

import (
	"math"
	"math/bits"
	"unsafe"
)

func (v variant) concatenate(out []byte, pieces [][]byte) {
	if v == portable || len(pieces) == 0 {
		concatenatePortable(out, pieces)
		return
	}
	if !concatenateAVX2(out, pieces, piecesAhead(len(out)/len(pieces))) {
		panic("the pieces are larger than their output")
	}
}

// piecesAhead keeps about as many bytes on their way from memory as a core can ask for at once.
func piecesAhead(pieceBytes int) int {
	const aheadBytes, mostAhead = 4096, 32
	return min(max(aheadBytes/max(pieceBytes, 1), 1), mostAhead)
}

// concatenateAVX2 may overwrite a vector after out.
//
//go:noescape
func concatenateAVX2(out []byte, pieces [][]byte, ahead int) (fit bool)

func (v variant) copyMostUncached(out, in []byte) (done int) {
	if v == portable || len(in) < lineBytes {
		return 0
	}
	done = len(in) &^ (lineBytes - 1)
	copyUncachedAVX2(&out[0], in[:done])
	return done
}

//go:noescape
func copyUncachedAVX2(out *byte, in []byte)

func (v variant) lookUpMost(out, entries []uint32, codes []int32) (done int) {
	if v == portable || len(entries) == 0 || len(entries) > math.MaxInt32 {
		return 0
	}
	const cachedEntries = 16 << 10
	if len(entries) > cachedEntries {
		prefetchEntriesAVX2(&entries[0], codes)
	}
	return lookUpAVX2(unsafe.SliceData(out), entries, codes)
}

// lookUpAVX2 takes eight codes at a time, and stops before one that has no entry.
//
//go:noescape
func lookUpAVX2(out *uint32, entries []uint32, codes []int32) (done int)

// prefetchEntriesAVX2 leaves out stretches of ascending codes. Among those, the CPU would wait for each other entry
// alone.
//
//go:noescape
func prefetchEntriesAVX2(entries *uint32, codes []int32)

// spreadOrders has, for each pattern of eight levels, the value that each lane takes: the count of those before it.
var spreadOrders = func() (orders [256][8]uint8) {
	for pattern := range orders {
		for lane := range 8 {
			orders[pattern][lane] = uint8(bits.OnesCount(uint(pattern) & (1<<lane - 1)))
		}
	}
	return orders
}()

// spreadMost takes so many values of 32 bits. It returns how many levels it has done, and how many values they took.
func (v variant) spreadMost(out, values unsafe.Pointer, count int, levels []uint8, full uint8, fill uint32) (int, int) {
	if v == portable {
		return 0, 0
	}
	return spreadAVX2(out, values, count, levels, uint32(full), fill)
}

//go:noescape
func spreadAVX2(out, values unsafe.Pointer, count int, levels []uint8, full, fill uint32) (done, used int)

func (v variant) widenMost(out []int64, values []int32) (done int) {
	if v == portable {
		return 0
	}
	return widenAVX2(unsafe.SliceData(out), values)
}

//go:noescape
func widenAVX2(out *int64, values []int32) (done int)
