package partition

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
)

// A File is what a binding needs to know of a data file.
type File struct {
	Folders []Folder
	// Columns are those that the file is known to have. A decoder that is a batch.Holder tells of others.
	Columns []string
	// IgnoresCase says that the file's format matches names in any case.
	IgnoresCase bool
}

// A Binding has the values that one file's folders give to elements of some features. Its zero value has none.
type Binding struct {
	elements []element
	// key lists the elements that the file's decoder is to pass over, or to leave untransformed.
	key string
}

type element struct {
	feature, offset, width int
	folder                 Folder
	// isInFile says that the decoder stores the file's own value, which has to agree.
	isInFile bool
	// value is packed like a default. It is nil if a ragged feature has no item, or if there is a fault.
	value []byte
	fault error
	// numbers are what a table's own column may hold for a value that is spelt as a date, a time or a bool.
	numbers [][]byte
}

// Add binds the feature at an index to the folders that it names.
func (b *Binding) Add(index int, feature *batch.Feature, from File) {
	for offset, source := range sourcesOf(feature) {
		folder, isFound := from.folder(source.Name)
		if !isFound {
			continue
		}
		bound := element{feature: index, offset: offset, width: feature.Width(), folder: folder}
		bound.isInFile = slices.ContainsFunc(from.Columns, func(column string) bool {
			return from.matches(column, source.Name)
		})
		bound.value, bound.fault = valueOf(folder, feature, offset)
		if bound.isInFile && bound.fault != nil {
			bound.numbers = numbersOf(folder.Value, feature)
		}
		if !bound.isInFile || len(feature.Transform) > 0 {
			b.key += fmt.Sprint(index, ".", offset, bound.isInFile, " ")
		}
		b.elements = append(b.elements, bound)
	}
}

// sourcesOf returns the column of each of a feature's elements. It returns none if one value for each column cannot
// fill the feature.
func sourcesOf(feature *batch.Feature) []batch.Source {
	switch {
	case feature.Nested || feature.Place == batch.InLists:
		return nil
	case len(feature.Columns) == feature.Width():
		return feature.Columns
	case len(feature.Columns) == 0 && feature.Width() == 1:
		return []batch.Source{{Name: feature.ExampleKey()}}
	default:
		return nil
	}
}

func (f File) matches(one, other string) bool {
	return one == other || f.IgnoresCase && strings.EqualFold(strings.TrimSpace(one), strings.TrimSpace(other))
}

func (f File) folder(name string) (_ Folder, isFound bool) {
	at := slices.IndexFunc(f.Folders, func(folder Folder) bool { return folder.Key == name })
	if at < 0 && name != "" {
		at = slices.IndexFunc(f.Folders, func(folder Folder) bool { return f.matches(folder.Key, name) })
	}
	if at < 0 {
		return Folder{}, false
	}
	return f.Folders[at], true
}

// Key is the same for bindings whose files can share a decoder. It is empty if the folders replace no column, and
// for a nil binding.
func (b *Binding) Key() string {
	if b == nil {
		return ""
	}
	return b.key
}

// IsEmpty says that Fill has nothing to do.
func (b *Binding) IsEmpty() bool { return len(b.elements) == 0 }

// Mark returns the features with the columns marked that come from folders, so that the file's decoder passes over
// them. It must not transform those features either, since Fill works on the values that are read.
func (b *Binding) Mark(features []batch.Feature) []batch.Feature {
	if b.key == "" {
		return features
	}
	marked := slices.Clone(features)
	for _, bound := range b.elements {
		feature := &marked[bound.feature]
		feature.Transformer = nil
		if !bound.isInFile {
			feature.Columns = slices.Clone(sourcesOf(feature))
			feature.Columns[bound.offset].IsPartition = true
		}
	}
	return marked
}

// An Error is a fault in the value that a folder gives a feature.
type Error struct {
	error
	Feature int
}

// Fill completes a row that the file's decoder has just written. Holder may be nil.
func (b *Binding) Fill(into *batch.Builder, row int, holder batch.Holder) error {
	for i := range b.elements {
		bound := &b.elements[i]
		column := &into.Columns[bound.feature]
		var err error
		if bound.isInFile || holder != nil && holder.Holds(bound.feature) {
			err = bound.check(into, column, row)
		} else {
			err = bound.store(into, column, row)
		}
		if errors.Is(err, batch.ErrTooLarge) {
			return err
		} else if err != nil {
			return &Error{fmt.Errorf("feature %q: %w", column.Name, err), bound.feature}
		}
	}
	return nil
}

func (e *element) store(into *batch.Builder, column *batch.Column, row int) (err error) {
	if e.fault != nil {
		return e.fault
	}
	index := row*e.width + e.offset
	if column.Ragged {
		column.StartRow(row)
		if e.value == nil {
			return nil
		}
		index, err = column.Extend(row, 1)
		if err != nil {
			return err
		}
	}
	into.SetElement(column, index, e.value)
	return nil
}

// check makes sure that a row's own value agrees with its folder's. Under a folder that the user's path spells out,
// the row's value stands, as it does in Spark.
func (e *element) check(into *batch.Builder, column *batch.Column, row int) error {
	if e.folder.IsNamed || e.folder.Name == "" || column.IsShadow {
		return nil
	}
	index, items := row*e.width+e.offset, 1
	if column.Ragged {
		index, items = column.Items(row)
	}
	isStored := func(value []byte) bool { return items == 1 && value != nil && into.HasElement(column, index, value) }
	if e.fault == nil && items == 0 && e.value == nil || isStored(e.value) || slices.ContainsFunc(e.numbers, isStored) {
		return nil
	}
	return fmt.Errorf("the row's own value differs from that of its folder, %s; "+
		"to read the rows' values, list the %s=… folders themselves as the paths, "+
		"and to read both, rename the folders to another key", e.folder.Name, e.folder.Key)
}

func valueOf(folder Folder, feature *batch.Feature, offset int) ([]byte, error) {
	switch {
	case folder.Value != "":
		value, err := pack(folder.Value, feature)
		if err != nil {
			return nil, fmt.Errorf("the value of the folder %s %w", folder.Name, err)
		}
		return value, nil
	case feature.Ragged:
		return nil, nil
	case len(feature.Default) > 0:
		return append([]byte{}, feature.Default[offset%len(feature.Default)]...), nil
	case folder.Name == "":
		return nil, fmt.Errorf("other files get it from their %s=… folders, but this one is in none; "+
			"give the feature a default", folder.Key)
	case feature.DType == batch.String:
		return []byte{}, nil
	default:
		return nil, fmt.Errorf("the folder %s stands for a missing value; give the feature a default", folder.Name)
	}
}

// numbersOf packs a value in each of the units that a feature has for dates, timestamps, times of day and bools.
func numbersOf(value string, feature *batch.Feature) (packed [][]byte) {
	const day = 24 * time.Hour
	var numbers []int64
	if moment, isTime := filter.ParseTime(value); isTime {
		numbers = append(numbers, moment.UnixMicro())
		if moment.Equal(moment.Truncate(day)) {
			numbers = append(numbers, moment.Unix()/int64(day.Seconds()))
		}
	} else if clock, err := time.Parse(time.TimeOnly, value); err == nil {
		numbers = append(numbers, clock.Sub(clock.Truncate(day)).Microseconds())
	} else if truth := slices.Index([]string{"false", "true"}, strings.ToLower(value)); truth >= 0 {
		numbers = append(numbers, int64(truth))
	}
	for _, number := range numbers {
		if own, err := pack(strconv.FormatInt(number, 10), feature); err == nil {
			packed = append(packed, own)
		}
	}
	return packed
}

// pack encodes a value in the feature's dtype. Its errors complete a sentence that starts with the value.
func pack(value string, feature *batch.Feature) ([]byte, error) {
	dtype := feature.DType
	switch {
	case dtype == batch.String:
		return []byte(value), nil
	case feature.Partition && !kindOf(value).fits(dtype):
		return nil, fmt.Errorf(`cannot be read unchanged as %s, which was inferred from other folders; `+
			`give it treadle.Feature("string")`, dtype)
	case dtype.IsFloat():
		number, err := strconv.ParseFloat(value, 8*dtype.Size())
		if err != nil || strings.ContainsAny(value, "xX_") { // those are Go's syntax
			return nil, fmt.Errorf("is not a number that fits in %s", dtype)
		}
		if dtype == batch.Float32 {
			return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(number))), nil
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(number)), nil
	case dtype == batch.Bool && strings.EqualFold(value, "true"):
		return []byte{1}, nil
	case dtype == batch.Bool && strings.EqualFold(value, "false"):
		return []byte{0}, nil
	}
	// pandas writes 7.0 for a column of integers that has gaps.
	number, err := strconv.ParseInt(strings.TrimSuffix(value, ".0"), 10, 64)
	if least, greatest := dtype.Range(); err != nil || number < least || number > greatest {
		return nil, fmt.Errorf("is not an integer that fits in %s", dtype)
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(number))[:dtype.Size()], nil
}
