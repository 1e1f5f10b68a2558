package inflate

import "encoding/binary"

const (
	// One iteration of a bulk loop loads two words at most.
	inputMargin = 2 * wordBytes
	// It writes a few literals and a match, whose copy may read and write past the match's end.
	literalsPerRound = 4
	overshootBytes   = 32
	outputMargin     = literalsPerRound + maxLength + overshootBytes
)

// A bulkLoop decodes from a position in bits to out[n:]. It stops before the first symbol that it leaves to
// decodeSymbol, and returns the position and n there. Such a symbol is one within either margin, the end of a block, a
// fault, or a match that lies only partly in the history. It never takes the last free byte of out.
type bulkLoop func(block *codes, past *history, in []byte, position int, out []byte, n int) (newPosition, newN int)

func portableBulkLoop(block *codes, past *history, in []byte, position int, out []byte, n int) (int, int) {
	const rootMask = 1<<literalRootBits - 1
	for position>>3+inputMargin <= len(in) && n+outputMargin <= len(out) {
		// These are 57 bits or more, and a match needs 48 at most.
		bits := binary.LittleEndian.Uint64(in[position>>3:]) >> (position & 7)
		symbol := block.literals.lookUp(bits, literalRootBits)
		if symbol&isLiteral != 0 {
			for end := n + literalsPerRound; n < end && symbol&isLiteral != 0; n++ {
				out[n] = byte(symbol >> baseShift)
				position += symbol.totalBits()
				bits >>= symbol.totalBits()
				symbol = block.literals[bits&rootMask]
			}
			continue
		}
		length := symbol.value(bits)
		bits >>= symbol.totalBits()
		distanceSymbol := block.distances.lookUp(bits, distanceRootBits)
		if (symbol|distanceSymbol)&isSpecial != 0 {
			break
		}
		switch distance := distanceSymbol.value(bits); {
		case distance > n:
			if distance-n > past.size || distance-n < length {
				return position, n
			}
			copyWide(out[n:], past.bytes[past.size+n-distance:], length)
		case distance >= wideBytes:
			copyWide(out[n:], out[n-distance:], length)
		default:
			for copied := 0; copied < length; {
				copied += copy(out[n+copied:n+length], out[n-distance:n+copied])
			}
		}
		position += symbol.totalBits() + distanceSymbol.totalBits()
		n += length
	}
	return position, n
}

const wideBytes = overshootBytes / 2

// copyWide copies forwards in pieces, so the two may overlap if they are at least a piece apart.
func copyWide(to, from []byte, length int) {
	for at := 0; at < length; at += overshootBytes {
		to, from := (*[overshootBytes]byte)(to[at:]), (*[overshootBytes]byte)(from[at:])
		*(*[wideBytes]byte)(to[:]) = [wideBytes]byte(from[:])
		*(*[wideBytes]byte)(to[wideBytes:]) = [wideBytes]byte(from[wideBytes:])
	}
}
