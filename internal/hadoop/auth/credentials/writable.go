package credentials

import (
	"bytes"
	"math/bits"
)

// In Hadoop's Writable encoding, a length below 128 is one byte. A longer one is the byte
// longLength-n followed by n big-endian bytes. Other first bytes mean negative numbers.
const (
	longLength     = 0x90
	maxNumberBytes = 8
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

// number reads a number, which must not be negative.
func (r *writableReader) number() int64 {
	if len(r.rest) == 0 {
		return int64(r.fail())
	}
	number := int64(r.rest[0])
	r.rest = r.rest[1:]
	if number >= 0x80 {
		size := longLength - int(number)
		if size < 1 || size > min(maxNumberBytes, len(r.rest)) {
			return int64(r.fail())
		}
		number = 0
		for _, b := range r.rest[:size] {
			number = number<<8 | int64(b)
		}
		r.rest = r.rest[size:]
	}
	return number
}

// length reads a count of bytes or of entries. Neither can exceed the bytes that remain.
func (r *writableReader) length() int {
	length := r.number()
	if length < 0 || length > int64(len(r.rest)) {
		return r.fail()
	}
	return int(length)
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
