package batch

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// AppendJSON appends each row of a finished batch to lines, as a JSON object and a newline. NaN is
// null, the infinities are "Infinity" and "-Infinity", and a string that is not UTF-8 is
// {"base64": "…"}. The lines are safe to print on a terminal.
func AppendJSON(lines []byte, features []Feature, finished []byte) []byte {
	columns := ValuesOf(features, finished)
	for row := range Rows(finished) {
		lines = AppendJSONRow(lines, columns, row)
	}
	return lines
}

// AppendJSONRow appends one of the lines of AppendJSON.
func AppendJSONRow(lines []byte, columns []Values, row int) []byte {
	lines = append(lines, '{')
	for i := range columns {
		column := &columns[i]
		lines = append(AppendJSONString(separate(lines, i), []byte(column.Name)), ": "...)
		if !column.HoldsGaps {
			lines = column.appendValue(lines, column.splits[:column.tensors()-1], column.Shape, row)
		} else if first, end := column.Row(row); first < end {
			lines = column.appendValue(lines, nil, nil, first)
		} else {
			lines = append(lines, "null"...)
		}
	}
	return append(lines, "}\n"...)
}

func separate(text []byte, index int) []byte {
	if index == 0 {
		return text
	}
	return append(text, ", "...)
}

// appendValue appends one of the values that have these dimensions left: splits, and then shape.
func (v *Values) appendValue(line []byte, splits [][]byte, shape []int, index int) []byte {
	var start, end int
	switch {
	case len(splits) > 0:
		start, end, splits = intAt(splits[0], 8*index), intAt(splits[0], 8*index+8), splits[1:]
	case len(shape) > 0:
		start, end, shape = index*shape[0], (index+1)*shape[0], shape[1:]
	default:
		return v.appendElement(line, v.elements[index*v.elementSize:])
	}
	line = append(line, '[')
	for inner := start; inner < end; inner++ {
		line = v.appendValue(separate(line, inner-start), splits, shape, inner)
	}
	return append(line, ']')
}

func (v *Values) appendElement(line, element []byte) []byte {
	switch v.DType {
	case Bool:
		return strconv.AppendBool(line, element[0] != 0)
	case Float32, Float64:
		switch value := floatOf(v.DType, element); {
		case math.IsNaN(value):
			return append(line, "null"...)
		case v.HoldsBools:
			return strconv.AppendBool(line, value != 0)
		case math.IsInf(value, 1):
			return append(line, `"Infinity"`...)
		case math.IsInf(value, -1):
			return append(line, `"-Infinity"`...)
		default:
			return AppendFloat(line, value, 8*v.elementSize)
		}
	case String:
		text := v.stringOf(element)
		if utf8.Valid(text) {
			return AppendJSONString(line, text)
		}
		return append(base64.StdEncoding.AppendEncode(append(line, `{"base64": "`...), text), `"}`...)
	default:
		return strconv.AppendInt(line, intOf(v.DType, element), 10)
	}
}

// AppendFloat appends the fewest digits that give a finite value back, in a form that neither JSON
// nor Python reads as an integer.
func AppendFloat(text []byte, value float64, bits int) []byte {
	if size := math.Abs(value); size != 0 && (size < 1e-5 || size >= 1e16) {
		return strconv.AppendFloat(text, value, 'e', -1, bits)
	}
	start := len(text)
	text = strconv.AppendFloat(text, value, 'f', -1, bits)
	if bytes.IndexByte(text[start:], '.') < 0 {
		text = append(text, ".0"...)
	}
	return text
}

var shortEscapes = [...]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// shortEscape is the same in JSON and Python. It is empty for a character that has none.
func shortEscape(character rune) string {
	if int(character) < len(shortEscapes) {
		return shortEscapes[character]
	}
	return ""
}

// AppendJSONString appends text in quotes, with escapes for all that would act on a terminal.
func AppendJSONString(line, text []byte) []byte {
	line = append(line, '"')
	for len(text) > 0 {
		character, size := utf8.DecodeRune(text)
		text = text[size:]
		switch escape := shortEscape(character); {
		case escape != "":
			line = append(line, escape...)
		// These characters would break a line, or reorder how the rest of it is shown.
		case unicode.IsControl(character),
			character > unicode.MaxLatin1 && unicode.In(character, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			line = fmt.Appendf(line, `\u%04x`, character)
		default:
			line = utf8.AppendRune(line, character)
		}
	}
	return append(line, '"')
}
