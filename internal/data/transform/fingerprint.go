package transform

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/dgryski/go-farm"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// lastWords has, for the first byte of a cell that [fingerprintWords] takes, where the string's last eight bytes
// start in the cell. It has 0 for any other cell.
var lastWords = func() (starts [256]uint8) {
	starts[0] = 1
	for size := 8; size <= 16; size++ {
		starts[size<<2] = uint8(1 + size - 8)
	}
	return starts
}()

// fingerprints writes FarmHash's Fingerprint64 of each string.
func fingerprints(sums []int64, in *batch.Input) {
	for i := 0; i < len(sums); i++ {
		i += fingerprintWords(sums[i:], in.Data[i*in.Size:len(sums)*in.Size], in.Size)
		if i < len(sums) {
			sums[i] = int64(farm.Fingerprint64(in.String(i)))
		}
	}
}

// fingerprintWords goes on for as long as the strings are empty or have 8 to 16 bytes, as most ids do, and counts
// those. Unlike the library it does not branch on an empty one, since missing values come at random.
func fingerprintWords(sums []int64, cells []byte, cellSize int) (done int) {
	const k2 = 0x9ae16a3b2f90404f
	first := unsafe.Pointer(unsafe.SliceData(cells[:len(sums)*cellSize]))
	for i := range sums {
		cell := unsafe.Add(first, i*cellSize)
		tag := uint64(*(*byte)(cell))
		last := lastWords[tag]
		if last == 0 {
			return i
		}
		// A string that is inline lies within its cell.
		a := binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(cell, 1))[:]) + k2
		b := binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(cell, last))[:])
		factor := k2 + tag>>1
		c, d := bits.RotateLeft64(b, -37)*factor+a, (bits.RotateLeft64(a, -25)+b)*factor
		sum := (c ^ d) * factor
		sum = (d ^ sum ^ sum>>47) * factor
		sum = (sum ^ sum>>47) * factor
		isEmpty := uint64(int64(tag-1) >> 63)
		sums[i] = int64(sum ^ (sum^k2)&isEmpty)
	}
	return len(sums)
}
