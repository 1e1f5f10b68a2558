package kernel

import "unsafe"

// vectorBytes is what AVX2 moves at once, and lineBytes what a cache does.
const vectorBytes, lineBytes = 32, 64

// Concatenate fills out with pieces that lie all over memory, and have its size together. Each is prefetched while an
// earlier one is copied, so that the CPU never waits for one alone.
func Concatenate(out []byte, pieces [][]byte) {
	// The assembly writes whole vectors, so the last pieces are left to Go.
	count, end := len(pieces), len(out)
	for ; count > 0 && len(out)-end < vectorBytes; count-- {
		end -= len(pieces[count-1])
	}
	best.concatenate(out[:end], pieces[:count])
	concatenatePortable(out[end:], pieces[count:])
}

func concatenatePortable(out []byte, pieces [][]byte) {
	for _, piece := range pieces {
		out = out[copy(out, piece):]
	}
}

// CopyUncached is for bytes that will not be read soon. It goes around the cache where it can, which saves fetching the
// lines that it overwrites.
func CopyUncached(out, in []byte) {
	done := copy(out[:min(bytesToLine(unsafe.Pointer(unsafe.SliceData(out))), len(in))], in)
	done += best.copyMostUncached(out[done:len(in)], in[done:])
	copy(out[done:], in[done:])
}

// bytesToLine is the distance to the start of the next cache line, or 0 at one.
func bytesToLine(from unsafe.Pointer) int { return int(-uintptr(from) % lineBytes) }

// LookUp32 stores the entry for each code, and says whether they all have one.
func LookUp32(out, entries []uint32, codes []int32) (areValid bool) {
	out = out[:len(codes)]
	for i := best.lookUpMost(out, entries, codes); i < len(codes); i++ {
		if uint(uint32(codes[i])) >= uint(len(entries)) {
			return false
		}
		out[i] = entries[uint32(codes[i])]
	}
	return true
}

// Spread writes the next of values for each level that is full, and fill for any other. There must be a value for each
// full level, and the values must be padded.
func Spread[T any](out, values []T, levels []uint8, full uint8, fill T) {
	out = out[:len(levels)]
	if unsafe.Sizeof(fill) == 4 {
		RequirePadding(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*cap(values))[:4*len(values)])
		done, used := best.spreadMost(unsafe.Pointer(unsafe.SliceData(out)), unsafe.Pointer(unsafe.SliceData(values)),
			len(values), levels, full, *(*uint32)(unsafe.Pointer(&fill)))
		out, values, levels = out[done:], values[used:], levels[done:]
	}
	// The fill stands after the values, so that the loop needs no branch. Nulls come at random.
	next, last := 0, len(values)
	values = append(values[:last:last+1], fill)
	for i, level := range levels {
		isValue := 0
		if level == full {
			isValue = 1
		}
		out[i] = values[last+(next-last)&-isValue]
		next += isValue
	}
}

// Widen copies values to out.
func Widen(out []int64, values []int32) {
	out = out[:len(values)]
	for i := best.widenMost(out, values); i < len(values); i++ {
		out[i] = int64(values[i])
	}
}
