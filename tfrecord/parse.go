package tfrecord

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// ParseExample reads a payload by protobuf's rules: lists may be packed or not, the last of a repeated name counts, and
// unknown fields are skipped. Of a SequenceExample it therefore gives the context. The result shares no memory with the
// payload. An error matches [ErrExample].
func ParseExample(payload []byte) (Example, error) {
	example := Example{}
	err := eachMessage(payload, func(number protowire.Number, features []byte) error {
		if number != featuresField {
			return nil
		}
		return eachMessage(features, func(number protowire.Number, entry []byte) error {
			if number != entryField {
				return nil
			}
			return example.addEntry(entry)
		})
	})
	if err != nil {
		return nil, err
	}
	return example, nil
}

func (e Example) addEntry(entry []byte) error {
	var name string
	var feature Feature
	err := eachMessage(entry, func(number protowire.Number, content []byte) error {
		switch number {
		case keyField:
			name = string(content)
			if !utf8.ValidString(name) {
				return nameError(name)
			}
		case featureField:
			return eachMessage(content, func(kind protowire.Number, list []byte) (err error) {
				feature, err = withList(feature, kind, list)
				return err
			})
		}
		return nil
	})
	e[name] = feature
	return err
}

// withList appends a list to a feature of the same kind, and replaces a feature of any other kind.
func withList(feature Feature, kind protowire.Number, list []byte) (Feature, error) {
	var err error
	switch kind {
	case bytesField:
		values, _ := feature.(BytesList)
		err = eachMessage(list, func(number protowire.Number, value []byte) error {
			if number == listValueField {
				values = append(values, bytes.Clone(value))
			}
			return nil
		})
		feature = values
	case floatField:
		values, _ := feature.(FloatList)
		err = eachNumber(list, protowire.Fixed32Type, func(value []byte) {
			values = append(values, math.Float32frombits(binary.LittleEndian.Uint32(value)))
		})
		feature = values
	case int64Field:
		values, _ := feature.(Int64List)
		err = eachNumber(list, protowire.VarintType, func(value []byte) {
			number, _ := protowire.ConsumeVarint(value)
			values = append(values, int64(number))
		})
		feature = values
	}
	return feature, err
}

// eachField visits a message's fields. The value of a length-delimited field comes without its length.
func eachField(message []byte, visit func(protowire.Number, protowire.Type, []byte) error) error {
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return malformed(size)
		} else if number > protowire.MaxValidNumber {
			return fmt.Errorf("%w: a field has the number %d", ErrExample, number)
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		value := message[tagSize:size]
		if wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if err := visit(number, wireType, value); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}

func malformed(code int) error {
	return fmt.Errorf("%w: %s", ErrExample, protowire.ParseError(code).Error())
}

func eachMessage(message []byte, visit func(protowire.Number, []byte) error) error {
	return eachField(message, func(number protowire.Number, wireType protowire.Type, content []byte) error {
		if wireType != protowire.BytesType {
			return nil
		}
		return visit(number, content)
	})
}

// eachNumber visits a list's numbers. It treats an unpacked value as a packed list of one.
func eachNumber(list []byte, single protowire.Type, visit func(value []byte)) error {
	return eachField(list, func(number protowire.Number, wireType protowire.Type, packed []byte) error {
		for number == listValueField && (wireType == single || wireType == protowire.BytesType) && len(packed) > 0 {
			size := protowire.ConsumeFieldValue(number, single, packed)
			if size < 0 {
				return malformed(size)
			}
			visit(packed[:size])
			packed = packed[size:]
		}
		return nil
	})
}
