package batch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// transformed is the part of a [Column] that only a feature with a [Transformer] uses. Decoders write such a column
// to memory of its own, and only its results enter the batch.
type transformed struct {
	// own has a ragged feature's results, and any other's Data.
	own Heap
	// run has the results of one run.
	run Heap
	// doneRows counts the first rows, which have their results.
	doneRows   int
	held       heldStrings
	resultSize int
	// results lies in the batch's memory, unless the feature is ragged.
	results []byte
}

func (c *Column) startTransformed(rows int, place []byte) {
	clear(c.held)
	c.held, c.doneRows, c.resultSize = c.held[:0], 0, c.Transformer.DType().Size()
	if !c.Ragged {
		size := rows * c.width * c.elementSize
		own, _ := c.own.Reserve(size + alignment) // kernels may write into the line after a column
		c.Data, c.results = own[:size], place[:c.deliveredBytes(size)]
	}
}

// deliveredBytes is the size in the batch of so many bytes of Data.
func (c *Column) deliveredBytes(read int) int {
	return read / c.elementSize * c.resultSize
}

// delivered is the elements of a ragged column as the batch has them.
func (c *Column) delivered() []byte {
	if c.Transformer != nil {
		return c.results
	}
	return c.Data
}

// Results is for a decoder that applies the transformer itself, which must be one that cannot fail, of a feature that
// is not ragged. It returns the results of all rows, of which the decoder writes those from first on and before end.
func (c *Column) Results(first, end int) []byte {
	_ = c.transformRows(first)
	c.doneRows = end
	return c.results
}

// TransformRun gives one element of each of a run's rows its result at once, while the strings are in the nearest
// cache. The transformer must be one that cannot fail, and the other elements must get their results this way too.
func (c *Column) TransformRun(first, element int, cells *StringRun) {
	in := Input{Data: cells[:stringCellSize*RunRows], Size: stringCellSize, Long: &c.held, First: element}
	results := c.Results(first, first+RunRows)
	run, _ := c.run.Reserve(8 * RunRows)
	// The slot has left the cache, so each element fetches its share of the next run's results.
	if share := RunRows * c.resultSize; (first+2*RunRows)*c.width*c.resultSize <= len(results) {
		kernel.Prefetch(results[(first+RunRows)*c.width*c.resultSize+element*share:][:share])
	}
	if c.resultSize == 8 {
		_ = c.Transformer.Apply(run[:8*RunRows], in)
		storeRun(view[int64](results)[first*c.width+element:], c.width, view[int64](run))
	} else {
		_ = c.Transformer.Apply(run[:4*RunRows], in)
		storeRun(view[int32](results)[first*c.width+element:], c.width, view[int32](run))
	}
}

func storeRun[T Number](out []T, stride int, values []T) {
	for row, value := range values[:RunRows] {
		out[row*stride] = value
	}
}

// Rewind forgets the results of the rows from first on, which are about to be decoded again.
func (b *Builder) Rewind(first int) {
	for i := range b.Columns {
		b.Columns[i].doneRows = min(b.Columns[i].doneRows, first)
	}
}

// transformRows gives the rows before end their results, in a column that is not ragged.
func (c *Column) transformRows(end int) error {
	if end <= c.doneRows {
		return nil
	}
	first, rowBytes := c.doneRows, c.width*c.elementSize
	c.doneRows = end
	return c.transform(c.results[c.deliveredBytes(first*rowBytes):], first*c.width, end*c.width, end)
}

// transform writes the results of some elements, which lie in the first rows.
func (c *Column) transform(out []byte, first, end, rows int) error {
	data := c.Data[first*c.elementSize : end*c.elementSize]
	in := Input{Data: data, Size: c.elementSize, Long: &c.held, Step: 1}
	err := c.Transformer.Apply(out[:c.deliveredBytes(len(data))], in)
	if fault, isFault := errors.AsType[*ElementError](err); isFault {
		return &TransformError{c.rowOf(first+fault.Index, rows), fmt.Errorf("feature %q: %w", c.Name, fault.Cause)}
	}
	return err
}

func (c *Column) rowOf(element, rows int) int {
	holderOf := func(splits []int64, item int) int {
		after, _ := slices.BinarySearch(splits, int64(item+1))
		return after - 1
	}
	item := element / c.width
	if c.Nested {
		item = holderOf(c.stepSplits, item)
	}
	if c.Ragged {
		item = holderOf(c.rowSplits[:rows+1], item)
	}
	return item
}

// transformColumns gives the first rows their results. Of several faults it returns that of the earliest row.
func (b *Builder) transformColumns(rows int, onlyFallible bool) error {
	var earliest *TransformError
	for i := range b.Columns {
		column := &b.Columns[i]
		if column.Transformer == nil || onlyFallible && !column.Transformer.MayFail() {
			continue
		}
		var err error
		if column.Ragged {
			size := column.deliveredBytes(len(column.Data))
			own, _ := column.own.Reserve(size)
			column.results = own[:size]
			err = column.transform(column.results, 0, len(column.Data)/column.elementSize, rows)
		} else {
			err = column.transformRows(rows)
		}
		fault, isFault := errors.AsType[*TransformError](err)
		if isFault && (earliest == nil || fault.Row < earliest.Row) {
			earliest = fault
		}
	}
	if earliest != nil {
		return earliest
	}
	return nil
}

// CheckTransforms returns the [TransformError] that Finish would, for a caller that needs no batch.
func (b *Builder) CheckTransforms(rows int) error { return b.transformColumns(rows, true) }

// MayFailToTransform is false if CheckTransforms never returns an error.
func (b *Builder) MayFailToTransform() bool {
	return slices.ContainsFunc(b.layout.features, func(feature Feature) bool {
		return feature.Transformer != nil && feature.Transformer.MayFail()
	})
}
