// Package batch describes the tensors of a batch and lays them out in memory. It is all that decoders know of where
// their values go.
//
// Start at [Feature], which describes one tensor. A [Layout] places the features in memory (layout.go has the format),
// a [Builder] fills one batch after another from a [Decoder], and [ValuesOf] reads a finished batch back.
package batch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// DType is an element type. The numbers are TensorFlow's, and are wire format.
type DType uint32

// The element types that a feature can have.
const (
	Float32 DType = 1
	Float64 DType = 2
	Int32   DType = 3
	Uint8   DType = 4
	String  DType = 7
	Int64   DType = 9
	Bool    DType = 10
)

var dtypes = map[DType]struct {
	name string
	size int
}{
	Float32: {"float32", 4},
	Float64: {"float64", 8},
	Int32:   {"int32", 4},
	Uint8:   {"uint8", 1},
	String:  {"string", stringCellSize},
	Int64:   {"int64", 8},
	Bool:    {"bool", 1},
}

func (t DType) String() string { return dtypes[t].name }

// Size is the bytes that an element takes in a batch.
func (t DType) Size() int { return dtypes[t].size }

// IsFloat tells float32 and float64 from the rest.
func (t DType) IsFloat() bool { return t == Float32 || t == Float64 }

// Range gives the least and greatest integer that the type accepts.
func (t DType) Range() (least, greatest int64) {
	switch t {
	case Bool:
		return 0, 1
	case Uint8:
		return 0, math.MaxUint8
	case Int32:
		return math.MinInt32, math.MaxInt32
	default:
		return math.MinInt64, math.MaxInt64
	}
}

// Source picks a column: by its name or, if that is empty, by its index.
type Source struct {
	Name  string `json:"name,omitempty"`
	Index int    `json:"index,omitempty"`
	// IsPartition says that a key=value folder has the value, which the decoder's caller fills in.
	IsPartition bool `json:"-"`
}

// Place says where in an Example or a SequenceExample a feature is looked for.
type Place string

// An Example's features count as its context.
const (
	// Anywhere lets the feature's shape and the record decide. It is an error if they disagree, or leave it open.
	Anywhere Place = ""
	// InExample is the context, but a feature list is an error rather than a missing feature.
	InExample Place = "example"
	// InContext and InLists each ignore the other.
	InContext Place = "context"
	InLists   Place = "lists"
)

// Feature is one named value of every row.
type Feature struct {
	Name  string `json:"name"`
	DType DType  `json:"dtype"`
	// Shape is that of a row or, for a ragged feature, of one item.
	Shape []int `json:"shape,omitempty"`
	// Ragged features have any number of items in a row.
	Ragged bool `json:"ragged,omitempty"`
	// Nested features are ragged twice: any number of steps, each with any number of items.
	Nested  bool     `json:"nested,omitempty"`
	Columns []Source `json:"columns,omitempty"`
	// Default is nothing, one element or a whole row. Numbers are little-endian.
	Default [][]byte `json:"default,omitempty"`
	// MayBeAbsent gives a ragged feature no items in a table that lacks its column. Any default does that too.
	MayBeAbsent bool `json:"may_be_absent,omitempty"`

	// Key is the feature's name in an Example, if that is not Name.
	Key   string `json:"key,omitempty"`
	Place Place  `json:"place,omitempty"`
	// Strict asks for TensorFlow's rules: a list is of the dtype's own kind, even if it is empty,
	// and an empty list does not take the default.
	Strict bool `json:"strict,omitempty"`
	// Required makes a missing feature list an error, rather than a list of no steps.
	Required bool `json:"required,omitempty"`
	// HoldsBools says that a float feature has 1 and 0 for true and false, so that NaN can mark a gap. Only printing
	// uses it.
	HoldsBools bool `json:"-"`
	// HoldsGaps says that a ragged feature has one item for a value, and none for a gap. Only printing and writing use
	// it.
	HoldsGaps bool `json:"-"`
	// IsShadow says that the feature repeats another with a different default, so its values need no check.
	IsShadow bool `json:"-"`
	// Partition says that the feature was inferred from key=value folders.
	Partition bool `json:"partition,omitempty"`

	// Transform says what is done to the values that have been read. It takes effect only once Transformer is set.
	Transform   []Transform `json:"transform,omitempty"`
	Transformer Transformer `json:"-"`
}

// ExampleKey is the name under which an Example holds the feature.
func (f *Feature) ExampleKey() string { return cmp.Or(f.Key, f.Name) }

// Width is the number of elements in Shape.
func (f *Feature) Width() int {
	width := 1
	for _, size := range f.Shape {
		width *= size
	}
	return width
}

// tensors is how many tensors a batch has for the feature.
func (f *Feature) tensors() int {
	switch {
	case f.Nested:
		return 3
	case f.Ragged:
		return 2
	default:
		return 1
	}
}

func (f *Feature) validate() error {
	dtype, known := dtypes[f.DType]
	if !known {
		return fmt.Errorf("dtype %d is unknown", uint32(f.DType))
	}
	switch {
	case !slices.Contains([]Place{Anywhere, InExample, InContext, InLists}, f.Place):
		return fmt.Errorf("place %q is unknown", f.Place)
	case !f.Ragged && (f.Nested || f.Place == InLists):
		return errors.New("a feature list has a variable length")
	case f.Required && f.Place != InLists:
		return errors.New("only a feature list can be marked as required")
	case f.Nested && (f.Place == InExample || f.Place == InContext):
		return errors.New("only a feature list can have two variable dimensions")
	}
	if len(f.Shape) >= maxRank {
		return fmt.Errorf("its shape has %d dimensions; the limit is %d", len(f.Shape), maxRank-1)
	}
	width := 1
	for _, size := range f.Shape {
		if size < 1 || size > MaxBytes/width {
			return fmt.Errorf("shape %v is empty or too large", f.Shape)
		}
		width *= size
	}
	if n := len(f.Default); n > 1 && n != width {
		return fmt.Errorf("its default has %d elements, but its shape has %d", n, width)
	}
	for _, element := range f.Default {
		if f.DType != String && len(element) != dtype.size {
			return errors.New("its default is of another dtype")
		}
	}
	return nil
}
