// Package pool lends buffers of bytes, so that pages and chunks cost the garbage collector nothing.
package pool

import (
	"math/bits"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Padding is the spare capacity of every buffer, which lets hot loops load and store whole words.
const Padding = 64

const (
	smallest, leastListed = 256, 16 << 10
	// A pool would keep a rare large buffer alive.
	largest = 8 << 20
	// stepBits gives eight sizes to each power of two, so a buffer is at most an eighth too large.
	stepBits = 3
	// manyBytes is much more than the rest of a feed's heap.
	manyBytes = 64 << 20
)

var (
	smallPools [bits.UintSize << stepBits]sync.Pool
	freeLists  [bits.UintSize << stepBits]freeList
)

type store interface {
	Get() any
	Put(first any)
}

// storeOf leaves small buffers to a sync.Pool, since they change hands too often for a lock.
func storeOf(class, capacity int) store {
	if capacity < leastListed {
		return &smallPools[class]
	}
	return &freeLists[class]
}

func classOf(size int) (class, capacity int) {
	last := uint(max(size, smallest) - 1)
	shift := bits.Len(last) - 1 - stepBits
	step := int(last >> shift)
	return shift<<stepBits + step, (step + 1) << shift
}

// Get returns a buffer that may hold anything.
func Get(size int) []byte {
	class, capacity := classOf(size + Padding)
	if capacity > largest {
		return make([]byte, size, size+Padding)
	}
	// A pointer goes into an interface without an allocation, and a slice does not.
	if first, isReused := storeOf(class, capacity).Get().(*byte); isReused {
		return unsafe.Slice(first, capacity)[:size]
	}
	if total := allocated.Add(int64(capacity)); total >= manyBytes {
		collectSooner()
	}
	return make([]byte, size, capacity)
}

var allocated atomic.Int64

// collectSooner is for a heap that is mostly these buffers. By default Go would let garbage grow as large as they are,
// though it takes no time to mark them.
var collectSooner = sync.OnceFunc(func() {
	const percent = 15
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
})

// Put takes back a buffer from this package, or nil. A buffer that is merely dropped does no harm.
func Put(buffer []byte) {
	if class, capacity := classOf(cap(buffer)); capacity == cap(buffer) && capacity <= largest {
		storeOf(class, capacity).Put(unsafe.SliceData(buffer))
	}
}

// Resize returns a buffer of some size in place of another, whose content is lost.
func Resize(buffer []byte, size int) []byte {
	if size+Padding <= cap(buffer) {
		return buffer[:size]
	}
	Put(buffer)
	return Get(size)
}

// Extend lengthens a buffer, and returns the new part of it.
func Extend(buffer *[]byte, more int) (added []byte) {
	before := *buffer
	size := len(before) + more
	if size+Padding > cap(before) {
		*buffer = Get(max(size, len(before)+len(before)/2))
		copy(*buffer, before)
		Put(before)
	}
	*buffer = (*buffer)[:size]
	return (*buffer)[len(before):]
}

// As views a buffer as elements of a type without pointers. The view has the buffer's padding.
func As[T any](buffer []byte) []T {
	var element T
	size := int(unsafe.Sizeof(element))
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(buffer))), cap(buffer)/size)[:len(buffer)/size]
}
