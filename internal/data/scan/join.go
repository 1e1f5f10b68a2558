package scan

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A joined record has an entry for each input: u32 size, u64 position, and the input's own record. Copying the
// inputs' records together lets stripes, shuffling and the bad-row filter treat the result like any other record.
//
// For a row of a table, the place of the record has a u32 index in the block's chunks and a u32 index in that chunk. It
// is padded to the row's size, so that a window counts the memory that the row keeps alive.
const inputHeaderSize, refSize = 12, 8

// A joinSource pairs the rows of one file from each input.
type joinSource struct {
	file       *File
	blockBytes int
	inputs     []*joinCursor
	rows       int
}

type joinCursor struct {
	blocks BlockSource
	block  *Block
	// spans are the block's records that have not been taken.
	spans []batch.Span
	// chunk is the index of the block's chunk among those of the joined block, or -1 if it is not there yet.
	chunk int
}

// entrySize is what the next row takes in a joined record, after its header.
func (c *joinCursor) entrySize() int {
	size := int(c.spans[0].End - c.spans[0].Start)
	if c.block.data == nil {
		return max(size, refSize)
	}
	return size
}

// take writes the next row's entry at an offset of a joined block, and returns where it ends.
func (c *joinCursor) take(into *Block, at int) (end int) {
	size, span := c.entrySize(), c.spans[0]
	c.spans = c.spans[1:]
	binary.LittleEndian.PutUint32(into.data[at:], uint32(size))
	binary.LittleEndian.PutUint64(into.data[at+4:], uint64(span.Position))
	entry := into.data[at+inputHeaderSize:]
	if c.block.data != nil {
		copy(entry, c.block.Record(span))
		return at + inputHeaderSize + size
	}
	if c.chunk < 0 {
		c.chunk, c.block.isShared = len(into.joined), true
		into.joined = append(into.joined, c.block.chunk)
	}
	binary.LittleEndian.PutUint32(entry, uint32(c.chunk))
	binary.LittleEndian.PutUint32(entry[4:], span.Start)
	return at + inputHeaderSize + size
}

func (r *Reader) openJoin(ctx context.Context, from unit.Unit) (BlockSource, error) {
	join := &joinSource{file: &File{Path: from.Path}, blockBytes: r.Config.BlockBytes}
	for i, path := range append([]string{from.Path}, from.Joined...) {
		opened, err := r.Open(ctx, r.Inputs[i], Target{Path: path, Size: from.Size, Pin: from.Pin(path)})
		if err != nil {
			join.Close()
			return nil, err
		}
		// Damage is never skipped here: the rows after it would be paired wrongly.
		join.inputs = append(join.inputs, &joinCursor{blocks: r.scan(ctx, opened, false)})
		join.file.joined = append(join.file.joined, opened.File)
	}
	return join, nil
}

func (c *joinCursor) hasRow() (_ bool, err error) {
	for len(c.spans) == 0 {
		if c.block != nil {
			c.block.Recycle()
		}
		c.block, err = c.blocks.Next()
		if c.block == nil {
			return false, err
		}
		c.spans, c.chunk = c.block.Spans, -1
	}
	return true, nil
}

func (j *joinSource) Next() (joined *Block, _ error) {
	for at := 0; ; j.rows++ {
		size, err := j.nextSize()
		if joined != nil && (size == 0 || at+size > len(joined.data)) {
			return joined.compacted(), nil // the next call meets any error again
		}
		if size == 0 {
			return nil, err
		}
		if joined == nil {
			joined = newBlock(j.file, max(j.blockBytes, size))
			for _, from := range j.inputs {
				from.chunk = -1
			}
		}
		joined.Spans = append(joined.Spans, batch.Span{Start: uint32(at), End: uint32(at + size)})
		for _, from := range j.inputs {
			at = from.take(joined, at)
		}
	}
}

// nextSize gives the size of the next joined record, or 0 if there is none.
func (j *joinSource) nextSize() (size int, _ error) {
	ended, going := -1, -1
	for i, from := range j.inputs {
		hasRow, err := from.hasRow()
		switch {
		case err != nil:
			return 0, err
		case hasRow:
			going = i
			size += inputHeaderSize + from.entrySize()
		default:
			ended = i
		}
	}
	switch {
	case ended >= 0 && going >= 0:
		return 0, j.file.joined[going].ErrorAt(j.inputs[going].spans[0].Position, fmt.Errorf(
			"this row has no partner, since %s ends after %d rows; joined files must have the same number of rows",
			j.file.joined[ended].Path, j.rows))
	case size > maxJoinedBytes:
		return 0, &DataError{j.file.Path, fmt.Errorf("joined row %d has more than %d bytes", j.rows+1, maxJoinedBytes)}
	default:
		return size, nil
	}
}

const maxJoinedBytes = 1 << 31

func (j *joinSource) Close() {
	for _, from := range j.inputs {
		from.blocks.Close()
	}
}

// A joinedDecoder has a decoder for each feature.
type joinedDecoder []rowDecoder

func (d joinedDecoder) decode(each Row, into *batch.Builder, row int) (err error) {
	record, columns := each.record(), into.Columns
	for i := 0; i < len(d) && err == nil; i++ {
		end := inputHeaderSize + binary.LittleEndian.Uint32(record)
		into.Columns = columns[i : i+1]
		if entry := record[inputHeaderSize:end]; d[i].own != nil {
			err = d[i].own.Decode(entry, into, row)
		} else {
			chunk, index := binary.LittleEndian.Uint32(entry), binary.LittleEndian.Uint32(entry[4:])
			err = d[i].gatherer.gatherOne(format.Ref{Chunk: each.block.joined[chunk], Index: int(index)}, into, row)
		}
		if err != nil {
			err = &inputError{err, i, int64(binary.LittleEndian.Uint64(record[4:]))}
		}
		record = record[end:]
	}
	into.Columns = columns
	return err
}

// Holds implements batch.Holder.
func (d joinedDecoder) Holds(feature int) bool {
	holder, isHolder := d[feature].own.(batch.Holder)
	return isHolder && holder.Holds(0)
}

func inputErrorAt(record []byte, index int, cause error) error {
	for range index {
		record = record[inputHeaderSize+binary.LittleEndian.Uint32(record):]
	}
	return &inputError{cause, index, int64(binary.LittleEndian.Uint64(record[4:]))}
}

// An inputError is a fault in one input's entry of a joined record.
type inputError struct {
	error
	index    int
	position int64
}
