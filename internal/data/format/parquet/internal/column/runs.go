package column

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/parquet-go/bitpack"
)

var errRuns = errors.New("a page has fewer levels or codes than its header says")

// groupSize is how many values are bit-packed together, so that each group ends at the end of a byte.
const groupSize = 8

// A runs decodes the hybrid of run-length encoding and bit-packing, in which levels, dictionary codes and bools are
// stored. It can stop anywhere, since a few bytes may stand for billions of values.
//
// Each run starts with a varint. If that is odd, its upper bits count groups of packed values. Otherwise they count
// the repeats of the one value that follows.
type runs struct {
	// rest follows the current run, and is padded.
	rest  []byte
	width int
	// left counts the values of the current run. They are all value, unless packed is set.
	left   int
	value  uint32
	packed []byte
	// taken counts the values of packed's first group that have been read.
	taken int
}

func newRuns(data []byte, width int) runs { return runs{rest: data, width: width} }

// packedBits reads bits that have no header, as plain bools are stored.
func packedBits(data []byte) runs { return runs{width: 1, left: groupSize * len(data), packed: data} }

func (r *runs) nextRun() error {
	for r.left == 0 {
		header, size := binary.Uvarint(r.rest)
		if size <= 0 || header>>32 != 0 {
			return errRuns
		}
		r.rest, r.left, r.packed, r.taken = r.rest[size:], int(header>>1), nil, 0
		if header&1 == 1 && r.width > 0 {
			size = min(r.left*r.width, len(r.rest)) // some writers leave out the unused end of the last group
			r.left, r.packed, r.rest = size*groupSize/r.width, r.rest[:size], r.rest[size:]
			continue
		}
		size = (r.width + 7) / 8
		if size > len(r.rest) {
			return errRuns
		}
		r.left *= 1 + (groupSize-1)*int(header&1)
		r.value = uint32(uint64(binary.LittleEndian.Uint32(r.rest[:4])) & (1<<(8*size) - 1))
		r.rest = r.rest[size:]
		if uint64(r.value)>>r.width != 0 {
			return errors.New("a level or a code has more bits than it may")
		}
	}
	return nil
}

// skipRepeats passes over the next values for as long as they are repeats of one value, and counts them.
func (r *runs) skipRepeats(value uint8, most int) (skipped int) {
	for skipped < most && r.nextRun() == nil && r.packed == nil && r.value == uint32(value) {
		count := min(r.left, most-skipped)
		r.left -= count
		skipped += count
	}
	return skipped
}

// advance notes that some packed values have been read.
func (r *runs) advance(count int) {
	r.left -= count
	r.taken += count
	r.packed = r.packed[min(r.taken/groupSize*r.width, len(r.packed)):]
	r.taken %= groupSize
}

// readBytes reads values of up to 8 bits. It may overwrite the padding of out.
func (r *runs) readBytes(out []uint8) error {
	for len(out) > 0 {
		if r.width == 1 && r.left == 0 {
			out = r.readShortRuns(out)
		}
		if len(out) == 0 {
			break
		} else if err := r.nextRun(); err != nil {
			return err
		}
		count := min(r.left, len(out))
		if r.packed == nil {
			fillBytes(out[:count], uint8(r.value))
			r.left -= count
		} else {
			r.unpackBytes(out[:count])
		}
		out = out[count:]
	}
	return nil
}

// bytesOfBits gives each bit of a byte a byte of its own.
var bytesOfBits = func() (spread [256]uint64) {
	for bits := range spread {
		spread[bits] = spreadGroup([]byte{uint8(bits), 7: 0}, 1)
	}
	return spread
}()

// readShortRuns reads whole runs of single bits for as long as their headers are one byte, and returns what is left of
// out. Nulls that come at random make such runs, and writing in fixed steps saves the CPU guessing their lengths.
func (r *runs) readShortRuns(out []uint8) []uint8 {
	rest := r.rest
	for len(rest) >= 2 && rest[0] < 0x80 {
		count := int(rest[0] >> 1)
		if rest[0]&1 == 0 {
			if count > len(out) || rest[1] > 1 {
				break
			}
			fillBytes(out[:count], rest[1])
			out, rest = out[count:], rest[2:]
			continue
		}
		if count*groupSize > len(out) || count >= len(rest) {
			break
		}
		for group := 0; group < count; group += 8 {
			to, from := (*[64]byte)(out[group*groupSize:][:64]), (*[8]byte)(rest[1+group:][:8])
			binary.LittleEndian.PutUint64(to[0:], bytesOfBits[from[0]])
			binary.LittleEndian.PutUint64(to[8:], bytesOfBits[from[1]])
			binary.LittleEndian.PutUint64(to[16:], bytesOfBits[from[2]])
			binary.LittleEndian.PutUint64(to[24:], bytesOfBits[from[3]])
			binary.LittleEndian.PutUint64(to[32:], bytesOfBits[from[4]])
			binary.LittleEndian.PutUint64(to[40:], bytesOfBits[from[5]])
			binary.LittleEndian.PutUint64(to[48:], bytesOfBits[from[6]])
			binary.LittleEndian.PutUint64(to[56:], bytesOfBits[from[7]])
		}
		out, rest = out[count*groupSize:], rest[1+count:]
	}
	r.rest = rest
	return out
}

func (r *runs) unpackBytes(out []uint8) {
	packed := r.packed[:cap(r.packed)]
	binary.LittleEndian.PutUint64(out[:8], spreadGroup(packed, r.width)>>(8*r.taken))
	for at := groupSize - r.taken; at < len(out); at += groupSize {
		packed = packed[r.width:]
		binary.LittleEndian.PutUint64(out[at:at+8], spreadGroup(packed, r.width))
	}
	r.advance(len(out))
}

// spreadGroup gives each value of a group a byte of its own, by halving the group three times.
func spreadGroup(packed []byte, width int) uint64 {
	const halves, quarters = 1<<32 | 1, 1<<48 | 1<<32 | 1<<16 | 1
	word, one := binary.LittleEndian.Uint64(packed), uint(width)&15
	mask := uint64(1)<<(4*one) - 1
	word = word&mask | word>>(4*one)&mask<<32
	mask = (1<<(2*one) - 1) * halves
	word = word&mask | word>>(2*one)&mask<<16
	mask = (1<<one - 1) * quarters
	return word&mask | word>>one&mask<<8
}

// fillBytes may overwrite the padding of out.
func fillBytes(out []uint8, value uint8) {
	word := uint64(value) * 0x0101010101010101
	for at := 0; at < len(out); at += 32 {
		words := (*[32]byte)(out[at : at+32])
		binary.LittleEndian.PutUint64(words[0:], word)
		binary.LittleEndian.PutUint64(words[8:], word)
		binary.LittleEndian.PutUint64(words[16:], word)
		binary.LittleEndian.PutUint64(words[24:], word)
	}
}

// readCodes reads some values of up to 32 bits from one run. It may use all of buffer, whose length is a whole number
// of groups.
func (r *runs) readCodes(buffer []int32, most int) (codes []int32, _ error) {
	if err := r.nextRun(); err != nil {
		return nil, err
	}
	count := min(r.left, most, len(buffer)-r.taken)
	if r.packed == nil {
		for i := range buffer[:count] {
			buffer[i] = int32(r.value)
		}
		r.left -= count
		return buffer[:count], nil
	}
	end := r.taken + count
	bitpack.Unpack(buffer[:(end+groupSize-1)/groupSize*groupSize], r.packed[:cap(r.packed)], uint(r.width))
	codes = buffer[r.taken:end]
	r.advance(count)
	return codes, nil
}

// countZeros reads values of up to 8 bits, and counts those that are 0.
func (r *runs) countZeros(values int, buffer []uint8) (zeros int, _ error) {
	for values > 0 {
		some := buffer[:min(values, len(buffer))]
		if err := r.readBytes(some); err != nil {
			return 0, err
		}
		zeros += bytes.Count(some, []byte{0})
		values -= len(some)
	}
	return zeros, nil
}
