package kernel

import "unsafe"

// transposed is the side of the square of 32-bit elements that AVX2 transposes.
const transposed = 8

// interleaveMost returns how many rows it has done.
func (v variant) interleaveMost(records []byte, stride int, columns [][]byte, size int) (rows int) {
	if v == portable || size != 4 || len(columns) < transposed {
		return 0
	}
	rows = len(columns[0]) / size / transposed * transposed
	for first := 0; first < rows; first += interleavedRows {
		for i := 0; i < len(columns); i += transposed {
			at := min(i, len(columns)-transposed) // the last square overlaps the one before
			transposeAVX2(unsafe.Pointer(&records[first*stride+at*size]), stride,
				(*[transposed][]byte)(columns[at:]), first*size, min(first+interleavedRows, rows)*size)
		}
	}
	return rows
}

// transposeAVX2 takes each column's bytes from one offset on and before another.
//
//go:noescape
func transposeAVX2(records unsafe.Pointer, stride int, columns *[transposed][]byte, from, to int)
