package kernel

import (
	"encoding/binary"
	"math/bits"
)

// FingerprintCells is the most cells that Fingerprints takes at once.
const FingerprintCells = 64

// farmFactor is FarmHash's constant k2, which is also the fingerprint of the empty string.
const farmFactor = 0x9ae16a3b2f90404f

// Fingerprints writes the kept bits of FarmHash's Fingerprint64 for the strings in cells of at least 16 bytes.
// It takes those that are empty or have 8 to 16 bytes, as most ids do, and sets a bit for each other one.
func Fingerprints(sums []int64, cells []byte, cellSize int, kept uint64) (declined uint64) {
	if len(sums) > FingerprintCells || len(cells) < len(sums)*cellSize || cellSize < 16 {
		panic("the cells do not fit their fingerprints")
	}
	done, declined := best.fingerprintMost(sums, cells, cellSize, kept)
	for i := done; i < len(sums); i++ {
		switch cell := cells[i*cellSize:][:cellSize]; {
		case cell[0] == 0:
			sums[i] = int64(farmFactor & kept)
		case cell[0]&3 == 0 && cell[0] >= 8<<2 && cell[0] <= 16<<2:
			sums[i] = int64(fingerprintOfTwoWords(cell[1:][:cell[0]>>2]) & kept)
		default:
			declined |= 1 << i
		}
	}
	return declined
}

// Sums is where the fingerprints of neighbouring columns go, with Stride values for each row.
type Sums struct {
	Values []int64
	Stride int
	// Only the Kept bits are written. An empty cell has those of OfEmpty.
	Kept, OfEmpty uint64
}

// FingerprintColumns is Fingerprints for a column of a text and the next ones, one for each element of declined.
func FingerprintColumns(text []byte, cells Column, sums Sums, declined []uint32) {
	last := len(declined) - 1
	cells.require(text)
	cells.Beside(last).require(text)
	_ = sums.Values[(ColumnCells-1)*sums.Stride+last]
	best.fingerprintColumns(text, cells, sums, declined)
}

func fingerprintColumnsPortable(text []byte, cells Column, sums Sums, declined []uint32) {
	clear(declined)
	for row := range ColumnCells {
		values := sums.Values[row*sums.Stride:][:len(declined)]
		for column := range values {
			switch start, end := cells.Beside(column).Cell(row); {
			case start == end:
				values[column] = int64(sums.OfEmpty & sums.Kept)
			case 8 <= end-start && end-start <= 16:
				values[column] = int64(fingerprintOfTwoWords(text[start:end]) & sums.Kept)
			default:
				declined[column] |= 1 << row
			}
		}
	}
}

// fingerprintOfTwoWords mixes a string's first eight bytes with its last eight.
func fingerprintOfTwoWords(text []byte) uint64 {
	first, last := binary.LittleEndian.Uint64(text)+farmFactor, binary.LittleEndian.Uint64(text[len(text)-8:])
	factor := farmFactor + 2*uint64(len(text))
	one, other := bits.RotateLeft64(last, -37)*factor+first, (bits.RotateLeft64(first, -25)+last)*factor
	sum := (one ^ other) * factor
	sum = (other ^ sum ^ sum>>47) * factor
	return (sum ^ sum>>47) * factor
}
