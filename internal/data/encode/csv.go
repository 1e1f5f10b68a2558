package encode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

func newCSV(features []batch.Feature, options Options) (*Encoder, error) {
	var header []byte
	owners := map[string]string{}
	twins := make([]int, len(features))
	for i, feature := range features {
		twins[i] = options.twinOf(features, i)
		if feature.Ragged && (!options.HasGaps || feature.Nested || len(feature.Shape) > 0) {
			return nil,
				fmt.Errorf("feature %q has a variable length, but CSV rows have a fixed one; "+
					"use the format %q, %q or %q", feature.Name, JSONL, TFRecord, Parquet)
		}
		for element := range feature.Width() {
			name := feature.Name
			if len(feature.Shape) > 0 {
				name += "_" + strconv.Itoa(element)
			}
			if owner, isTaken := owners[name]; isTaken {
				return nil, fmt.Errorf("features %q and %q would both have a column %q; rename one",
					owner, feature.Name, name)
			}
			owners[name] = feature.Name
			header = append(appendText(header, []byte(name)), ',')
		}
	}
	return &Encoder{features: features, header: endLine(header, 0, len(owners)),
		appendRow: func(dst []byte, columns []batch.Values, row int) ([]byte, error) {
			start := len(dst)
			for i, twin := range twins {
				first, end := columns[i].Row(row)
				switch {
				case first == end:
					dst = append(dst, ',')
				case columns[i].Ragged && end-first > 1:
					return dst[:start], fmt.Errorf("feature %q has %d values for one cell", columns[i].Name, end-first)
				case twin > 0 || options.QuotesEmpty && columns[i].DType == batch.String:
					dst = options.appendAroundNulls(dst, columns, i, twin, row)
				default:
					dst = appendCells(dst, &columns[i], first, end)
				}
			}
			if options.IsLabelled {
				dst[start+bytes.IndexByte(dst[start:], ',')] = '|'
			}
			return endLine(dst, start, len(owners)), nil
		}}, nil
}

// appendAroundNulls is like appendCells, for a column that has a twin or whose empty strings are quoted.
func (o Options) appendAroundNulls(dst []byte, columns []batch.Values, own, twin, row int) []byte {
	column := &columns[own]
	for index, end := column.Row(row); index < end; index++ {
		switch {
		case twin > 0 && IsNull(column, &columns[twin], index):
			dst = append(dst, ',')
		case o.QuotesEmpty && column.DType == batch.String && len(column.Bytes(index)) == 0:
			dst = append(dst, `"",`...)
		default:
			dst = appendCells(dst, column, index, index+1)
		}
	}
	return dst
}

// endLine ends a row whose cells each have a comma after them. If all cells are empty it quotes one, since readers
// skip blank rows.
func endLine(dst []byte, start, cells int) []byte {
	if len(dst)-start == cells {
		return append(dst[:len(dst)-1], "\"\"\n"...)
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// appendCells appends a column's values as cells, with a comma after each.
func appendCells(dst []byte, column *batch.Values, first, end int) []byte {
	switch column.DType {
	case batch.Uint8:
		return appendByteCells(dst, column.Raw(first, end))
	case batch.Int64:
		return appendInt64Cells(dst, column.Raw(first, end))
	}
	for index := first; index < end; index++ {
		switch column.DType {
		case batch.String:
			dst = appendText(dst, column.Bytes(index))
		case batch.Float32:
			dst = appendFloat(dst, column.Float(index), 32)
		case batch.Float64:
			dst = appendFloat(dst, column.Float(index), 64)
		case batch.Bool:
			dst = strconv.AppendBool(dst, column.Int(index) != 0)
		default:
			dst = strconv.AppendInt(dst, column.Int(index), 10)
		}
		dst = append(dst, ',')
	}
	return dst
}

// byteCells has, for each byte, its digits and a comma in the low four bytes, and their length in the high four.
var byteCells = func() (cells [256]uint64) {
	for value := range cells {
		var text [8]byte
		text[4] = byte(copy(text[:], strconv.Itoa(value)+","))
		cells[value] = binary.LittleEndian.Uint64(text[:])
	}
	return cells
}()

func appendByteCells(dst, values []byte) []byte {
	at := len(dst)
	dst = slices.Grow(dst, 4*len(values))[:at+4*len(values)]
	for _, value := range values {
		binary.LittleEndian.PutUint32(dst[at:], uint32(byteCells[value]))
		at += int(byteCells[value] >> 32)
	}
	return dst[:at]
}

func appendInt64Cells(dst, values []byte) []byte {
	for ; len(values) >= 8; values = values[8:] {
		if value := binary.LittleEndian.Uint64(values); value < uint64(len(byteCells)) {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(byteCells[value]))[:len(dst)+int(byteCells[value]>>32)]
		} else {
			dst = append(strconv.AppendInt(dst, int64(value), 10), ',')
		}
	}
	return dst
}

// appendFloat spells what is not finite as Java does. Python reads that too, but Spark takes Python's for nulls.
func appendFloat(dst []byte, value float64, bits int) []byte {
	switch {
	case math.IsNaN(value):
		return append(dst, "NaN"...)
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	default:
		return batch.AppendFloat(dst, value, bits)
	}
}

// needsQuotes also has the delimiters that a reader might guess, and the mark of a DOS file's end.
var needsQuotes = [256]bool{
	',': true, '"': true, '\r': true, '\n': true, '\t': true, ';': true, '|': true, 0: true, 1: true, 0x1a: true,
}

func appendText(dst, text []byte) []byte {
	isPadded := len(text) > 0 && (text[0] == ' ' || text[len(text)-1] == ' ' || bytes.HasPrefix(text, []byte("\ufeff")))
	if !isPadded && !slices.ContainsFunc(text, func(c byte) bool { return needsQuotes[c] }) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for _, c := range text {
		dst = append(dst, c)
		if c == '"' {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
