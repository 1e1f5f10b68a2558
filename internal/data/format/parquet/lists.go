package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

var errLevels = errors.New("its repetition and definition levels contradict each other")

// A shape is the lists of a vector's rows. A column that is in no list has lists of one value, and of none for a null.
type shape struct {
	// offsets has an entry for each depth, outermost first. That has where each list starts among the lists of the next
	// depth, or among the elements, and then where the last one ends.
	offsets [][]uint32
	// levels has the definition level of each element. It is empty if none is null.
	levels []uint8
}

func (s *shape) read(v *column.Vector, rows int) error {
	lists := v.Column.Lists
	if s.offsets == nil {
		s.offsets = make([][]uint32, max(len(lists), 1))
	}
	for depth := range s.offsets {
		s.offsets[depth] = s.offsets[depth][:0]
	}
	s.levels = s.levels[:0]
	if len(lists) <= 1 && s.readByRow(v, rows) {
		return nil
	}
	s.offsets[0] = s.offsets[0][:0]
	return s.readByEntry(v)
}

// readByRow is the short cut for one list without null elements. It declines otherwise.
func (s *shape) readByRow(v *column.Vector, rows int) (isTaken bool) {
	if len(v.Column.Lists) == 1 && len(v.Definitions) == 0 {
		s.offsets[0] = append(s.offsets[0], v.Starts...)
		return true
	}
	offsets, elements := s.offsets[0], uint32(0)
	offsets = append(offsets, 0)
	for row := range rows {
		if len(v.Column.Lists) == 0 {
			elements += uint32(boolToInt(v.IsValue(row)))
		} else if entries := v.Starts[row+1] - v.Starts[row]; entries > 1 ||
			v.Definitions[v.Starts[row]] >= v.Column.Lists[0] {
			elements += entries
		}
		offsets = append(offsets, elements)
	}
	s.offsets[0] = offsets
	return int(elements) == v.Count()
}

func (s *shape) readByEntry(v *column.Vector) error {
	lists := v.Column.Lists
	// length is how many lists there are at a depth, or how many elements below the last.
	length := func(depth int) uint32 {
		if depth == len(lists) {
			return uint32(len(s.levels))
		}
		return uint32(len(s.offsets[depth]))
	}
	// open is how many lists the entry before has been an element of.
	row, open := 0, 0
	for entry := range v.Entries {
		level, repetition := v.Column.Definition, 1
		if len(v.Definitions) > 0 {
			level = v.Definitions[entry]
		}
		if entry == int(v.Starts[row]) {
			row, repetition = row+1, 0
			s.offsets[0] = append(s.offsets[0], length(1))
		} else if len(lists) > 1 {
			repetition = int(v.Repetitions[entry])
		}
		if repetition > open || repetition > 0 && level < lists[repetition-1] {
			return errLevels
		}
		for open = max(repetition-1, 0); open < len(lists) && level >= lists[open]; open++ {
			if open+1 == len(lists) {
				s.levels = append(s.levels, level)
			} else {
				s.offsets[open+1] = append(s.offsets[open+1], length(open+2))
			}
		}
	}
	for depth := range lists {
		s.offsets[depth] = append(s.offsets[depth], length(depth+1))
	}
	if len(s.levels) == v.Count() {
		s.levels = s.levels[:0]
	}
	return nil
}

// elementAt returns the first element of a list at some depth.
func (s *shape) elementAt(depth int, list uint32) uint32 {
	for _, offsets := range s.offsets[depth:] {
		list = offsets[list]
	}
	return list
}

// isNull tells a null from an empty list.
func isNull(v *column.Vector, row int) bool {
	if len(v.Column.Lists) == 0 {
		return !v.IsValue(row)
	}
	return len(v.Definitions) > 0 && v.Definitions[v.Starts[row]] < v.Column.Lists[0]-1
}

// addList stores a feature whose one column gives all its elements.
func (b *builder) addList(out *output, from *source) error {
	elements, err := b.convert(from)
	if err == nil {
		err = out.shape.read(from.vector, len(b.spans))
	}
	if err != nil {
		return err
	}
	if len(out.shape.levels) > 0 {
		if err := b.budget.Spend(len(out.shape.levels) * elementSize(out.DType)); err != nil {
			return err
		}
		elements = from.withNulls(elements, out.shape.levels)
		b.fillNulls(out, from, elements)
	}
	if out.sparse != nil {
		elements, err = b.densify(out, from, elements)
		if err != nil {
			return err
		}
	}
	b.checkLengths(out, from)
	if !out.Ragged {
		b.storeFixed(out, from, elements)
		return nil
	}
	return b.storeRagged(out, from, elements)
}

// fillNulls gives each null element the default for its place in the row.
func (b *builder) fillNulls(out *output, from *source, elements []byte) {
	size := elementSize(out.DType)
	for row := 0; row < len(b.spans) && len(out.defaults) != 1; row++ {
		first, end := out.shape.elementAt(0, uint32(row)), out.shape.elementAt(0, uint32(row+1))
		for i, level := range out.shape.levels[first:end] {
			if level != from.Definition && len(out.defaults) == 0 {
				b.fail(row, fmt.Errorf("%s: element %d is null; give the feature a default", from.label, i))
				break
			} else if level != from.Definition {
				copy(elements[(int(first)+i)*size:], out.defaults[i%len(out.defaults)])
			}
		}
	}
}

func (o *output) isNull(from *source, row int) bool {
	if o.sparse != nil {
		return !o.sparse.isDense.vector.IsValue(row)
	}
	return isNull(from.vector, row)
}

// checkLengths fails the rows whose lists do not have the feature's shape. The innermost lists hold all the dimensions
// that are left, as a list of 784 pixels holds 28 by 28.
func (b *builder) checkLengths(out *output, from *source) {
	variable, offsets := boolToInt(out.Ragged)+boolToInt(out.Nested), out.shape.offsets
	for depth := range offsets {
		sizes, isInnermost := out.Shape[min(max(depth-variable, 0), len(out.Shape)):], depth == len(offsets)-1
		if !isInnermost {
			sizes = sizes[:boolToInt(depth >= variable)]
		}
		wanted := uint32(1)
		for _, size := range sizes {
			wanted *= uint32(size)
		}
		for row := 0; row < len(b.spans) && (depth >= variable || wanted > 1); row++ {
			first, end := uint32(row), uint32(row+1)
			for _, outer := range offsets[:depth] {
				first, end = outer[first], outer[end]
			}
			for list := first; list < end; list++ {
				length := offsets[depth][list+1] - offsets[depth][list]
				if length != wanted && (depth >= variable || length%wanted != 0) && !out.isNull(from, row) {
					b.fail(row, wrongLength(out, from, length))
					break
				}
			}
		}
	}
}

func wrongLength(out *output, from *source, length uint32) error {
	if length == 0 && len(from.Lists) > 1 {
		return fmt.Errorf("%s: a list is empty, or an inner one is null, which does not fit the shape %v; "+
			"for lists of any length, give the shape [None, None]", from.label, out.Shape)
	}
	if out.Ragged {
		return fmt.Errorf("%s: a list has %d elements, which do not make items of shape %v",
			from.label, length, out.Shape)
	}
	return fmt.Errorf("%s: a list has %d elements, which does not fit the shape %v; for lists of any length, "+
		"start the shape with None", from.label, length, out.Shape)
}

func (b *builder) storeFixed(out *output, from *source, elements []byte) {
	size, stride, hasLongStrings := elementSize(out.DType), b.layout.stride(), b.hasLongStrings(from)
	for row := range b.spans {
		slot := b.records[row*stride+b.layout.offsets[out.index]:][:b.layout.sizeOf(out.index)]
		first, end := int(out.shape.elementAt(0, uint32(row))), int(out.shape.elementAt(0, uint32(row+1)))
		switch {
		case (end-first)*size == len(slot):
			copy(slot, elements[first*size:])
		case len(out.defaults) == 0 || !out.isNull(from, row):
			b.fail(row, from.errNull) // unless it has failed by its length
			continue
		default:
			for i := range out.Width() {
				copy(slot[i*size:], out.defaults[i%len(out.defaults)])
			}
		}
		if hasLongStrings {
			b.spans[row].End += longBytes(pool.As[column.View](slot))
		}
	}
}

func (b *builder) storeRagged(out *output, from *source, elements []byte) error {
	if err := b.budget.Spend(len(elements)); err != nil {
		return err
	}
	if b.chunk.lists == nil {
		b.chunk.lists = make([]list, len(b.layout.offsets))
	}
	own, offsets := &b.chunk.lists[out.index], out.shape.offsets[0]
	own.elements = b.keep(elements)
	if out.Nested {
		own.steps = pool.As[uint32](b.chunk.borrow(4 * int(slices.Max(offsets)+1)))
		for step := range own.steps {
			own.steps[step] = out.shape.elementAt(1, uint32(step))
		}
	}
	size, stride, hasLongStrings := uint32(elementSize(out.DType)), b.layout.stride(), b.hasLongStrings(from)
	for row := range b.spans {
		first, end := out.shape.elementAt(0, uint32(row)), out.shape.elementAt(0, uint32(row+1))
		b.spans[row].End += (end - first) * size
		if hasLongStrings {
			b.spans[row].End += longBytes(pool.As[column.View](elements)[first:end])
		}
		if out.Nested {
			first, end = offsets[row], offsets[row+1]
			b.spans[row].End += 4 * (end - first)
		}
		ref := b.records[row*stride+b.layout.offsets[out.index]:]
		binary.LittleEndian.PutUint64(ref, uint64(end-first)<<32|uint64(first))
	}
	return nil
}
