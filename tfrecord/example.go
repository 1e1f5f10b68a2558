package tfrecord

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// An Example is a tf.train.Example: lists of values by name.
type Example map[string]Feature

// A Feature is a [BytesList], a [FloatList] or an [Int64List], or nil for a feature of no kind.
type Feature interface {
	// appendTo appends the Feature message.
	appendTo(message []byte) []byte
}

// The kinds of [Feature].
type (
	// A BytesList holds strings, which need not be text.
	BytesList [][]byte
	// A FloatList holds floats. An Example has none of 64 bits.
	FloatList []float32
	// An Int64List holds integers.
	Int64List []int64
)

// ErrExample is a payload that is no Example, or a name that an Example cannot have.
var ErrExample = errors.New("not a valid tf.train.Example")

// The field numbers of TensorFlow's example.proto and feature.proto.
const (
	featuresField, entryField, listValueField protowire.Number = 1, 1, 1
	keyField, featureField                    protowire.Number = 1, 2
	bytesField, floatField, int64Field        protowire.Number = 1, 2, 3
)

// Marshal returns the Example as a payload. Names are in sorted order, so equal Examples give equal
// bytes. It fails only if a name is not UTF-8.
func (e Example) Marshal() ([]byte, error) {
	var entries, entry, feature []byte
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if !utf8.ValidString(name) {
			return nil, nameError(name)
		}
		feature = feature[:0]
		if e[name] != nil {
			feature = e[name].appendTo(feature)
		}
		entry = appendField(appendField(entry[:0], keyField, []byte(name)), featureField, feature)
		entries = appendField(entries, entryField, entry)
	}
	return appendField(nil, featuresField, entries), nil
}

func nameError(name string) error {
	return fmt.Errorf("%w: the name %.40q is not UTF-8", ErrExample, name)
}

func appendField(message []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), content)
}

func appendPacked(message []byte, kind protowire.Number, packed []byte) []byte {
	if len(packed) > 0 {
		packed = appendField(nil, listValueField, packed)
	}
	return appendField(message, kind, packed)
}

func (l BytesList) appendTo(message []byte) []byte {
	var list []byte
	for _, value := range l {
		list = appendField(list, listValueField, value)
	}
	return appendField(message, bytesField, list)
}

func (l FloatList) appendTo(message []byte) []byte {
	packed := make([]byte, 0, 4*len(l))
	for _, value := range l {
		packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(value))
	}
	return appendPacked(message, floatField, packed)
}

func (l Int64List) appendTo(message []byte) []byte {
	packed := make([]byte, 0, 2*len(l))
	for _, value := range l {
		packed = protowire.AppendVarint(packed, uint64(value))
	}
	return appendPacked(message, int64Field, packed)
}
