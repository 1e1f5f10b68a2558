package hdfsfile

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/blockio"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// A stripedReader reads an erasure-coded file. Within a group of blocks, the file's cells go to the data units in
// turn. One cell from each data unit, with one from each parity unit, makes what HDFS calls a stripe.
type stripedReader struct {
	coding      namenode.Coding
	layout      namenode.Layout
	open        func(namenode.Layout) (*blockio.Reader, error)
	offset, end int64

	group namenode.Group
	units []unit
	// rebuilt is what is left to deliver of a lost cell.
	rebuilt []byte
}

type unit struct {
	reader  *blockio.Reader // nil until it is needed
	end     int64           // where the reader ends within the block
	failure error
}

func (c *Cluster) openStriped(
	ctx context.Context, coding namenode.Coding, layout namenode.Layout, offset, end int64,
) (io.ReadCloser, error) {
	if coding.DataUnits == 0 || coding.CellBytes == 0 {
		return nil, PermanentError{
			errors.New("it is erasure-coded with a policy that Treadle does not know; copy it to a replicated folder"),
		}
	}
	if layout.IsOpen() {
		return nil, PermanentError{errors.New("it is erasure-coded and still being written; read it once it is closed")}
	}
	open := func(unit namenode.Layout) (*blockio.Reader, error) { return c.Blocks.Open(ctx, unit) }
	return &stripedReader{coding: coding, layout: layout, open: open, offset: offset, end: end}, nil
}

func (r *stripedReader) Read(into []byte) (n int, err error) {
	if r.offset >= r.end {
		return 0, io.EOF
	}
	if len(r.rebuilt) == 0 {
		n, err = r.readCell(into)
		if err != nil {
			return 0, err
		}
	}
	if len(r.rebuilt) > 0 {
		n = copy(into, r.rebuilt)
		r.rebuilt = r.rebuilt[n:]
	}
	r.offset += int64(n)
	return n, nil
}

// readCell reads within the current cell, or else rebuilds the rest of it.
func (r *stripedReader) readCell(into []byte) (int, error) {
	if r.units == nil || r.offset >= r.group.Offset+r.group.Size {
		_ = r.Close() // they were only read
		var isFound bool
		r.group, isFound = r.layout.GroupAt(r.offset)
		if !isFound {
			return 0, fmt.Errorf("the NameNode knows of no block for byte %d", r.offset)
		}
		r.units = make([]unit, r.coding.DataUnits+r.coding.ParityUnits)
	}
	within := r.offset - r.group.Offset
	cellBytes, width := r.coding.CellBytes, int64(r.coding.DataUnits)
	cell := within / cellBytes
	index := int(cell % width)
	at := cell/width*cellBytes + within%cellBytes
	left := min(cellBytes-within%cellBytes, r.group.Size-within, r.end-r.offset)
	into = into[:min(int64(len(into)), left)]
	if r.readUnit(index, at, into) {
		return len(into), nil
	}
	return 0, r.rebuild(index, at, left)
}

// unitSize is the length of one of a group's blocks. A parity block is as long as the first.
func unitSize(coding namenode.Coding, groupSize int64, index int) int64 {
	if index >= coding.DataUnits {
		index = 0
	}
	stripe := coding.CellBytes * int64(coding.DataUnits)
	inLastStripe := min(max(groupSize%stripe-int64(index)*coding.CellBytes, 0), coding.CellBytes)
	return groupSize/stripe*coding.CellBytes + inLastStripe
}

// readUnit fills a buffer from one block. Past the block's end it gives zeros, as the erasure code assumes.
func (r *stripedReader) readUnit(index int, at int64, into []byte) (isRead bool) {
	from, size := &r.units[index], unitSize(r.coding, r.group.Size, index)
	stored := min(max(size-at, 0), int64(len(into)))
	clear(into[stored:])
	if stored == 0 {
		return true
	}
	if from.reader != nil && at+stored > from.end { // rebuilding a cell can need more of a block than the range has
		_ = from.reader.Close() // it was only read
		from.reader = nil
	}
	if from.failure == nil && from.reader == nil {
		inRange := unitSize(r.coding, min(r.group.Size, r.end-r.group.Offset), index)
		from.end = max(inRange, at+stored)
		from.reader, from.failure = r.open(r.group.Unit(index, from.end))
	}
	if from.failure == nil {
		_, from.failure = from.reader.Seek(at, io.SeekStart)
	}
	// io.ReadFull would drop an error that comes with the last bytes.
	for unfilled := into[:stored]; len(unfilled) > 0 && from.failure == nil; {
		var n int
		n, from.failure = from.reader.Read(unfilled)
		unfilled = unfilled[n:]
	}
	return from.failure == nil
}

func (r *stripedReader) rebuild(lost int, at, length int64) (err error) {
	cells := make([][]byte, len(r.units))
	present := 0
	for index := 0; index < len(cells) && present < r.coding.DataUnits; index++ {
		cell := make([]byte, length)
		if r.readUnit(index, at, cell) {
			cells[index] = cell
			present++
		}
	}
	cause := r.units[lost].failure
	if present < r.coding.DataUnits {
		return fmt.Errorf("it is erasure-coded, and more than %d blocks of a group cannot be read; see hdfs fsck: %w",
			r.coding.ParityUnits, cause)
	}
	if codecMatrices[r.coding.Codec] == nil {
		return fmt.Errorf(
			"it is erasure-coded with %s, whose lost blocks Treadle cannot rebuild; wait until HDFS has: %w",
			r.coding.Codec, cause)
	}
	r.rebuilt, err = rebuildCell(r.coding, cells, lost)
	return err
}

func (r *stripedReader) Close() (err error) {
	for _, opened := range r.units {
		if opened.reader != nil {
			err = errors.Join(err, opened.reader.Close())
		}
	}
	r.units = nil
	return err
}
