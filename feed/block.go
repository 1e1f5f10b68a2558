package feed

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

const minBlockBytes = 512

// A block is a stretch of one file, with the records that lie wholly in it.
type block struct {
	file  *file
	data  []byte
	spans []batch.Span
	// undelivered counts down the records. Only the goroutine that publishes batches touches it.
	undelivered int
	// bad are the rows that were left out of spans.
	bad badRows
}

// A row refers to one record. Its block is not reused until the row has been decoded.
type row struct {
	block      *block
	start, end uint32
}

func (r row) record() []byte { return r.block.data[r.start:r.end] }

func (r row) span() batch.Span {
	index, _ := slices.BinarySearchFunc(r.block.spans, r.start, func(span batch.Span, start uint32) int {
		return int(span.Start) - int(start)
	})
	return r.block.spans[index]
}

// blockPools has a pool for each power of two.
var blockPools [bits.UintSize]sync.Pool

func newBlock(from *file, size int) *block {
	class := bits.Len(uint(max(size, minBlockBytes) - 1))
	fresh, reused := blockPools[class].Get().(*block)
	if !reused {
		fresh = &block{data: make([]byte, 1<<class, 1<<class+batch.Padding)}
	}
	fresh.file, fresh.spans, fresh.bad = from, fresh.spans[:0], badRows{}
	return fresh
}

// recycle spares the garbage collector. A block that is merely dropped does no harm.
func (b *block) recycle() {
	// A pool would keep alive each of the ever larger blocks that a long record goes through.
	const largestPooled = 8 << 20
	b.file = nil
	if len(b.data) <= largestPooled {
		blockPools[bits.Len(uint(len(b.data)-1))].Put(b)
	}
}

// footprint is the memory that the block takes while it waits in a shuffle window.
func (b *block) footprint() int {
	return len(b.data) + len(b.spans)*int(unsafe.Sizeof(batch.Span{})+unsafe.Sizeof(row{}))
}

func (b *block) appendRows(rows []row) []row {
	for _, span := range b.spans {
		rows = append(rows, row{b, span.Start, span.End})
	}
	return rows
}

func (b *block) record(span batch.Span) []byte { return b.data[span.Start:span.End] }

func (b *block) recordBytes() int { return bytesOf(b.spans) }

func bytesOf(spans []batch.Span) (size int) {
	for _, span := range spans {
		size += int(span.End - span.Start)
	}
	return size
}

// compacted moves the records to a block of their own size, if that saves memory.
func (b *block) compacted() *block {
	if max(b.recordBytes(), minBlockBytes) > len(b.data)/2 {
		return b
	}
	small := b.copyOf(b.spans)
	small.bad = b.bad
	b.recycle()
	return small
}

// copyOf gives a block of some of the records.
func (b *block) copyOf(spans []batch.Span) *block {
	copied, at := newBlock(b.file, bytesOf(spans)), 0
	for _, span := range spans {
		end := at + copy(copied.data[at:], b.record(span))
		copied.spans = append(copied.spans, batch.Span{Start: uint32(at), End: uint32(end), Position: span.Position})
		at = end
	}
	return copied
}

func release(rows []row) {
	for _, delivered := range rows {
		delivered.block.undelivered--
		if delivered.block.undelivered == 0 {
			delivered.block.recycle()
		}
	}
	clear(rows)
}
