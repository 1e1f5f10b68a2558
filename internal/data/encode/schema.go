package encode

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Binary is the type of a column of bytes that need not be UTF-8. The other types are named as the dtypes are.
const Binary = "binary"

var columnTypes = map[string]batch.DType{
	"bool": batch.Bool, "uint8": batch.Uint8, "int32": batch.Int32, "int64": batch.Int64,
	"float32": batch.Float32, "float64": batch.Float64, "string": batch.String, Binary: batch.String,
}

// A Column is a column of a format that has a schema. Folders of results store it.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Lists is how many lists are around each value.
	Lists int `json:"lists,omitempty"`
	// HasGaps says that the column's feature has one more dimension, with one item or none. None is a null.
	HasGaps bool `json:"-"`
	// Meaning gives the column one of Parquet's logical types. Its feature has the dtype that the kind is read as.
	batch.Meaning `json:"-"`
}

// ColumnOf returns the column that has a feature's dtype and dimensions.
func ColumnOf(feature *batch.Feature) Column {
	return Column{Name: feature.Name, Type: feature.DType.String(), Lists: raggedRank(feature) + len(feature.Shape)}
}

func raggedRank(feature *batch.Feature) int {
	switch {
	case feature.Nested:
		return 2
	case feature.Ragged:
		return 1
	default:
		return 0
	}
}

// Describe gives the column's type, with its lists.
func (c Column) Describe() string {
	return strings.Repeat("list<", c.Lists) + c.Type + strings.Repeat(">", c.Lists)
}

func (c Column) dtype() batch.DType { return columnTypes[c.Type] }

// A MisfitError says that a column's type would change a value.
type MisfitError struct {
	// Found is a column that would hold the value.
	Column, Found Column
}

func (e *MisfitError) Error() string {
	found := "a value of " + e.Found.Describe() + " that does not fit it"
	if e.Column.Type == batch.String.String() && e.Found.Type == Binary {
		found = "bytes that are not UTF-8"
	}
	return fmt.Sprintf("column %q is stored as %s, but has %s", e.Column.Name, e.Column.Describe(), found)
}

// fits says whether a value can be stored in the column unchanged.
func (c Column) fits(values *batch.Values, index int) bool {
	to, from := c.dtype(), values.DType
	switch {
	case to == batch.String && from == batch.String:
		return c.Type == Binary || utf8.Valid(values.Bytes(index))
	case to == from:
		return true
	case !isNumber(to) || !isNumber(from):
		return false
	case from.IsFloat() && to.IsFloat():
		value := values.Float(index)
		return to == batch.Float64 || float64(float32(value)) == value || math.IsNaN(value)
	case from.IsFloat():
		least, greatest := to.Range()
		value := values.Float(index)
		return value == math.Trunc(value) && value >= float64(least) && value < float64(greatest)+1
	case to.IsFloat():
		value := values.Int(index)
		stored := float64(value)
		if to == batch.Float32 {
			stored = float64(float32(value))
		}
		return stored < math.MaxInt64 && int64(stored) == value
	default:
		least, greatest := to.Range()
		return least <= values.Int(index) && values.Int(index) <= greatest
	}
}

func isNumber(dtype batch.DType) bool { return dtype != batch.String && dtype != batch.Bool }

// An Inference finds a schema for batches whose dtypes may vary, as those of Python's lists do. Its zero value is
// ready for use.
type Inference struct {
	// Columns is the schema so far. A column that has had only empty lists is of the dtype that they claimed.
	Columns   []Column
	hasValues []bool
}

// Add takes a finished batch. Each must have the same names in the same order. Values that no one column could hold
// are left for an encoder to refuse.
func (in *Inference) Add(features []batch.Feature, finished []byte) {
	for i, values := range batch.ValuesOf(features, finished) {
		found := ColumnOf(values.Feature)
		if i == len(in.Columns) {
			in.Columns, in.hasValues = append(in.Columns, found), append(in.hasValues, false)
		}
		for index := 0; index < values.Len() && found.Type == batch.String.String(); index++ {
			if !found.fits(&values, index) {
				found.Type = Binary
			}
		}
		switch known := &in.Columns[i]; {
		case !in.hasValues[i] && (values.Len() > 0 || found.Lists > known.Lists):
			*known, in.hasValues[i] = found, values.Len() > 0
		case values.Len() > 0:
			known.Type = WiderType(known.Type, found.Type)
		}
	}
}

// WiderType returns the type that holds values of both types, or the first if there is none.
func WiderType(a, b string) string {
	first, second := columnTypes[a], columnTypes[b]
	switch {
	case first == batch.String && b == Binary:
		return b
	case a == b || !isNumber(first) || !isNumber(second):
		return a
	case first.IsFloat() || second.IsFloat():
		return batch.Float64.String()
	case first.Size() < second.Size():
		return b
	default:
		return a
	}
}

// placesOf returns the index of each column's feature.
func placesOf(schema []Column, features []batch.Feature) ([]int, error) {
	var stored, given []string
	byName := map[string]int{}
	for i, feature := range features {
		byName[feature.Name], given = i, append(given, feature.Name)
	}
	var places []int
	for _, column := range schema {
		if place, isGiven := byName[column.Name]; isGiven {
			places = append(places, place)
		}
		stored = append(stored, column.Name)
	}
	if !slices.Equal(slices.Sorted(slices.Values(stored)), slices.Sorted(slices.Values(given))) {
		return nil, fmt.Errorf("all parts must have the columns %q, but these rows have %q", stored, given)
	}
	return places, nil
}
