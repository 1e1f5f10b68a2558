package hdfsfile

import (
	"math/bits"
	"sync"
)

// A piece is a borrowed buffer for a cell, or a part of one.
type piece struct{ data []byte }

// piecePools has a pool for each capacity that is a power of two.
var piecePools [64]sync.Pool

func newPiece(size int64) *piece {
	class := bits.Len64(uint64(size - 1))
	borrowed, isPooled := piecePools[class].Get().(*piece)
	if !isPooled {
		borrowed = &piece{make([]byte, 1<<class)}
	}
	borrowed.data = borrowed.data[:size]
	return borrowed
}

// recycle does nothing for nil.
func (p *piece) recycle() {
	if p != nil {
		piecePools[bits.Len(uint(cap(p.data)))-1].Put(p)
	}
}
