// Package unsnap decodes bare Snappy blocks, as Parquet's pages have them. With AVX2 it is faster than the library at
// most columns, as BenchmarkDecode shows, and anywhere it can decode only the start of a block.
//
// A block is a varint of its plain size, and then elements. The low two bits of an element's first byte, its tag, say
// what it is:
//
//	0  a literal, whose size less 1 is in the upper six bits or, if those are 60 to 63, in the next 1 to 4 bytes
//	1  a copy of 4 to 11 bytes, from a distance of 11 bits
//	2  a copy of 1 to 64 bytes, from a distance of 16 bits
//	3  the same, from a distance of 32 bits
package unsnap

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/compress/snappy"
)

var errCorrupt = errors.New("snappy: corrupt input")

// Decode fills plain from a block that has exactly its size.
func Decode(plain, block []byte) error {
	size, read := binary.Uvarint(block)
	if read <= 0 || size != uint64(len(plain)) {
		return errCorrupt
	}
	// The usual encoders never copy from beyond 16 bits. The library is faster at the blocks of those that do.
	if hasBulk {
		if _, isWhole := decode(plain, block[read:], math.MaxUint16); isWhole {
			return nil
		}
	}
	_, err := snappy.DecodeStrict(plain, block)
	return err
}

// DecodeStart returns as much of a block's start as fits in plain. The block may be cut short.
func DecodeStart(plain, block []byte) []byte {
	_, read := binary.Uvarint(block)
	if read <= 0 {
		return nil
	}
	written, _ := decode(plain, block[read:], len(plain))
	return plain[:written]
}

// decode stops at a fault, at a copy from beyond maxDistance, or at the end of either slice. isWhole says that the two
// have ended together.
func decode(plain, elements []byte, maxDistance int) (written int, isWhole bool) {
	for len(elements) > 0 {
		var read int
		written, read = decodeBulk(plain, written, elements)
		elements = elements[read:]
		size, distance, read := parse(elements)
		if read == 0 || distance > min(written, maxDistance) {
			return written, false
		}
		elements = elements[read:]
		end := written + size
		if distance == 0 {
			written += copy(plain[written:], elements[:min(size, len(elements))])
			elements = elements[min(size, len(elements)):]
		} else {
			for from := written - distance; written < min(end, len(plain)); {
				written += copy(plain[written:min(end, len(plain))], plain[from:written])
			}
		}
		if written < end {
			return written, false
		}
	}
	return written, written == len(plain)
}

// parse reads what comes before an element's bytes. The distance of a literal is 0, and read is 0 for a fault.
func parse(elements []byte) (size, distance, read int) {
	const shortLiterals = 60
	kind, upper := elements[0]&3, int(elements[0]>>2)
	extra := [4]int{max(upper-shortLiterals+1, 0), 1, 2, 4}[kind]
	if extra >= len(elements) {
		return 0, 0, 0
	}
	number := 0
	for i := extra; i > 0; i-- {
		number = number<<8 | int(elements[i])
	}
	switch {
	case kind == 0 && extra > 0:
		return number + 1, 0, 1 + extra
	case kind == 0:
		return upper + 1, 0, 1
	case kind == 1:
		size, distance = upper&7+4, upper>>3<<8|number
	default:
		size, distance = upper+1, number
	}
	if distance == 0 {
		return 0, 0, 0
	}
	return size, distance, 1 + extra
}
