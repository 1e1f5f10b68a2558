package meta

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// These bound the stack and the memory of decoding, which the library leaves open.
const maxDepth, maxListLength = 16, 1 << 20

// ErrShort says that a structure goes on after the bytes that were given.
var ErrShort = errors.New("it is cut short")

var (
	errMalformed = errors.New("it is not valid Thrift")
	errLongList  = errors.New("it lists more than 1,048,576 columns, row groups or pages, which is the limit")
)

// Decode reads the structure that data starts with, and returns its size.
func Decode(data []byte, into any) (size int, _ error) {
	check := checker{rest: data}
	check.skip(structType, 0)
	if check.err != nil {
		return 0, check.err
	}
	size = len(data) - len(check.rest)
	var protocol thrift.CompactProtocol
	return size, thrift.NewDecoder(protocol.NewReaderFromBytes(data[:size])).Decode(into)
}

// These are the types of Thrift's compact protocol.
const (
	stopType = iota
	trueType
	falseType
	byteType
	int16Type
	int32Type
	int64Type
	doubleType
	binaryType
	listType
	setType
	_ // Parquet has no maps
	structType
)

// A checker passes over a structure. After an error, all that it reads is 0.
type checker struct {
	rest []byte
	err  error
}

func (c *checker) fail(err error) {
	if c.err == nil {
		c.rest, c.err = nil, err
	}
}

func (c *checker) take(count uint64) (first byte) {
	if count > uint64(len(c.rest)) {
		c.fail(ErrShort)
	} else if count > 0 {
		first, c.rest = c.rest[0], c.rest[count:]
	}
	return first
}

func (c *checker) varint() uint64 {
	number, size := binary.Uvarint(c.rest)
	if size < 0 {
		c.fail(errMalformed)
	}
	c.take(uint64(max(size, 1)))
	if size == 0 {
		c.fail(ErrShort)
	}
	return number
}

func (c *checker) skip(kind byte, depth int) {
	if depth > maxDepth {
		c.fail(errMalformed)
	}
	switch kind {
	case trueType, falseType, byteType:
		c.take(1)
	case int16Type, int32Type, int64Type:
		c.varint()
	case doubleType:
		c.take(8)
	case binaryType:
		c.take(c.varint())
	case listType, setType:
		c.skipList(depth)
	case structType:
		c.skipFields(depth)
	default:
		c.fail(errMalformed)
	}
}

func (c *checker) skipList(depth int) {
	const longForm = 15
	header := c.take(1)
	length := uint64(header >> 4)
	if length == longForm {
		length = c.varint()
	}
	if length > maxListLength {
		c.fail(errLongList)
	}
	for ; length > 0 && c.err == nil; length-- {
		c.skip(header&0xf, depth+1)
	}
}

func (c *checker) skipFields(depth int) {
	for header := c.take(1); header != stopType; header = c.take(1) {
		if header>>4 == 0 { // the field's number follows
			c.varint()
		}
		if kind := header & 0xf; kind != trueType && kind != falseType { // a bool is in its header
			c.skip(kind, depth+1)
		}
	}
}
