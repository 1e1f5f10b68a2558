package unsnap

import (
	"encoding/binary"

	"golang.org/x/sys/cpu"
)

const (
	// margin is what two elements may read or write, with the bytes that they copy needlessly.
	margin = 160
	// literalDistance is the distance that a literal pretends to have, so that it passes the checks for a copy.
	literalDistance = 256
	// rare is the entry of a tag that the assembly leaves to Go.
	rare = 0xff
)

// Tables for the assembly.
var (
	// byTag has each tag's size less the part of the distance that is in the tag, whose low byte is the size. Then it has
	// the mask of the part that follows the tag.
	byTag [256][2]int32
	// patterns has two shuffles for each distance under 16. One repeats that many bytes, and one moves on by 16.
	patterns [16][2][16]byte
)

func init() {
	for tag := range byTag {
		size, distance, read := parse([]byte{byte(tag), 1, 0, 0, 0, 0})
		switch {
		case distance == 0 && read == 1:
			byTag[tag] = [2]int32{int32(size - literalDistance), 0}
		case distance > 0 && read <= 3:
			byTag[tag] = [2]int32{int32(size - (distance - 1)), 1<<(8*(read-1)) - 1}
		default:
			byTag[tag] = [2]int32{rare, 0}
		}
	}
	for distance := 1; distance < len(patterns); distance++ {
		for i := range 16 {
			patterns[distance][0][i], patterns[distance][1][i] = byte(i%distance), byte((16+i)%distance)
		}
	}
}

// Decode fills plain from a block that has exactly its size.
func Decode(plain, block []byte) error {
	size, read := binary.Uvarint(block)
	if read <= 0 || size != uint64(len(plain)) {
		return errCorrupt
	}
	if _, isWhole := decode(plain, block[read:]); !isWhole {
		return errCorrupt
	}
	return nil
}

// decodeBulk takes the usual elements for as long as neither slice is near its end, and leaves at least one byte.
func decodeBulk(plain []byte, written int, elements []byte) (_, read int) {
	if !cpu.X86.HasSSSE3 || written < literalDistance || len(plain)-written <= margin || len(elements) <= margin {
		return written, 0
	}
	return decodeSSSE3(plain[:len(plain)-margin], written, elements[:len(elements)-margin])
}

//go:noescape
func decodeSSSE3(plain []byte, written int, elements []byte) (end, read int)
