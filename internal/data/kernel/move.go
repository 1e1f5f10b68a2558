package kernel

// vectorBytes is what AVX2 moves at once.
const vectorBytes = 32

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
	done := best.copyMostUncached(out[:len(in)], in)
	copy(out[done:], in[done:])
}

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
