package batch

import (
	"encoding/binary"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A Transform describes one step between the value that is read and the one that is delivered. Its JSON goes into
// digests that are stored with positions and results, so a new field must be left out when it is empty.
type Transform struct {
	Kind string `json:"kind"`
	// Bins and Salt are those of a hash. Salt has no numbers or two.
	Bins int64   `json:"bins,omitempty"`
	Salt []int64 `json:"salt,omitempty"`
	// Mask, if it is set, is the value that gives 0. It is packed like a default of the step's input.
	Mask *[]byte `json:"mask,omitempty"`
	// Vocabulary is the digest of a lookup's tokens, and OOV is the number of indices for all other values.
	Vocabulary string `json:"vocabulary,omitempty"`
	OOV        int64  `json:"oov,omitempty"`
	// These are little-endian float32s, since JSON has no infinity.
	Boundaries []byte `json:"boundaries,omitempty"`
	Mean       []byte `json:"mean,omitempty"`
	Variance   []byte `json:"variance,omitempty"`
}

// A Transformer carries out a feature's transforms. It is safe for concurrent use.
type Transformer interface {
	// DType is that of the results, which are numbers.
	DType() DType
	// Narrow returns a transformer of the same results as int32s, if they are int64s that are sure to fit, and
	// otherwise this one.
	Narrow() Transformer
	// MayFail is false if every value has a result.
	MayFail() bool
	// Apply writes a result for each element, or returns an [ElementError].
	Apply(out []byte, in Input) error
	// InText returns nil unless the transforms can take strings where they lie in a text.
	InText() TextTransform
}

// A TextTransform writes the results of strings that lie in a text, with stride results for each row.
type TextTransform func(results []int64, stride int, in *TextInput)

// MaxTextColumns is the most columns of a [TextInput].
const MaxTextColumns = 64

// A TextInput is Columns neighbouring columns of a run's text, of which Cells is the first.
type TextInput struct {
	Text    []byte
	Cells   kernel.Column
	Columns int
	// Empty is the string that an empty cell stands for.
	Empty []byte
}

// String gives the string in a row of one of the columns.
func (in *TextInput) String(row, column int) []byte {
	if start, end := in.Cells.Beside(column).Cell(row); start < end {
		return in.Text[start:end]
	}
	return in.Empty
}

// An Input is elements on their way into a [Transformer].
type Input struct {
	// Data has Size bytes for each. A string's cell may be as short as 16 bytes.
	Data []byte
	Size int
	// Long finds the strings that are not inline.
	Long LongStrings
	// Element i has the place First + i×Step among a feature's elements. Step is 1 for whole rows, and 0 for one
	// column.
	First, Step int
}

// LongStrings finds the string that a cell refers to.
type LongStrings interface{ LongString(cell []byte) []byte }

// Len is the number of elements.
func (in *Input) Len() int { return len(in.Data) / in.Size }

// String gives an element that is a string.
func (in *Input) String(index int) []byte {
	cell := in.Data[index*in.Size:][:in.Size]
	if cell[0]&1 == 0 {
		return cell[1:][:cell[0]>>2]
	}
	return in.Long.LongString(cell)
}

// View views aligned bytes as numbers.
func View[T Number](data []byte) []T { return view[T](data) }

// An ElementError is a value that a transform has no result for.
type ElementError struct {
	Index int
	Cause error
}

func (e *ElementError) Error() string { return e.Cause.Error() }

// A TransformError is a row that a transform has no result for.
type TransformError struct {
	Row   int
	Cause error
}

func (e *TransformError) Error() string { return e.Cause.Error() }

// deliveredDType is that of the feature's tensor.
func (f *Feature) deliveredDType() DType {
	if f.Transformer != nil {
		return f.Transformer.DType()
	}
	return f.DType
}

// heldStrings are the long strings of a column that is transformed. They never enter the batch, and a cell has the
// index of one in place of its offset.
type heldStrings [][]byte

func (h *heldStrings) LongString(cell []byte) []byte { return (*h)[intAt(cell, 8)] }

func (h *heldStrings) add(cell *[stringCellSize]byte, value []byte) {
	binary.LittleEndian.PutUint64(cell[:], uint64(len(value))<<2|1)
	binary.LittleEndian.PutUint64(cell[8:], uint64(len(*h)))
	*h = append(*h, value)
}
