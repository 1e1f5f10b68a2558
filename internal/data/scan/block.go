package scan

import (
	"math/bits"
	"slices"
	"sync"
	"unique"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
)

const minBlockBytes = 512

// A Block is a range of one file's bytes, with the spans of the records that lie wholly in it. Or else it is a
// chunk of a table (table.go).
type Block struct {
	File *File
	data []byte
	// offset is where data starts in the file's content, and filled is how much of it was read. A copy keeps neither.
	offset int64
	filled int
	// chunk is set in a table's block, whose data is nil. It is released with the block, unless it isShared.
	chunk    format.Chunk
	kind     unique.Handle[chunkKind]
	isShared bool
	// joined has the chunks that the records of a join refer to.
	joined []format.Chunk
	Spans  []batch.Span
	// Undelivered counts the records that have not been released. Once the block has been handed on, only the
	// goroutine that delivers batches touches it.
	Undelivered int
	// Bad are the rows that were left out of Spans.
	Bad BadRows
}

// A Row refers to one record. Its block is not reused until the row has been decoded.
type Row struct {
	block      *Block
	start, end uint32
}

// record returns the row's bytes, which are not decoded yet. A row of a table has none.
func (r Row) record() []byte { return r.block.data[r.start:r.end] }

// Size is about the memory that the row takes.
func (r Row) Size() int { return int(r.end - r.start) }

// Block returns the block that holds the record.
func (r Row) Block() *Block { return r.block }

// Span searches the block for the record's span, which also has its position in the file.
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
	fresh.File = from
	fresh.Spans = fresh.Spans[:0]
	fresh.Bad = BadRows{}
	return fresh
}

var tableBlocks = sync.Pool{New: func() any { return &Block{} }}

func newTableBlock(from *File) *Block {
	fresh := tableBlocks.Get().(*Block)
	*fresh = Block{File: from, Spans: fresh.Spans[:0]}
	return fresh
}

// Recycle lets the block's memory be used again, which saves the garbage collector work. A block that is merely
// dropped does no harm.
func (b *Block) Recycle() {
	// A long record passes through ever larger blocks, and a pool would keep each of them alive.
	const largestPooled = 8 << 20
	if b.chunk != nil && !b.isShared {
		b.chunk.Release()
	}
	b.File, b.chunk, b.joined = nil, nil, nil
	if b.data == nil {
		tableBlocks.Put(b)
	} else if len(b.data) <= largestPooled {
		blockPools[bits.Len(uint(len(b.data)-1))].Put(b)
	}
}

// Row returns a reference to the record at one of the block's spans.
func (b *Block) Row(span batch.Span) Row { return Row{b, span.Start, span.End} }

// AppendRows appends a reference to each of the block's records.
func (b *Block) AppendRows(rows []Row) []Row {
	for _, span := range b.Spans {
		rows = append(rows, Row{b, span.Start, span.End})
	}
	return rows
}

// Record returns the bytes of the record at one of the block's spans. The file must not be a table.
func (b *Block) Record(span batch.Span) []byte { return b.data[span.Start:span.End] }

// Footprint is the memory of a block of records.
func (b *Block) Footprint() int { return len(b.data) + len(b.Spans)*int(unsafe.Sizeof(batch.Span{})) }

// RecordBytes adds up the sizes of the block's records.
func (b *Block) RecordBytes() int { return bytesOf(b.Spans) }

func bytesOf(spans []batch.Span) (size int) {
	for _, span := range spans {
		size += int(span.End - span.Start)
	}
	return size
}

// compacted moves the records to a block of their own size, if that saves memory.
func (b *Block) compacted() *Block {
	if b.data == nil || max(b.RecordBytes(), minBlockBytes) > len(b.data)/2 {
		return b
	}
	small := b.CopyOf(b.Spans)
	small.Bad = b.Bad
	b.Recycle()
	return small
}

// CopyOf returns a new block with copies of some of the records.
func (b *Block) CopyOf(spans []batch.Span) *Block {
	if b.data == nil {
		b.isShared = true
		return &Block{File: b.File, chunk: b.chunk, kind: b.kind, isShared: true, Spans: slices.Clone(spans)}
	}
	copied, at := newBlock(b.File, bytesOf(spans)), 0
	copied.joined, copied.Spans = b.joined, slices.Grow(copied.Spans, len(spans))
	for _, span := range spans {
		end := at + copy(copied.data[at:], b.Record(span))
		copied.Spans = append(copied.Spans, batch.Span{Start: uint32(at), End: uint32(end), Position: span.Position})
		at = end
	}
	return copied
}

// Release says that rows have been decoded, and recycles each block whose last row that was. It clears the slice.
func Release(rows []Row) {
	for _, delivered := range rows {
		delivered.block.Undelivered--
		if delivered.block.Undelivered == 0 {
			delivered.block.Recycle()
		}
	}
	clear(rows)
}
