package encode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// Every field in TensorFlow's example.proto and feature.proto has a length, and one of these tags.
const (
	firstField  = 1<<3 | 2
	secondField = 2<<3 | 2
	thirdField  = 3<<3 | 2
)

// examples encodes rows as Examples. context and lists have the indexes of the plain and of the nested features, in
// the order of their names.
type examples struct {
	context, lists []int
	hasGaps        bool
}

func newExamples(features []batch.Feature, options Options) (*Encoder, error) {
	order := examples{hasGaps: options.HasGaps}
	for i, feature := range features {
		switch {
		case !utf8.ValidString(feature.Name):
			return nil, fmt.Errorf("feature %q: a key of an Example must be UTF-8", feature.Name)
		case feature.Nested:
			order.lists = append(order.lists, i)
		default:
			order.context = append(order.context, i)
		}
	}
	byName := func(a, b int) int { return cmp.Compare(features[a].Name, features[b].Name) }
	slices.SortFunc(order.context, byName)
	slices.SortFunc(order.lists, byName)
	return &Encoder{features: features, appendRow: order.appendRow}, nil
}

func (e examples) appendRow(dst []byte, columns []batch.Values, row int) ([]byte, error) {
	start := len(dst)
	var header [tfrecord.HeaderSize]byte
	dst = e.appendMap(append(dst, header[:]...), firstField, e.context, columns, row)
	if len(e.lists) > 0 {
		dst = e.appendMap(dst, secondField, e.lists, columns, row)
	}
	payload := dst[start+len(header):]
	if len(payload) > math.MaxInt32 {
		return dst[:start], fmt.Errorf("a row takes %d bytes as an Example, and TensorFlow reads none above 2 GiB",
			len(payload))
	}
	return tfrecord.Append(dst[:start], payload), nil // the payload is in its place already
}

func (e examples) appendMap(dst []byte, tag byte, order []int, columns []batch.Values, row int) []byte {
	dst, entries := openField(dst, tag)
	for _, i := range order {
		column := &columns[i]
		first, end := column.Row(row)
		if first == end && e.hasGaps {
			continue
		}
		var entry, list int
		dst, entry = openField(dst, firstField)
		dst = append(binary.AppendUvarint(append(dst, firstField), uint64(len(column.Name))), column.Name...)
		if column.Nested {
			dst, list = openField(dst, secondField)
			for step := first; step < end; step++ {
				first, end := column.Step(step)
				dst = appendFeature(dst, firstField, column, first, end)
			}
			dst = closeField(dst, list)
		} else {
			dst = appendFeature(dst, secondField, column, first, end)
		}
		dst = closeField(dst, entry)
	}
	return closeField(dst, entries)
}

func appendFeature(dst []byte, tag byte, column *batch.Values, first, end int) []byte {
	kind := byte(thirdField)
	if column.DType == batch.String {
		kind = firstField
	} else if column.DType.IsFloat() {
		kind = secondField
	}
	dst, feature := openField(dst, tag)
	dst, list := openField(dst, kind)
	if column.DType == batch.String {
		for index := first; index < end; index++ {
			value := column.Bytes(index)
			dst = append(binary.AppendUvarint(append(dst, firstField), uint64(len(value))), value...)
		}
	} else if first < end {
		var packed int
		dst, packed = openField(dst, firstField)
		dst = closeField(appendNumbers(dst, column, first, end), packed)
	}
	return closeField(closeField(dst, list), feature)
}

func appendNumbers(dst []byte, column *batch.Values, first, end int) []byte {
	switch column.DType {
	case batch.Float32:
		return append(dst, column.Raw(first, end)...)
	case batch.Float64:
		for index := first; index < end; index++ {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(column.Float(index))))
		}
	case batch.Uint8:
		// As a varint, a value from 128 on is that same byte followed by a 1.
		at := len(dst)
		dst = slices.Grow(dst, 2*(end-first))[:at+2*(end-first)]
		for _, value := range column.Raw(first, end) {
			binary.LittleEndian.PutUint16(dst[at:], 1<<8|uint16(value))
			at += 1 + int(value>>7)
		}
		return dst[:at]
	default:
		for index := first; index < end; index++ {
			dst = binary.AppendUvarint(dst, uint64(column.Int(index)))
		}
	}
	return dst
}

// openField leaves one byte for the field's length, and says where its content starts.
func openField(dst []byte, tag byte) (_ []byte, content int) {
	return append(dst, tag, 0), len(dst) + 2
}

// closeField moves the content if its length needs more room. That costs less than measuring it first.
func closeField(dst []byte, content int) []byte {
	size := len(dst) - content
	if size < 0x80 {
		dst[content-1] = byte(size)
		return dst
	}
	var room [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(room[:0], uint64(size))
	dst = append(dst, length[1:]...)
	copy(dst[content-1+len(length):], dst[content:content+size])
	copy(dst[content-1:], length)
	return dst
}
