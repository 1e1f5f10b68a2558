package batch

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Python returns an expression for the feature, with only the arguments that it needs. It covers
// what can be inferred, which leaves out TensorFlow's specifications.
func (f *Feature) Python() string {
	arguments := []string{PythonString(f.DType.String())}
	var sizes []string
	for range f.tensors() - 1 {
		sizes = append(sizes, "None")
	}
	for _, size := range f.Shape {
		sizes = append(sizes, strconv.Itoa(size))
	}
	if len(sizes) > 0 {
		arguments = append(arguments, "shape="+pythonList(sizes))
	}
	if len(f.Columns) > 1 || len(f.Columns) == 1 && (f.Columns[0].Name == "" || f.Columns[0].Name != f.Name) {
		arguments = append(arguments, "columns="+pythonColumns(f.Columns))
	}
	var defaults []string
	for _, element := range f.Default {
		defaults = append(defaults, pythonElement(f.DType, element))
	}
	if len(defaults) > 0 {
		arguments = append(arguments, "default="+oneOrList(defaults))
	} else if f.MayBeAbsent {
		arguments = append(arguments, "default=[]")
	}
	feature := "treadle.Feature(" + strings.Join(arguments, ", ") + ")"
	switch {
	case f.Place == InContext:
		return "treadle.Context(" + feature + ")"
	case f.Place == InLists && f.ExampleKey() != f.Name:
		return "treadle.FeatureList(" + feature + ", key=" + PythonString(f.Key) + ")"
	case f.Place == InLists:
		return "treadle.FeatureList(" + feature + ")"
	default:
		return feature
	}
}

func pythonList(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

func oneOrList(items []string) string {
	if len(items) == 1 {
		return strings.TrimPrefix(items[0], "*")
	}
	return pythonList(items)
}

func pythonColumns(columns []Source) string {
	const shortestRange = 3
	var items []string
	for len(columns) > 0 {
		first, run := columns[0], 0
		for run < len(columns) && columns[run] == (Source{Index: first.Index + run}) {
			run++
		}
		switch {
		case run >= shortestRange:
			items = append(items, fmt.Sprintf("*range(%d, %d)", first.Index, first.Index+run))
			columns = columns[run:]
		case first.Name != "":
			items = append(items, PythonString(first.Name))
			columns = columns[1:]
		default:
			items = append(items, strconv.Itoa(first.Index))
			columns = columns[1:]
		}
	}
	return oneOrList(items)
}

func pythonElement(dtype DType, element []byte) string {
	switch {
	case dtype == String && utf8.Valid(element):
		return PythonString(string(element))
	case dtype == String:
		literal := []byte(`b"`)
		for _, each := range element {
			literal = fmt.Appendf(literal, `\x%02x`, each)
		}
		return string(literal) + `"`
	case dtype == Bool && element[0] == 0:
		return "False"
	case dtype == Bool:
		return "True"
	case !dtype.IsFloat():
		return strconv.FormatInt(intOf(dtype, element), 10)
	}
	switch value := floatOf(dtype, element); {
	case math.IsNaN(value):
		return `float("nan")`
	case math.IsInf(value, 1):
		return `float("inf")`
	case math.IsInf(value, -1):
		return `float("-inf")`
	default:
		return string(AppendFloat(nil, value, 8*len(element)))
	}
}

// PythonString returns a literal for text that is safe to print and to paste. A byte that is not
// UTF-8 becomes the surrogate that stands for it in Python's file names.
func PythonString(text string) string {
	literal := []byte{'"'}
	for len(text) > 0 {
		character, size := utf8.DecodeRuneInString(text)
		switch escape := shortEscape(character); {
		case escape != "":
			literal = append(literal, escape...)
		case character == utf8.RuneError && size == 1:
			literal = fmt.Appendf(literal, `\udc%02x`, text[0])
		case unicode.IsPrint(character):
			literal = append(literal, text[:size]...)
		case character <= math.MaxUint16:
			literal = fmt.Appendf(literal, `\u%04x`, character)
		default:
			literal = fmt.Appendf(literal, `\U%08x`, character)
		}
		text = text[size:]
	}
	return string(literal) + `"`
}
