package column

import (
	"encoding/binary"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// A Vector is some rows of one column. Its buffers are from package pool.
//
// Each value, null and empty list is an entry. An entry's definition level counts the optional and repeated fields
// above it that are present, and its repetition level says in which list it goes on, with 0 for a new row.
type Vector struct {
	Column  *schema.Column
	Entries int
	// Values has Width bytes for each entry that is a value. A string is a [View].
	Values []byte
	Width  int
	// Definitions is empty if every entry is a value.
	Definitions []uint8
	// Repetitions is empty unless the column is in several lists.
	Repetitions []uint8
	// Starts is empty unless the column is in a list. It has the first entry of each row, and then Entries.
	Starts []uint32
	Texts
}

// NewVector returns an empty vector. Its strings are in the texts that have the numbers firstText and the next.
func NewVector(of *schema.Column, firstText int) Vector {
	v := Vector{Column: of, Width: of.StoredWidth(), Texts: Texts{First: uint32(firstText)}}
	if of.HasStrings() {
		v.Width = ViewSize
	}
	return v
}

// Count is the number of values.
func (v *Vector) Count() int { return len(v.Values) / v.Width }

// IsValue says that an entry is neither a null nor an empty list.
func (v *Vector) IsValue(entry int) bool {
	return len(v.Definitions) == 0 || v.Definitions[entry] == v.Column.Definition
}

// Value returns the bytes of a value as a plain page has them, but without a string's length.
func (v *Vector) Value(index int) []byte {
	value := v.Values[index*v.Width:][:v.Width]
	if v.Column.HasStrings() {
		return v.Bytes((*View)(value))
	}
	return value
}

func (v *Vector) clear() {
	v.Entries = 0
	v.Values, v.Definitions, v.Repetitions, v.Starts = v.Values[:0], v.Definitions[:0], v.Repetitions[:0], v.Starts[:0]
	v.Dictionary, v.Own = nil, v.Own[:0]
}

// Release gives back the buffers.
func (v *Vector) Release() {
	for _, buffer := range []*[]byte{&v.Values, &v.Definitions, &v.Repetitions, &v.Own} {
		pool.Put(*buffer)
		*buffer = nil
	}
}

// SetNulls makes the vector so many rows that are all null.
func (v *Vector) SetNulls(rows int) {
	v.Entries, v.Definitions = rows, pool.Resize(v.Definitions, rows)
	clear(v.Definitions)
}

// Select drops the rows that are not kept. The others then refer to no dictionary, which they would keep alive.
func (v *Vector) Select(kept []bool, budget *Budget) error {
	entries, values, from, rows := 0, 0, 0, 0
	for row, isKept := range kept {
		first, end := v.entriesIn(row)
		count := v.valuesAmong(first, end)
		if isKept {
			if len(v.Starts) > 0 {
				v.Starts[rows] = uint32(entries)
			}
			moveDown(v.Definitions, entries, first, end)
			moveDown(v.Repetitions, entries, first, end)
			moveDown(v.Values, values*v.Width, from*v.Width, (from+count)*v.Width)
			entries, values, rows = entries+end-first, values+count, rows+1
		}
		from += count
	}
	if len(v.Starts) > 0 {
		v.Starts = append(v.Starts[:rows], uint32(entries))
	}
	v.Entries, v.Values = entries, v.Values[:values*v.Width]
	v.Definitions = v.Definitions[:min(entries, len(v.Definitions))]
	v.Repetitions = v.Repetitions[:min(entries, len(v.Repetitions))]
	return v.copyStrings(pool.As[View](v.Values), budget)
}

func (v *Vector) entriesIn(row int) (first, end int) {
	if len(v.Starts) == 0 {
		return row, row + 1
	}
	return int(v.Starts[row]), int(v.Starts[row+1])
}

// ValuesIn counts the values of a row.
func (v *Vector) ValuesIn(row int) int { return v.valuesAmong(v.entriesIn(row)) }

func (v *Vector) valuesAmong(first, end int) (count int) {
	if len(v.Definitions) == 0 {
		return end - first
	}
	for _, level := range v.Definitions[first:end] {
		if level == v.Column.Definition {
			count++
		}
	}
	return count
}

func moveDown(buffer []byte, to, first, end int) {
	if len(buffer) > 0 {
		copy(buffer[to:], buffer[first:end])
	}
}

// ViewSize is the size of a [View], and maxInline that of the longest string in one.
const ViewSize, maxInline = 16, 14

// A View stands for a string. A short one starts like its cell in a batch: a byte of size<<2, the string and a 0. A
// long one has four 32-bit numbers: 1, its size, its offset in a text, and the number of that text.
type View [ViewSize]byte

// IsLong says that the string is in a text.
func (v *View) IsLong() bool { return v[0]&1 == 1 }

// Place says where a long string is.
func (v *View) Place() (text, offset, size uint32) {
	return binary.LittleEndian.Uint32(v[12:]), binary.LittleEndian.Uint32(v[8:]), binary.LittleEndian.Uint32(v[4:])
}

func (v *View) setLong(text uint32, offset, size int) {
	binary.LittleEndian.PutUint64(v[:], uint64(size)<<32|1)
	binary.LittleEndian.PutUint64(v[8:], uint64(text)<<32|uint64(offset))
}

// inlineMasks keep the bytes of a view that a short string fills.
var inlineMasks = func() (masks [ViewSize][2]uint64) {
	for size := range maxInline + 1 {
		for at := range size + 1 {
			masks[size][at/8] |= 0xff << (at % 8 * 8)
		}
	}
	return masks
}()

// setShort takes a padded string.
func (v *View) setShort(value []byte) {
	words, masks := (*[ViewSize]byte)(value[:ViewSize]), &inlineMasks[len(value)%ViewSize]
	low, high := binary.LittleEndian.Uint64(words[:]), binary.LittleEndian.Uint64(words[8:])
	binary.LittleEndian.PutUint64(v[:], (low<<8|uint64(len(value))<<2)&masks[0])
	binary.LittleEndian.PutUint64(v[8:], (high<<8|low>>56)&masks[1])
}

// Texts hold the long strings of some views.
type Texts struct {
	// Dictionary has the number First, and is shared. Own has the next, and is from package pool.
	Dictionary, Own []byte
	First           uint32
}

// HasLongStrings is false if every view is short.
func (t *Texts) HasLongStrings() bool { return len(t.Dictionary)+len(t.Own) > 0 }

// Set makes a view of a padded string.
func (t *Texts) Set(view *View, value []byte) {
	if len(value) <= maxInline {
		view.setShort(value)
		return
	}
	view.setLong(t.First+1, len(t.Own), len(value))
	copy(pool.Extend(&t.Own, len(value)), value)
}

// Bytes returns the string of a view. It is padded if the view is.
func (t *Texts) Bytes(view *View) []byte {
	if !view.IsLong() {
		return view[1:][:view[0]>>2]
	}
	text, offset, size := view.Place()
	if text == t.First {
		return t.Dictionary[offset:][:size]
	}
	return t.Own[offset:][:size]
}

// LongString finds the string of a long view.
func (t *Texts) LongString(view []byte) []byte { return t.Bytes((*View)(view)) }

// copyStrings replaces the texts with one that has only the strings of some views.
func (t *Texts) copyStrings(views []View, budget *Budget) error {
	if !t.HasLongStrings() {
		return nil
	}
	before := *t
	t.Dictionary, t.Own = nil, nil
	defer pool.Put(before.Own)
	for i := range views {
		if views[i].IsLong() {
			value := before.Bytes(&views[i])
			if err := budget.Spend(len(value)); err != nil {
				return err
			}
			t.Set(&views[i], value)
		}
	}
	return nil
}
