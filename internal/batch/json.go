package batch

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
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
	columns, tensor := make([]finishedColumn, len(features)), 0
	for i := range features {
		feature := &features[i]
		columns[i] = finishedColumn{Feature: feature, batch: finished, elementSize: dtypes[feature.DType].size, values: tensorBytes(finished, tensor)}
		for level := 1; level < feature.tensors(); level++ {
			columns[i].splits = append(columns[i].splits, tensorBytes(finished, tensor+level))
		}
		tensor += feature.tensors()
	}
	for row := range int(binary.LittleEndian.Uint32(finished[8:])) {
		lines = append(lines, '{')
		for i := range columns {
			lines = append(appendJSONString(separate(lines, i), []byte(columns[i].Name)), ": "...)
			lines = columns[i].appendValue(lines, columns[i].splits, columns[i].Shape, row)
		}
		lines = append(lines, "}\n"...)
	}
	return lines
}

type finishedColumn struct {
	*Feature
	batch, values []byte
	elementSize   int
	// splits has a tensor for each variable dimension, outermost first.
	splits [][]byte
}

func intAt(data []byte, offset int) int { return int(binary.LittleEndian.Uint64(data[offset:])) }

func tensorBytes(finished []byte, tensor int) []byte {
	descriptor := headerSize + tensor*descriptorSize
	return finished[intAt(finished, descriptor+8):][:intAt(finished, descriptor+16)]
}

func separate(text []byte, index int) []byte {
	if index == 0 {
		return text
	}
	return append(text, ", "...)
}

// appendValue appends one of the values that have these dimensions left: splits, and then shape.
func (c *finishedColumn) appendValue(line []byte, splits [][]byte, shape []int, index int) []byte {
	var start, end int
	switch {
	case len(splits) > 0:
		start, end, splits = intAt(splits[0], 8*index), intAt(splits[0], 8*index+8), splits[1:]
	case len(shape) > 0:
		start, end, shape = index*shape[0], (index+1)*shape[0], shape[1:]
	default:
		return c.appendElement(line, c.values[index*c.elementSize:])
	}
	line = append(line, '[')
	for inner := start; inner < end; inner++ {
		line = c.appendValue(separate(line, inner-start), splits, shape, inner)
	}
	return append(line, ']')
}

func (c *finishedColumn) appendElement(line, element []byte) []byte {
	switch c.DType {
	case Bool:
		return strconv.AppendBool(line, element[0] != 0)
	case Float32, Float64:
		switch value := floatOf(c.DType, element); {
		case math.IsNaN(value):
			return append(line, "null"...)
		case math.IsInf(value, 1):
			return append(line, `"Infinity"`...)
		case math.IsInf(value, -1):
			return append(line, `"-Infinity"`...)
		default:
			return appendFloat(line, value, 8*c.elementSize)
		}
	case String:
		text := c.stringOf(element)
		if utf8.Valid(text) {
			return appendJSONString(line, text)
		}
		return append(base64.StdEncoding.AppendEncode(append(line, `{"base64": "`...), text), `"}`...)
	default:
		return strconv.AppendInt(line, intOf(c.DType, element), 10)
	}
}

func (c *finishedColumn) stringOf(cell []byte) []byte {
	if cell[0]&1 == 0 {
		return cell[1:][:cell[0]>>2]
	}
	return c.batch[intAt(cell, 8):][:intAt(cell, 0)>>2]
}

func intOf(dtype DType, element []byte) int64 {
	switch dtype {
	case Int64:
		return int64(binary.LittleEndian.Uint64(element))
	case Int32:
		return int64(int32(binary.LittleEndian.Uint32(element)))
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

// appendFloat appends the fewest digits that give a finite value back, in a form that neither JSON
// nor Python reads as an integer.
func appendFloat(text []byte, value float64, bits int) []byte {
	if size := math.Abs(value); size != 0 && (size < 1e-5 || size >= 1e16) {
		return strconv.AppendFloat(text, value, 'e', -1, bits)
	}
	start := len(text)
	if text = strconv.AppendFloat(text, value, 'f', -1, bits); bytes.IndexByte(text[start:], '.') < 0 {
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

func appendJSONString(line, text []byte) []byte {
	line = append(line, '"')
	for _, character := range string(text) {
		switch escape := shortEscape(character); {
		case escape != "":
			line = append(line, escape...)
		// The others break a line, or reorder how the rest of it is shown.
		case unicode.IsControl(character), character > unicode.MaxLatin1 && unicode.In(character, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			line = fmt.Appendf(line, `\u%04x`, character)
		default:
			line = utf8.AppendRune(line, character)
		}
	}
	return append(line, '"')
}
