package kernel

import "unsafe"

// fingerprintMost takes four cells at a time. It reads 17 bytes of each, so it may have to leave the last.
func (v variant) fingerprintMost(sums []int64, cells []byte, cellSize int) (done int, declined uint64) {
	done = len(sums)
	if done > 0 && (done-1)*cellSize+17 > cap(cells) {
		done--
	}
	if v == portable || done < 4 {
		return 0, 0
	}
	return done &^ 3, fingerprintsAVX2(sums[:done&^3], unsafe.SliceData(cells), cellSize)
}

//go:noescape
func fingerprintsAVX2(sums []int64, cells *byte, cellSize int) (declined uint64)
