package hdfsfile

import (
	"math/bits"
	"sync"
)

// A buffer is borrowed memory for some of a cell, or for bytes that a writer keeps.
type buffer struct{ data []byte }

// bufferPools has a pool for each capacity that is a power of two.
var bufferPools [64]sync.Pool

func newBuffer(size int64) *buffer {
	class := bits.Len64(uint64(size - 1))
	borrowed, isPooled := bufferPools[class].Get().(*buffer)
	if !isPooled {
		borrowed = &buffer{make([]byte, 1<<class)}
	}
	borrowed.data = borrowed.data[:size]
	return borrowed
}

// recycle does nothing for nil.
func (p *buffer) recycle() {
	if p != nil {
		bufferPools[bits.Len(uint(cap(p.data)))-1].Put(p)
	}
}
