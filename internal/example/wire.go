package example

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// The messages, with their field numbers:
//
//	Example   1 Features
//	Features  1 repeated Entry
//	Entry     1 key, 2 Feature
//	Feature   one of 1 BytesList, 2 FloatList, 3 Int64List
//	each list 1 repeated value, packed or not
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

var errMalformed = errors.New("the record is not a valid tf.train.Example")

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

func nextLongField(message []byte) (tag uint64, value, rest []byte) {
	number, wireType, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, nil, nil
	}
	message = message[tagSize:]
	var size int
	if wireType == protowire.BytesType {
		value, size = protowire.ConsumeBytes(message)
	} else if size = protowire.ConsumeFieldValue(number, wireType, message); size >= 0 {
		value = message[:size]
	}
	if size < 0 {
		return 0, nil, nil
	}
	return protowire.EncodeTag(number, wireType), value, message[size:]
}
