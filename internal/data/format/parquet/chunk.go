package parquet

import (
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

// listRefBytes is the size of a ragged feature in a record: the index of its first element, and how many it has. For a
// nested feature they count steps.
const listRefBytes = 8

// A recordLayout places the features in a record, which is the fixed part of one decoded row.
type recordLayout struct {
	// offsets has an entry for each feature, and then the size of the record. A feature that comes wholly from
	// key=value folders takes no room.
	offsets []int
}

func layoutOf(features []batch.Feature) recordLayout {
	offsets := make([]int, len(features)+1)
	for i := range features {
		feature, size := &features[i], listRefBytes
		isOwn := func(source batch.Source) bool { return !source.IsPartition }
		if len(feature.Columns) > 0 && !slices.ContainsFunc(feature.Columns, isOwn) {
			size = 0
		} else if !feature.Ragged {
			size = feature.Width() * elementSize(feature.DType)
		}
		offsets[i+1] = offsets[i] + size
	}
	return recordLayout{offsets}
}

func (l recordLayout) size() int { return l.offsets[len(l.offsets)-1] }

// stride starts each record at a cache line if that wastes little, since a shuffled row then has one line less.
func (l recordLayout) stride() int {
	const lineBytes, wastedPart = 64, 8
	if padding := -l.size() & (lineBytes - 1); padding <= l.size()/wastedPart {
		return l.size() + padding
	}
	return l.size()
}

func (l recordLayout) sizeOf(feature int) int { return l.offsets[feature+1] - l.offsets[feature] }

// A chunk implements [format.Chunk].
type chunk struct {
	records []byte
	// faults is nil, or has an entry for each row.
	faults []error
	// lists is nil, or has an entry for each feature.
	lists []list
	// texts has the long strings, by the numbers that views have for them.
	texts [][]byte
	// lent are the buffers from the pool.
	lent [][]byte
}

// A list has the elements of a ragged feature, row after row.
type list struct {
	elements []byte
	// steps has the first element of each step of a nested feature, and then the number of elements.
	steps []uint32
}

func (c *chunk) MayFail() bool { return c.faults != nil }

func (c *chunk) Release() {
	for _, buffer := range c.lent {
		pool.Put(buffer)
	}
	*c = chunk{}
}

func (c *chunk) borrow(size int) []byte {
	c.lent = append(c.lent, pool.Get(size))
	return c.lent[len(c.lent)-1]
}
