package batch

import (
	"encoding/binary"
	"math"
)

// Values are one feature's elements in a finished batch, which need not be aligned.
type Values struct {
	*Feature
	batch, elements    []byte
	elementSize, width int
	// splits has a tensor for each variable dimension, outermost first.
	splits [2][]byte
}

// Rows is the number of rows in a finished batch, filler included.
func Rows(finished []byte) int { return int(binary.LittleEndian.Uint32(finished[8:])) }

// ValuesOf finds each feature in a batch that a Builder has finished or Check has accepted.
func ValuesOf(features []Feature, finished []byte) []Values {
	columns, tensor := make([]Values, len(features)), 0
	for i := range features {
		feature := &features[i]
		columns[i] = Values{
			Feature:     feature,
			batch:       finished,
			elements:    tensorBytes(finished, tensor),
			elementSize: feature.DType.Size(),
			width:       feature.Width(),
		}
		for level := 1; level < feature.tensors(); level++ {
			columns[i].splits[level-1] = tensorBytes(finished, tensor+level)
		}
		tensor += feature.tensors()
	}
	return columns
}

// Row gives the indexes of a row's elements or, if the feature is nested, of its steps.
func (v *Values) Row(row int) (first, end int) {
	switch {
	case v.Nested:
		return intAt(v.splits[0], 8*row), intAt(v.splits[0], 8*row+8)
	case v.Ragged:
		return intAt(v.splits[0], 8*row) * v.width, intAt(v.splits[0], 8*row+8) * v.width
	default:
		return row * v.width, (row + 1) * v.width
	}
}

// Step gives the indexes of the elements in a step of a nested feature.
func (v *Values) Step(step int) (first, end int) {
	return intAt(v.splits[1], 8*step) * v.width, intAt(v.splits[1], 8*step+8) * v.width
}

// Len is the number of elements in all rows.
func (v *Values) Len() int { return len(v.elements) / v.elementSize }

// Items gives the indexes of the items within an item, one dimension at a time. The items at depth 0 are the rows, and
// those of the last dimension are the elements.
func (v *Values) Items(depth, item int) (first, end int) {
	ragged := v.tensors() - 1
	if depth < ragged {
		return intAt(v.splits[depth], 8*item), intAt(v.splits[depth], 8*item+8)
	}
	size := v.Shape[depth-ragged]
	return item * size, (item + 1) * size
}

// Int gives an element that is an integer, or a bool as 0 or 1.
func (v *Values) Int(index int) int64 { return intOf(v.DType, v.elements[index*v.elementSize:]) }

// Float gives an element that is a float.
func (v *Values) Float(index int) float64 { return floatOf(v.DType, v.elements[index*v.elementSize:]) }

// Bytes gives an element that is a string, without copying it.
func (v *Values) Bytes(index int) []byte { return v.stringOf(v.elements[index*stringCellSize:]) }

// Raw gives a range of numbers as they are stored, little-endian.
func (v *Values) Raw(first, end int) []byte {
	return v.elements[first*v.elementSize : end*v.elementSize]
}

func (v *Values) stringOf(cell []byte) []byte {
	if cell[0]&1 == 0 {
		return cell[1:][:cell[0]>>2]
	}
	return v.batch[intAt(cell, 8):][:intAt(cell, 0)>>2]
}

func intAt(data []byte, offset int) int { return int(binary.LittleEndian.Uint64(data[offset:])) }

func tensorBytes(finished []byte, tensor int) []byte {
	descriptor := headerSize + tensor*descriptorSize
	return finished[intAt(finished, descriptor+8):][:intAt(finished, descriptor+16)]
}

func intOf(dtype DType, element []byte) int64 {
	switch dtype {
	case Int64:
		return int64(binary.LittleEndian.Uint64(element))
	case Int32:
		return int64(int32(binary.LittleEndian.Uint32(element)))
	case Bool:
		return int64(min(element[0], 1))
	default:
		return int64(element[0])
	}
}

func floatOf(dtype DType, element []byte) float64 {
	if dtype == Float32 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(element)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(element))
}
