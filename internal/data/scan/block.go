package scan

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

const minBlockBytes = 512

// A Block is a stretch of one file, with the records that lie wholly in it.
type Block struct {
	File  *File
	data  []byte
	Spans []batch.Span
	// Undelivered counts down the records. Only the goroutine that publishes batches touches it.
	Undelivered int
	// Bad are the rows that were left out of spans.
	Bad BadRows
}

// A Row refers to one record. Its block is not reused until the row has been decoded.
type Row struct {
	block      *Block
	start, end uint32
}

func (r Row) Record() []byte { return r.block.data[r.start:r.end] }

func (r Row) Span() batch.Span {
	index, _ := slices.BinarySearchFunc(r.block.Spans, r.start, func(span batch.Span, start uint32) int {
		return int(span.Start) - int(start)
	})
	return r.block.Spans[index]
}

// blockPools has a pool for each power of two.
var blockPools [bits.UintSize]sync.Pool

func newBlock(from *File, size int) *Block {
	class := bits.Len(uint(max(size, minBlockBytes) - 1))
	fresh, reused := blockPools[class].Get().(*Block)
	if !reused {
		fresh = &Block{data: make([]byte, 1<<class, 1<<class+batch.Padding)}
	}
	fresh.File, fresh.Spans, fresh.Bad = from, fresh.Spans[:0], BadRows{}
	return fresh
}

// Recycle spares the garbage collector. A block that is merely dropped does no harm.
func (b *Block) Recycle() {
	// A pool would keep alive each of the ever larger blocks that a long record goes through.
	const largestPooled = 8 << 20
	b.File = nil
	if len(b.data) <= largestPooled {
		blockPools[bits.Len(uint(len(b.data)-1))].Put(b)
	}
}

// Footprint is the memory that the block takes while it waits in a shuffle window.
func (b *Block) Footprint() int {
	return len(b.data) + len(b.Spans)*int(unsafe.Sizeof(batch.Span{})+unsafe.Sizeof(Row{}))
}

func (b *Block) AppendRows(rows []Row) []Row {
	for _, span := range b.Spans {
		rows = append(rows, Row{b, span.Start, span.End})
	}
	return rows
}

func (b *Block) Record(span batch.Span) []byte { return b.data[span.Start:span.End] }

func (b *Block) RecordBytes() int { return bytesOf(b.Spans) }

func bytesOf(spans []batch.Span) (size int) {
	for _, span := range spans {
		size += int(span.End - span.Start)
	}
	return size
}

// compacted moves the records to a block of their own size, if that saves memory.
func (b *Block) compacted() *Block {
	if max(b.RecordBytes(), minBlockBytes) > len(b.data)/2 {
		return b
	}
	small := b.CopyOf(b.Spans)
	small.Bad = b.Bad
	b.Recycle()
	return small
}

// CopyOf gives a block of some of the records.
func (b *Block) CopyOf(spans []batch.Span) *Block {
	copied, at := newBlock(b.File, bytesOf(spans)), 0
	for _, span := range spans {
		end := at + copy(copied.data[at:], b.Record(span))
		copied.Spans = append(copied.Spans, batch.Span{Start: uint32(at), End: uint32(end), Position: span.Position})
		at = end
	}
	return copied
}

func Release(rows []Row) {
	for _, delivered := range rows {
		delivered.block.Undelivered--
		if delivered.block.Undelivered == 0 {
			delivered.block.Recycle()
		}
	}
	clear(rows)
}
