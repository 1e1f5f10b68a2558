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

// evidence is what the cells of one column have been.
type evidence struct {
	empties, nulls, bools, integers, fractions, words int
	// wide counts the integers that a float64 would round.
	wide int
	// powers counts cells such as 12E5, which are codes unless they stand among fractions or alone.
	powers int
	// lists counts Hive's, and listGaps the items that they lack. The other counts are then of items.
	lists, listGaps int
	// word is the first of the words, and code the first of the powers and wide integers.
	word, code string
	// doubt is the first number whose notation is unclear.
	doubts int
	doubt  error
}

func (e *evidence) addCell(cell []byte, form *Form, scratch *[]byte) {
	if !form.isList(cell) {
		e.add(trimSpace(cell), &form.notation, scratch)
		return
	}
	e.lists++
	for item := range form.items(cell) {
		item = trimSpace(item)
		if form.isNull(item) {
			e.listGaps++
		}
		e.add(item, &form.notation, scratch)
	}
}

func (e *evidence) add(cell []byte, style *notation, scratch *[]byte) {
	if len(cell) == 0 {
		e.empties++
		return
	}
	if style.isNull(cell) {
		e.nulls++
		return
	}
	if _, isBool := parseBool(cell); isBool {
		e.bools++
		return
	}
	number, err := style.standardise(cell, scratch)
	if errors.Is(err, errMarkInDoubt) {
		e.doubts++
		if e.doubt == nil {
			e.doubt = fmt.Errorf("%q %w", string(cell), err)
		}
		return
	}
	if err != nil || !e.addNumber(number, style) {
		e.words++
	}
	if e.words > 0 && e.word == "" {
		e.word = string(cell[:min(len(cell), 40)])
	}
	if e.powers+e.wide > 0 && e.code == "" {
		e.code = string(cell[:min(len(cell), 40)])
	}
}

// addNumber declines codes such as 007 and +49301234, and numbers that no dtype holds.
func (e *evidence) addNumber(number []byte, style *notation) bool {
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
	if err != nil || number[0] == '+' && (!style.hasPlusSigns || !isShortSigned(borrow(number))) {
		return false
	}
	e.integers++
	if value > maxExactInteger || value < -maxExactInteger {
		e.wide++
	}
	return true
}

// isPower spots digits around an E. Programs that print a float also write a point or a sign.
func isPower(cell []byte) bool {
	digits := leadingDigits(cell)
	return digits > 0 && digits+1 < len(cell) && cell[digits]|0x20 == 'e' &&
		leadingDigits(cell[digits+1:]) == len(cell)-digits-1
}

// isShortSigned spots a sign before fewer digits than a telephone number has.
func isShortSigned(cell string) bool {
	text := trimSpace([]byte(cell))
	return len(text) > 1 && len(text) < len("+1234567") && (text[0] == '+' || text[0] == '-') &&
		leadingDigits(text[1:]) == len(text)-1
}

func (e *evidence) merge(later *evidence) {
	*e = evidence{
		empties: e.empties + later.empties, nulls: e.nulls + later.nulls, bools: e.bools + later.bools,
		integers: e.integers + later.integers, fractions: e.fractions + later.fractions, words: e.words + later.words,
		wide: e.wide + later.wide, powers: e.powers + later.powers, lists: e.lists + later.lists,
		listGaps: e.listGaps + later.listGaps,
		word:     cmp.Or(e.word, later.word), code: cmp.Or(e.code, later.code), doubts: e.doubts + later.doubts,
		doubt: cmp.Or(e.doubt, later.doubt),
	}
}

func (e *evidence) numbers() int { return e.integers + e.fractions + e.powers + e.doubts }

// hasGaps does not count a missing list, which is an empty one.
func (e *evidence) hasGaps() bool {
	if e.lists > 0 {
		return e.listGaps > 0
	}
	return e.empties+e.nulls > 0
}

// dtype gives floats where there are gaps, since only NaN cannot be mistaken for a value. Those of
// bools are the only float32.
func (e *evidence) dtype() batch.DType {
	isBool := e.bools > 0 && e.numbers()+e.words == 0
	switch {
	case isBool && e.hasGaps():
		return batch.Float32
	case isBool:
		return batch.Bool
	case e.numbers() == 0 || e.words+e.bools > 0, e.powers > 0 && (e.hasGaps() || e.integers > 0 && e.fractions == 0):
		return batch.String
	case e.numbers() == e.integers && !e.hasGaps():
		return batch.Int64
	case e.wide > 0:
		return batch.String
	default:
		return batch.Float64
	}
}

func (e *evidence) feature() (batch.Feature, error) {
	feature := batch.Feature{DType: e.dtype(), Ragged: e.lists > 0}
	switch {
	case e.doubt != nil && e.words+e.bools == 0:
		return batch.Feature{}, e.doubt
	case feature.DType == batch.Float32:
		feature.Default, feature.HoldsBools = [][]byte{
			binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.NaN()))),
		}, true
	case feature.DType == batch.Float64 && e.hasGaps():
		feature.Default = [][]byte{binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN()))}
	}
	return feature, nil
}
