package unsnap

import "golang.org/x/sys/cpu"

var hasBulk = cpu.X86.HasAVX2

const (
	// margin is what two elements may read or write, with the bytes that they copy needlessly.
	margin = 160
	// literalDistance is the distance that a literal pretends to have, so that it passes the checks for a copy.
	literalDistance = 256
	// rare is the entry of a tag that the assembly leaves to Go.
	rare = 0xff
	// notShort is more than any distance, so that an element seems to overlap itself and takes the slow path.
	notShort = 1 << 20
)

// Tables for the assembly.
var (
	// byTag has each tag's size less the part of the distance that is in the tag, whose low byte is the size. Then
	// it has the mask of the part that follows the tag.
	byTag [256][2]int32
	// shortByTag has the same for the elements that take and give up to 16 bytes.
	shortByTag [256][2]int32
	// patterns has two shuffles for each distance under 16. One repeats that many bytes, and one moves on by 16.
	patterns [16][2][16]byte
	// picks turn a distance from each of 16 bytes into a shuffle of those bytes, and into one of the next 16. Each
	// shuffle has its top bit set, and so gives 0, where the other applies.
	picks [2][16]byte
)

func init() {
	for i := range 16 {
		picks[0][i], picks[1][i] = byte(i+0x70), byte(i-16)
	}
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
		shortByTag[tag] = byTag[tag]
		if size > 16 || distance == 0 && size == 16 || byTag[tag][0] == rare {
			shortByTag[tag] = [2]int32{notShort, 0}
		}
	}
	for distance := 1; distance < len(patterns); distance++ {
		for i := range 16 {
			patterns[distance][0][i], patterns[distance][1][i] = byte(i%distance), byte((16+i)%distance)
		}
	}
}

// decodeBulk takes the usual elements for as long as neither slice is near its end, and leaves at least one byte.
func decodeBulk(plain []byte, written int, elements []byte) (_, read int) {
	if !hasBulk || written < literalDistance || len(plain)-written <= margin || len(elements) <= margin {
		return written, 0
	}
	return decodeAVX2(plain[:len(plain)-margin], written, elements[:len(elements)-margin])
}

//go:noescape
func decodeAVX2(plain []byte, written int, elements []byte) (end, read int)
