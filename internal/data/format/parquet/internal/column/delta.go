package column

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/bitpack"
)

var errDeltas = errors.New("a page of deltas is malformed")

// deltaStep divides the size of every miniblock.
const deltaStep = 32

// A deltas decodes DELTA_BINARY_PACKED. Unlike the library's decoder it can stop anywhere, so its memory does not
// follow from a count that the page claims.
//
//	header  varints: values in a block, miniblocks in a block, all values, the first value
//	block   varint: the least delta; a byte for the width of each miniblock; the miniblocks of packed deltas
type deltas struct {
	// rest is padded.
	rest                      []byte
	miniblocks, miniblockSize int
	// left counts the values that have not been unpacked.
	left        int
	last, least int64
	// widths are those of the block's later miniblocks. packed has the current one's inMiniblock values.
	widths, packed     []byte
	width, inMiniblock int
	// ready is the part of buffer that has not been read.
	buffer [deltaStep]int64
	ready  []int64
}

func newDeltas(data []byte) (*deltas, error) {
	const blockStep, largest = 128, 1 << 31
	var header [3]int
	for i := range header {
		number, size := binary.Uvarint(data)
		if size <= 0 || number >= largest {
			return nil, errDeltas
		}
		header[i], data = int(number), data[size:]
	}
	first, size := binary.Varint(data)
	block, miniblocks, count := header[0], header[1], header[2]
	if size <= 0 || block == 0 || block%blockStep != 0 || miniblocks == 0 || block%(miniblocks*deltaStep) != 0 {
		return nil, errDeltas
	}
	d := &deltas{
		rest: data[size:], miniblocks: miniblocks, miniblockSize: block / miniblocks,
		left: max(count-1, 0), last: first,
	}
	d.buffer[0] = first
	d.ready = d.buffer[:min(count, 1)]
	return d, nil
}

func (d *deltas) nextMiniblock() error {
	if len(d.widths) == 0 {
		least, size := binary.Varint(d.rest)
		if size <= 0 || size+d.miniblocks > len(d.rest) {
			return errDeltas
		}
		d.least, d.widths, d.rest = least, d.rest[size:][:d.miniblocks], d.rest[size+d.miniblocks:]
	}
	d.width, d.widths, d.inMiniblock = int(d.widths[0]), d.widths[1:], min(d.miniblockSize, d.left)
	size := min(d.miniblockSize*d.width/8, len(d.rest)) // some writers do not pad the last miniblock
	if d.width > 64 || 8*size < d.inMiniblock*d.width {
		return errDeltas
	}
	d.packed, d.rest = d.rest, d.rest[size:]
	return nil
}

// next returns at least one value, and at most so many.
func (d *deltas) next(most int) (values []int64, _ error) {
	if len(d.ready) == 0 {
		if err := d.unpack(); err != nil {
			return nil, err
		}
	}
	values = d.ready[:min(most, len(d.ready))]
	d.ready = d.ready[len(values):]
	return values, nil
}

func (d *deltas) unpack() error {
	if d.left == 0 {
		return errFewValues
	}
	if d.inMiniblock == 0 {
		if err := d.nextMiniblock(); err != nil {
			return err
		}
	}
	d.ready = d.buffer[:min(deltaStep, d.inMiniblock)]
	if d.width == 0 {
		clear(d.ready)
	} else {
		bitpack.Unpack(d.ready, d.packed[:cap(d.packed)], uint(d.width))
	}
	for i, delta := range d.ready {
		d.last += d.least + delta // it is meant to wrap around
		d.ready[i] = d.last
	}
	d.packed = d.packed[len(d.ready)*d.width/8:]
	d.left -= len(d.ready)
	d.inMiniblock -= len(d.ready)
	return nil
}

// following returns the bytes after the last value, of which none has been read.
func (d deltas) following() ([]byte, error) {
	for ; d.left > 0; d.left -= d.inMiniblock {
		if err := d.nextMiniblock(); err != nil {
			return nil, err
		}
	}
	return d.rest, nil
}

// nextLength reads a value that must not be negative or above a limit.
func (d *deltas) nextLength(limit int) (int, error) {
	values, err := d.next(1)
	if err != nil {
		return 0, err
	}
	length := int(int32(values[0]))
	if length < 0 || length > limit {
		return 0, errDeltas
	}
	return length, nil
}
