package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// detect picks the best variant that the CPU has. It obeys GODEBUG, as in cpu.avx512f=off or cpu.avx2=off.
func detect() variant {
	switch x86 := &cpu.X86; {
	case !x86.HasAVX2 || !x86.HasBMI1 || !x86.HasBMI2 || !x86.HasPOPCNT || !x86.HasPCLMULQDQ:
		return portable
	case x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasAVX512VBMI2:
		return avx512
	default:
		return avx2
	}
}

// Tables for the assembly.
var (
	// ascending counts from 0.
	ascending [64]byte
	// AVX2 cannot compress a vector, so it looks up each byte of a mask: setBits has the numbers of its bits, and the
	// picks are the shuffles that pack the bytes or 16-bit lanes which they stand for. A load reads two bytePicks.
	setBits   [256][8]uint32
	bytePicks [256 + 1][8]byte
	wordPicks [256][16]byte
	timesTen  = [16]byte{0, 10, 20, 30, 40, 50, 60, 70, 80, 90}

	smallLanes = smallConstants{zeros: everyLane(0x30303030), pastNine: everyLane(0x76767676)}
)

type smallConstants struct {
	nothing, zeros, pastNine [8]uint32
	// afterEnd, from byte n on, has the top bit set in the last n lanes, and the next bit in every other one of those.
	afterEnd [64]byte
}

func init() {
	for i := range ascending {
		ascending[i] = byte(i)
	}
	for i := 32; i < len(smallLanes.afterEnd); i += 2 {
		smallLanes.afterEnd[i], smallLanes.afterEnd[i+1] = 0xc0, 0x80
	}
	for mask := range 256 {
		count := 0
		for bit := range byte(8) {
			if mask>>bit&1 == 1 {
				setBits[mask][count], wordPicks[mask][2*count], wordPicks[mask][2*count+1] = uint32(bit), 2*bit, 2*bit+1
				bytePicks[mask][count] = bit
				count++
			}
		}
	}
}

func (v variant) delimiters(text []byte, marks Marks, places []uint32) (int, Findings) {
	switch v {
	case avx512:
		return delimitersAVX512(text, marks, places)
	case avx2:
		return delimitersAVX2(text, marks, places)
	default:
		return delimitersPortable(text, marks, places)
	}
}

func (v variant) quotedDelimiters(text []byte, marks Marks, places []uint32) (int, Findings) {
	if v == portable {
		return quotedDelimitersPortable(text, marks, places)
	}
	return quotedDelimitersAVX2(text, marks, places)
}

func (v variant) dropQuotes(text []byte, quote byte) int {
	if v == portable {
		return dropQuotesPortable(text, quote)
	}
	return dropQuotesAVX2(text, quote)
}

func (v variant) smallIntegers(text []byte, marks Marks, out []uint16) int {
	switch v {
	case avx512:
		return smallIntegersAVX512(text, marks, out)
	case avx2:
		return smallIntegersAVX2(text, marks, out)
	default:
		return smallIntegersPortable(text, marks, out)
	}
}

func (v variant) smallVarints(packed []byte, out []uint16) int {
	switch {
	case v == portable || len(packed) == 0:
		return smallVarintsPortable(packed, out)
	case packed[len(packed)-1] >= 0x80:
		return -1
	case v == avx512:
		return smallVarintsAVX512(packed, out)
	default:
		return smallVarintsAVX2(packed, out)
	}
}

func (v variant) codeAfter(text []byte) int {
	if v == portable {
		return codeAfterPortable(text)
	}
	return codeAfterAVX2(text)
}

func (v variant) firstMark(text []byte, marks Marks) int {
	if v == portable {
		return firstMarkPortable(text, marks)
	}
	return firstMarkAVX2(text, marks)
}

func (v variant) quotedLineEnd(text []byte, delimiter, quote byte) int {
	if v == portable {
		return quotedLineEndPortable(text, delimiter, quote)
	}
	return quotedLineEndAVX2(text, delimiter, quote)
}

func (v variant) integers(text []byte, cells *Cells, routes []Route, row int) int {
	if v == portable {
		return integersPortable(text, cells, routes, row)
	}
	return integersAVX2(text, cells, routes, row)
}

func (v variant) strings(text []byte, cells *Cells, routes []Route, row int) int {
	if v == portable {
		return stringsPortable(text, cells, routes, row)
	}
	return stringsAVX2(text, cells, routes, row)
}

func (v variant) scalars(entries []byte, keys *KeyTable, row int, stamp uint64) int {
	if v == portable {
		return scalarsPortable(entries, keys, row, stamp)
	}
	return scalarsAVX2(entries, keys, row, stamp)
}

// convertMost converts as many values as fill whole vectors. It has no AVX-512 version, since memory bandwidth limits
// it.
func convertMost[T any](v variant, out []T, values []uint16, isUncached bool) (done int, bits uint16) {
	if v == portable {
		return 0, 0
	}
	values = values[:len(values)&^(convertStep-1)]
	switch first := unsafe.Pointer(&out[0]); any(&out[0]).(type) {
	case *uint8:
		return len(values), toUint8AVX2(first, values)
	case *int32:
		return len(values), toInt32AVX2(first, values, isUncached)
	case *int64:
		return len(values), toInt64AVX2(first, values, isUncached)
	case *float32:
		return len(values), toFloat32AVX2(first, values, isUncached)
	default:
		return 0, 0
	}
}

// Prefetch starts to bring text into the cache, where the CPU can be asked to.
//
//go:noescape
func Prefetch(text []byte)

// Fence puts the stores of [ConvertUncached] before any later one, such as that which hands them to another thread.
func Fence()

// PrefetchLines does the same as Prefetch for the cache lines that have these numbers, counted from first.
//
//go:noescape
func PrefetchLines(first unsafe.Pointer, lines []uint32)

//go:noescape
func delimitersAVX2(text []byte, marks Marks, places []uint32) (count int, found Findings)

//go:noescape
func delimitersAVX512(text []byte, marks Marks, places []uint32) (count int, found Findings)

//go:noescape
func quotedDelimitersAVX2(text []byte, marks Marks, places []uint32) (count int, found Findings)

//go:noescape
func dropQuotesAVX2(text []byte, quote byte) int

//go:noescape
func codeAfterAVX2(text []byte) int

//go:noescape
func firstMarkAVX2(text []byte, marks Marks) int

//go:noescape
func quotedLineEndAVX2(text []byte, delimiter, quote byte) int

//go:noescape
func smallIntegersAVX2(text []byte, marks Marks, out []uint16) int

//go:noescape
func smallIntegersAVX512(text []byte, marks Marks, out []uint16) int

//go:noescape
func smallVarintsAVX2(packed []byte, out []uint16) int

//go:noescape
func smallVarintsAVX512(packed []byte, out []uint16) int

//go:noescape
func toUint8AVX2(out unsafe.Pointer, values []uint16) uint16

//go:noescape
func toInt32AVX2(out unsafe.Pointer, values []uint16, isUncached bool) uint16

//go:noescape
func toInt64AVX2(out unsafe.Pointer, values []uint16, isUncached bool) uint16

//go:noescape
func toFloat32AVX2(out unsafe.Pointer, values []uint16, isUncached bool) uint16

//go:noescape
func integersAVX2(text []byte, cells *Cells, routes []Route, row int) int

//go:noescape
func stringsAVX2(text []byte, cells *Cells, routes []Route, row int) int

//go:noescape
func scalarsAVX2(entries []byte, keys *KeyTable, row int, stamp uint64) int
