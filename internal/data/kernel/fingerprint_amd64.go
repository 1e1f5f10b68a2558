package kernel

import "unsafe"

const hashedTogether = 16

// fingerprintMost returns how many cells it has done, and which it has declined. It reads 17 bytes of each, so it may
// have to leave the last.
func (v variant) fingerprintMost(sums []int64, cells []byte, cellSize int, kept uint64) (int, uint64) {
	done := len(sums)
	if done > 0 && (done-1)*cellSize+17 > cap(cells) {
		done--
	}
	done -= done % hashedTogether
	if v == portable || done == 0 {
		return 0, 0
	}
	return done, fingerprintsAVX2(sums[:done], unsafe.SliceData(cells), cellSize, kept)
}

//go:noescape
func fingerprintsAVX2(sums []int64, cells *byte, cellSize int, kept uint64) (declined uint64)

func (v variant) fingerprintColumns(text []byte, cells Column, sums Sums, declined []uint32) {
	if v == portable {
		fingerprintColumnsPortable(text, cells, sums, declined)
		return
	}
	fingerprintColumnsAVX2(
		&text[0], &cells.Places[0], cells.Stride, &sums.Values[0], sums.Stride, sums.Kept, sums.OfEmpty, declined)
}

// farmConstants are vectors for the assembly.
type farmConstants struct {
	factor, factorLessTwo, firstByte, wordBits [4]uint64
	// Shifted left by a cell's first byte, takenCells has its sign set for the sizes 0 and 8 to 15. Shifted by one more
	// than a size, the upper half of takenDistances has it set for 0 and 8 to 16.
	takenCells, takenDistances [4]uint64
}

var farm = farmConstants{
	factor: everyWord(farmFactor), factorLessTwo: everyWord(farmFactor - 2),
	firstByte: everyWord(0xff), wordBits: everyWord(64),
	takenCells: everyWord(0x8000000088888888), takenDistances: everyWord((1<<(31-1) | 0x1ff<<(31-17)) << 32),
}

func everyWord(value uint64) [4]uint64 { return [4]uint64{value, value, value, value} }

//go:noescape
func fingerprintColumnsAVX2(
	text *byte, places *uint32, stride int, sums *int64, sumStride int, kept, ofEmpty uint64, declined []uint32,
)
