package example

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// The messages, with their field numbers:
//
//	Example          1 Features
//	SequenceExample  1 Features (the context), 2 FeatureLists
//	Features         1 repeated entry: 1 key, 2 Feature
//	FeatureLists     1 repeated entry: 1 key, 2 FeatureList
//	FeatureList      1 repeated Feature (the steps)
//	Feature          one of 1 BytesList, 2 FloatList, 3 Int64List
//	each list        1 repeated value, packed or not
//
// A tag is a field's number << 3 | its wire type.
const (
	firstField  = 1<<3 | uint64(protowire.BytesType)
	secondField = 2<<3 | uint64(protowire.BytesType)

	bytesList = firstField
	floatList = secondField
	int64List = 3<<3 | uint64(protowire.BytesType)

	unpackedFloat = 1<<3 | uint64(protowire.Fixed32Type)
	unpackedInt64 = 1<<3 | uint64(protowire.VarintType)
)

var errMalformed = errors.New(
	`the record is not a valid tf.train.Example or SequenceExample; format="tfrecord-raw" reads any payload`)

// nextField splits the first field off a message that is not empty. The value comes without its
// length. Tag 0, which no field has, means that the message is malformed.
func nextField(message []byte) (tag uint64, value, rest []byte) {
	if len(message) > 1 && message[0]&0x87 == byte(protowire.BytesType) && message[0] > 7 && message[1] < 0x80 {
		if end := 2 + int(message[1]); end <= len(message) {
			return uint64(message[0]), message[2:end], message[end:]
		}
	}
	return nextLongField(message)
}

// nextLongField leaves groups to protowire, which refuses to nest them more than 10,000 deep.
func nextLongField(message []byte) (tag uint64, value, rest []byte) {
	number, wireType, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 || number > protowire.MaxValidNumber {
		return 0, nil, nil
	}
	message = message[tagSize:]
	var size int
	if wireType == protowire.BytesType {
		value, size = protowire.ConsumeBytes(message)
	} else {
		size = protowire.ConsumeFieldValue(number, wireType, message)
		value = message[:max(size, 0)]
	}
	if size < 0 {
		return 0, nil, nil
	}
	return protowire.EncodeTag(number, wireType), value, message[size:]
}

// nextEntry splits the first field off a Features or FeatureLists message. Name and value are nil
// only if that is not an entry.
func nextEntry(entries []byte) (name, value, rest []byte, wellFormed bool) {
	// The usual encoding of a short entry: its key and its value, in that order and nothing else.
	if len(entries) > 4 && uint64(entries[0]) == firstField && entries[1] < 0x80 && uint64(entries[2]) == firstField {
		end, nameEnd := 2+int(entries[1]), 4+int(entries[3])
		if end <= len(entries) && nameEnd+2 <= end && uint64(entries[nameEnd]) == secondField &&
			nameEnd+2+int(entries[nameEnd+1]) == end {
			return entries[4:nameEnd], entries[nameEnd+2 : end], entries[end:], true
		}
	}
	tag, entry, rest := nextField(entries)
	if tag != firstField {
		return nil, nil, rest, tag != 0
	}
	name, value = entry[:0], entry[:0]
	values := 0
	for fields := entry; len(fields) > 0; {
		var field []byte
		tag, field, fields = nextField(fields)
		switch tag {
		case 0:
			return nil, nil, nil, false
		case firstField:
			name = field
		case secondField:
			value, values = field, values+1
		}
	}
	if values > 1 {
		value = mergeValues(entry)
	}
	return name, value, rest, value != nil
}

// mergeValues joins the values of an entry that has several, as protobuf does. It returns nil if
// one is malformed, since the next could seem to complete it.
func mergeValues(entry []byte) []byte {
	merged := make([]byte, 0, len(entry)+batch.Padding)
	for len(entry) > 0 {
		var tag uint64
		var value []byte
		tag, value, entry = nextField(entry)
		if tag != secondField {
			continue
		}
		merged = append(merged, value...)
		for len(value) > 0 {
			tag, _, value = nextField(value)
			if tag == 0 {
				return nil
			}
		}
	}
	return merged
}
