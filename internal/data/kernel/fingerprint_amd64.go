package kernel

import "unsafe"

// fingerprintMost returns how many cells it has done, and which it has declined. It reads 17 bytes of each, so it may
// have to leave the last.
func (v variant) fingerprintMost(sums []int64, cells []byte, cellSize int, kept uint64) (int, uint64) {
	done := len(sums)
	if done > 0 && (done-1)*cellSize+17 > cap(cells) {
		done--
	}
	if v == portable || done < 4 {
		return 0, 0
	}
	return done &^ 3, fingerprintsAVX2(sums[:done&^3], unsafe.SliceData(cells), cellSize, kept)
}

//go:noescape
func fingerprintsAVX2(sums []int64, cells *byte, cellSize int, kept uint64) (declined uint64)
