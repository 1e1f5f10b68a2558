package credentials

import (
	"bytes"
	"math/bits"
)

// In Hadoop's Writable encoding, a length below 128 is one byte. A longer one is the byte
// longLength-n followed by n big-endian bytes. Other first bytes mean negative numbers.
const (
	longLength     = 0x90
	maxLengthBytes = 4
)

func appendLength(out []byte, length int) []byte {
	if length < 0x80 {
		return append(out, byte(length))
	}
	size := (bits.Len(uint(length)) + 7) / 8
	out = append(out, byte(longLength-size))
	for i := size - 1; i >= 0; i-- {
		out = append(out, byte(length>>(8*i)))
	}
	return out
}

func appendFields(out []byte, fields ...[]byte) []byte {
	for _, field := range fields {
		out = append(appendLength(out, len(field)), field...)
	}
	return out
}

// writableReader returns zero values once it has failed.
type writableReader struct {
	rest   []byte
	failed bool
}

// length reads a count of bytes or of entries. Neither can exceed the bytes that remain.
func (r *writableReader) length() int {
	if len(r.rest) == 0 {
		return r.fail()
	}
	length := int(r.rest[0])
	r.rest = r.rest[1:]
	if length >= 0x80 {
		size := longLength - length
		if size < 1 || size > min(maxLengthBytes, len(r.rest)) {
			return r.fail()
		}
		length = 0
		for _, b := range r.rest[:size] {
			length = length<<8 | int(b)
		}
		r.rest = r.rest[size:]
	}
	if length < 0 || length > len(r.rest) {
		return r.fail()
	}
	return length
}

func (r *writableReader) field() []byte {
	length := r.length()
	value := bytes.Clone(r.rest[:length])
	r.rest = r.rest[length:]
	return value
}

func (r *writableReader) fail() int {
	r.rest, r.failed = nil, true
	return 0
}
