package csv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// maxExactInteger is where float64 starts to round integers.
const maxExactInteger = 1 << 53

// Evidence counts the kinds of cell that one column has had, and so gives the column's dtype. Inference gathers it from
// a sample, and the decoder holds later cells to the same rules.
type Evidence struct {
	Empties, Nulls, Bools, Integers, fractions, Words int
	// wideIntegers counts the integers that a float64 would round.
	wideIntegers int
	// powers counts cells such as 12E5, which are codes unless the column has fractions or no other numbers.
	powers int
	// Lists counts Hive's lists, and listGaps their missing items. If there are lists, the other counts are of items.
	Lists, listGaps int
	// FirstWord is the first cell that was a word, and FirstCode the first power or wide integer.
	FirstWord, FirstCode string
	// ambiguous counts the numbers whose decimal mark is unclear, and ambiguity describes the first of them.
	ambiguous int
	ambiguity error
}

// AddCell counts an unquoted cell, or the items of a list. It may append to scratch.
func (e *Evidence) AddCell(cell []byte, format *Format, scratch *[]byte) {
	if !format.IsList(cell) {
		e.add(TrimSpace(cell), &format.Notation, scratch)
		return
	}
	e.Lists++
	for item := range format.items(cell) {
		item = TrimSpace(item)
		if format.IsNull(item) {
			e.listGaps++
		}
		e.add(item, &format.Notation, scratch)
	}
}

func (e *Evidence) add(cell []byte, dialect *Notation, scratch *[]byte) {
	if len(cell) == 0 {
		e.Empties++
		return
	}
	if dialect.IsNull(cell) {
		e.Nulls++
		return
	}
	if _, isBool := parseBool(cell); isBool {
		e.Bools++
		return
	}
	number, err := dialect.standardise(cell, scratch)
	if errors.Is(err, errAmbiguousMark) {
		e.ambiguous++
		if e.ambiguity == nil {
			e.ambiguity = fmt.Errorf("%q %w", string(cell), err)
		}
		return
	}
	if err != nil || !e.addNumber(number, dialect) {
		e.Words++
	}
	if e.Words > 0 && e.FirstWord == "" {
		e.FirstWord = string(cell[:min(len(cell), 40)])
	}
	if e.powers+e.wideIntegers > 0 && e.FirstCode == "" {
		e.FirstCode = string(cell[:min(len(cell), 40)])
	}
}

// addNumber declines codes such as 007 and +49301234, and numbers that no dtype holds.
func (e *Evidence) addNumber(number []byte, dialect *Notation) bool {
	unsigned := bytes.TrimLeft(number, "+-")
	digits := leadingDigits(unsigned)
	if digits > 1 && unsigned[0] == '0' {
		return false
	}
	if digits < len(unsigned) {
		if _, err := parseFloat(number, 64); err != nil {
			return false
		}
		if isPower(number) {
			e.powers++
		} else {
			e.fractions++
		}
		return true
	}
	value, err := parseInt(number)
	if err != nil || number[0] == '+' && (!dialect.HasPlusSigns || !IsShortSigned(borrow(number))) {
		return false
	}
	e.Integers++
	if value > maxExactInteger || value < -maxExactInteger {
		e.wideIntegers++
	}
	return true
}

// isPower spots digits around an E. Programs that print a float also write a point or a sign.
func isPower(cell []byte) bool {
	digits := leadingDigits(cell)
	return digits > 0 && digits+1 < len(cell) && cell[digits]|0x20 == 'e' &&
		leadingDigits(cell[digits+1:]) == len(cell)-digits-1
}

// IsShortSigned says whether a cell is a sign followed by fewer digits than a telephone number has.
func IsShortSigned(cell string) bool {
	text := TrimSpace([]byte(cell))
	return len(text) > 1 && len(text) < len("+1234567") && (text[0] == '+' || text[0] == '-') &&
		leadingDigits(text[1:]) == len(text)-1
}

// Merge adds the evidence from later rows of the same column.
func (e *Evidence) Merge(later *Evidence) {
	e.Empties += later.Empties
	e.Nulls += later.Nulls
	e.Bools += later.Bools
	e.Integers += later.Integers
	e.fractions += later.fractions
	e.Words += later.Words
	e.wideIntegers += later.wideIntegers
	e.powers += later.powers
	e.Lists += later.Lists
	e.listGaps += later.listGaps
	e.ambiguous += later.ambiguous
	e.FirstWord = cmp.Or(e.FirstWord, later.FirstWord)
	e.FirstCode = cmp.Or(e.FirstCode, later.FirstCode)
	e.ambiguity = cmp.Or(e.ambiguity, later.ambiguity)
}

// Numbers counts the numbers of every kind.
func (e *Evidence) Numbers() int { return e.Integers + e.fractions + e.powers + e.ambiguous }

// HasGaps says whether any value is missing. A missing list is an empty one, and does not count.
func (e *Evidence) HasGaps() bool {
	if e.Lists > 0 {
		return e.listGaps > 0
	}
	return e.Empties+e.Nulls > 0
}

// dtype gives floats where there are gaps, since only NaN cannot be mistaken for a value. It gives float32 only for
// bools with gaps.
func (e *Evidence) dtype() batch.DType {
	isBool := e.Bools > 0 && e.Numbers()+e.Words == 0
	switch {
	case isBool && e.HasGaps():
		return batch.Float32
	case isBool:
		return batch.Bool
	case e.Numbers() == 0 || e.Words+e.Bools > 0, e.powers > 0 && (e.HasGaps() || e.Integers > 0 && e.fractions == 0):
		return batch.String
	case e.Numbers() == e.Integers && !e.HasGaps():
		return batch.Int64
	case e.wideIntegers > 0:
		return batch.String
	default:
		return batch.Float64
	}
}

// Feature returns a feature, without a name, that holds all the cells unchanged.
func (e *Evidence) Feature() (batch.Feature, error) {
	feature := batch.Feature{DType: e.dtype(), Ragged: e.Lists > 0}
	switch {
	case e.ambiguity != nil && e.Words+e.Bools == 0:
		return batch.Feature{}, e.ambiguity
	case feature.DType == batch.Float32:
		nan := binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.NaN())))
		feature.Default = [][]byte{nan}
		feature.HoldsBools = true
	case feature.DType == batch.Float64 && e.HasGaps():
		feature.Default = [][]byte{binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN()))}
	}
	return feature, nil
}
