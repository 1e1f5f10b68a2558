package hdfsfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/klauspost/reedsolomon"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// Within a group of blocks, an erasure-coded file's cells go to the data units in turn. One cell from each data unit,
// with one from each parity unit, makes what HDFS calls a stripe. A range of the group is so a range of each data unit:
//
//	            unit 0   unit 1   unit 2   parity        # is in the range
//	stripe 0    ......   ...###   ######   ......
//	stripe 1    ######   ######   ######   ......        Stripe 0 has two bands, and so has stripe 2.
//	stripe 2    ##....   ......   ......   ......

// A groupReader reads a range of one group, a stripe at a time, and from all of its units at once.
type groupReader struct {
	ctx    context.Context
	coding namenode.Coding
	units  []unit
	// open reads a range of a unit.
	open    func(index int, from, to int64) io.ReadCloser
	decoder reedsolomon.Encoder // nil until a cell is lost

	// next is where the next stripe starts within the units.
	next int64
	left int64
	// ready has the buffers of the current stripe that are still to be given out, and given counts into the first.
	ready   []*buffer
	given   int
	failure error // answers every further read
}

// A span is a range of offsets within a unit.
type span struct{ from, to int64 }

func (s span) holds(at int64) bool { return s.from <= at && at < s.to }

type unit struct {
	size   int64
	wanted span
	// isAvoided says that its DataNode seems dead, and failure that a read has failed.
	isAvoided bool
	failure   error

	reader io.ReadCloser // nil until it is needed
	unread span          // what the reader has yet to give
}

func (u *unit) isLost() bool { return u.isAvoided || u.failure != nil }

// A band is a part of a stripe, of which each unit has either all in the range or nothing. It is rebuilt by itself.
type band struct {
	span
	// buffers has nil for each unit that has not been read.
	buffers []*buffer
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
	open := func(group namenode.Block, from, to int64) io.ReadCloser {
		reader := newGroupReader(ctx, coding, group.Size, from, to)
		blocks := make([]namenode.Block, len(reader.units))
		for index := range blocks {
			blocks[index] = group.Unit(index, reader.units[index].size)
			reader.units[index].isAvoided = c.Blocks.SeemsLost(blocks[index])
		}
		reader.open = func(index int, from, to int64) io.ReadCloser {
			return c.Blocks.Open(ctx, blocks[index], from, to)
		}
		return reader
	}
	return &blockSequence{layout: layout, open: open, offset: offset, end: end}, nil
}

func newGroupReader(ctx context.Context, coding namenode.Coding, groupSize, from, to int64) *groupReader {
	units := make([]unit, coding.DataUnits+coding.ParityUnits)
	for index := range units {
		units[index].size = unitSize(coding, groupSize, index)
		if index < coding.DataUnits {
			units[index].wanted = span{unitSize(coding, from, index), unitSize(coding, to, index)}
		}
	}
	first := from / (coding.CellBytes * int64(coding.DataUnits))
	return &groupReader{ctx: ctx, coding: coding, units: units, next: first * coding.CellBytes, left: to - from}
}

// unitSize is the length of one of a group's blocks. A parity block is as long as the first.
func unitSize(coding namenode.Coding, groupSize int64, index int) int64 {
	if index >= coding.DataUnits {
		index = 0
	}
	return coding.BytesInUnit(index, groupSize)
}

func (r *groupReader) Read(into []byte) (filled int, _ error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	if len(r.ready) == 0 && r.failure == nil {
		r.failure = r.readStripe()
	}
	for len(r.ready) > 0 && filled < len(into) {
		n := copy(into[filled:], r.ready[0].data[r.given:])
		filled += n
		r.given += n
		if r.given == len(r.ready[0].data) {
			r.ready[0].recycle()
			r.ready, r.given = r.ready[1:], 0
		}
	}
	r.left -= int64(filled)
	return filled, r.failure
}

// readStripe makes ready all that the next stripe has of the range. No byte is fetched twice: if a unit fails, the
// next round fetches only what is then missing.
func (r *groupReader) readStripe() error {
	bands := r.bandsOf(span{r.next, r.next + r.coding.CellBytes})
	r.next += r.coding.CellBytes
	for {
		orders, err := r.plan(bands)
		if err != nil {
			return err
		}
		if len(orders) == 0 {
			break
		}
		var fetches sync.WaitGroup
		for index, ofUnit := range orders {
			fetches.Go(func() { r.fetch(index, ofUnit) })
		}
		fetches.Wait()
		if err := r.ctx.Err(); err != nil {
			return err
		}
	}
	for _, each := range bands {
		if err := r.rebuild(each); err != nil {
			return err
		}
	}
	for index := range r.units {
		for _, each := range bands {
			if r.units[index].wanted.holds(each.from) {
				r.ready = append(r.ready, each.buffers[index])
			} else {
				each.buffers[index].recycle()
			}
		}
	}
	return nil
}

// bandsOf cuts a stripe wherever the range starts or ends in one of its cells.
func (r *groupReader) bandsOf(stripe span) (bands []band) {
	cuts := []int64{stripe.from, stripe.to}
	for _, each := range r.units {
		for _, cut := range []int64{each.wanted.from, each.wanted.to} {
			if stripe.holds(cut) {
				cuts = append(cuts, cut)
			}
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	for i := range len(cuts) - 1 {
		bands = append(bands, band{span{cuts[i], cuts[i+1]}, make([]*buffer, len(r.units))})
	}
	return bands
}

// An order is for a unit's bytes in a band. A new request for it goes on to reach, since those bytes are needed next.
type order struct {
	band
	reach int64
}

// plan returns what is still to be fetched, by unit. It turns to the avoided units only if the others are too few.
func (r *groupReader) plan(bands []band) (map[int][]order, error) {
	orders := map[int][]order{}
	for _, each := range bands {
		sources, err := r.sourcesOf(each)
		if err != nil {
			if !slices.ContainsFunc(r.units, func(u unit) bool { return u.isAvoided }) {
				return nil, err
			}
			for index := range r.units {
				r.units[index].isAvoided = false
			}
			return r.plan(bands)
		}
		for _, index := range sources {
			if each.buffers[index] == nil {
				orders[index] = append(orders[index], order{each, r.reach(index, each.to)})
			}
		}
	}
	return orders, nil
}

// sourcesOf returns the units to read a band from: those in the range, or if one is lost, enough to rebuild it.
func (r *groupReader) sourcesOf(of band) ([]int, error) {
	var wanted, usable []int
	var cause error
	isWhole := true
	for index, each := range r.units {
		// Past its end a unit has zeros, as the erasure code assumes, and need not even exist.
		isUsable := !each.isLost() || of.buffers[index] != nil || of.from >= each.size
		if isUsable {
			usable = append(usable, index)
		}
		if each.wanted.holds(of.from) {
			wanted = append(wanted, index)
			if !isUsable {
				isWhole, cause = false, each.failure
			}
		}
	}
	switch {
	case isWhole:
		return wanted, nil
	case len(usable) < r.coding.DataUnits:
		return nil, fmt.Errorf(
			"it is erasure-coded, and more than %d blocks of a group cannot be read; see hdfs fsck: %w",
			r.coding.ParityUnits, cause)
	case codecMatrices[r.coding.Codec] == nil:
		return nil, fmt.Errorf(
			"it is erasure-coded with %s, whose lost blocks Treadle cannot rebuild; wait until HDFS has: %w",
			r.coding.Codec, cause)
	}
	return usable[:r.coding.DataUnits], nil
}

// reach is how far a unit is needed without a gap from an offset on, for its own bytes or to rebuild those of others.
func (r *groupReader) reach(index int, at int64) int64 {
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for other, each := range r.units {
			if (other == index || each.isLost()) && each.wanted.holds(at) {
				at, hasGrown = each.wanted.to, true
			}
		}
	}
	return min(at, r.units[index].size)
}

// fetch carries out one unit's orders. It touches nothing of the other units, so fetches can run side by side.
func (r *groupReader) fetch(index int, orders []order) {
	from := &r.units[index]
	for _, each := range orders {
		fetched := newBuffer(each.to - each.from)
		stored := min(max(from.size-each.from, 0), each.to-each.from)
		clear(fetched.data[stored:])
		if stored > 0 {
			if from.unread.from != each.from || from.unread.to < each.from+stored {
				from.close()
				from.reader, from.unread = r.open(index, each.from, each.reach), span{each.from, each.reach}
			}
			_, from.failure = io.ReadFull(from.reader, fetched.data[:stored])
			from.unread.from += stored
			if from.failure != nil {
				from.close()
				fetched.recycle()
				return
			}
		}
		each.buffers[index] = fetched
	}
}

// rebuild computes the bytes of a band that are in the range, and have not been fetched.
func (r *groupReader) rebuild(of band) (err error) {
	cells, lost := make([][]byte, len(r.units)), make([]bool, r.coding.DataUnits)
	for index, fetched := range of.buffers {
		if fetched != nil {
			cells[index] = fetched.data
		} else if r.units[index].wanted.holds(of.from) {
			of.buffers[index] = newBuffer(of.to - of.from)
			cells[index], lost[index] = of.buffers[index].data[:0], true
		}
	}
	if !slices.Contains(lost, true) {
		return nil
	}
	if r.decoder == nil {
		r.decoder, err = newDecoder(r.coding)
		if err != nil {
			return err
		}
	}
	err = r.decoder.ReconstructSome(cells, lost)
	for index, isLost := range lost {
		if isLost {
			of.buffers[index].data = cells[index]
		}
	}
	return err
}

func (u *unit) close() {
	if u.reader != nil {
		_ = u.reader.Close() // it was only read
	}
	u.reader, u.unread = nil, span{}
}

func (r *groupReader) Close() error {
	for index := range r.units {
		r.units[index].close()
	}
	for _, unread := range r.ready {
		unread.recycle()
	}
	r.ready, r.failure = nil, fs.ErrClosed
	return nil
}
