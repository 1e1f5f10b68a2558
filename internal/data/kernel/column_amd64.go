package kernel

import "unsafe"

func (v variant) integerColumn(text []byte, cells Column, gap int32, out *[ColumnCells]int32) (declined, odd bool) {
	if v == portable {
		return integerColumnPortable(text, cells, gap, out)
	}
	return integerColumnAVX2(&text[0], &cells.Places[0], cells.Stride, gap, out)
}

func (v variant) stringColumn(text []byte, cells Column, least uint32, out *[24*ColumnCells + 8]byte) uint32 {
	if v == portable {
		return stringColumnPortable(text, cells, least, out)
	}
	return stringColumnAVX2(&text[0], &cells.Places[0], cells.Stride, least, out)
}

func (v variant) tinyStringColumns(text []byte, cells Column, routes []Route, row int) int {
	if v == portable {
		return tinyStringColumnsPortable(text, cells, routes, row)
	}
	return tinyStringColumnsAVX2(&text[0], &cells.Places[0], cells.Stride, routes, row)
}

func convertColumn[T float32 | float64](
	v variant, out *[ColumnCells]T, integers *[ColumnCells]int32, fallback T,
) (isDone bool) {
	switch {
	case v == portable:
		return false
	case unsafe.Sizeof(fallback) == 4:
		columnToFloat32AVX2(unsafe.Pointer(out), integers, float32(fallback))
	default:
		columnToFloat64AVX2(unsafe.Pointer(out), integers, float64(fallback))
	}
	return true
}

// A stringShape turns the 32 bytes from just before a cell into a short string.
type stringShape struct{ and, or [32]byte }

// integerConstants are vectors for the assembly. With eights, two numbers of four digits become one.
type integerConstants struct {
	firstByte, minus, eight, nine, nines [4]uint64
	eights, beforeOneByte, declined      [8]uint32
	// least is the least number of each length that has no leading zero.
	least [8]uint32
}

// Tables for the assembly.
var (
	// stringShapes is indexed by the string's size.
	stringShapes [MaxShortString + 1]stringShape
	integerLanes = integerConstants{
		firstByte: everyWord(0xff), minus: everyWord('-' ^ '0'), eight: everyWord(8), nine: everyWord(9),
		nines:  everyWord(9 * everyByte),
		eights: everyLane(1<<16 | 10000), beforeOneByte: everyLane(56), declined: everyLane(1 << 31),
		least: [8]uint32{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7},
	}
)

func init() {
	for size := range stringShapes {
		stringShapes[size].or[0] = byte(size << 2)
		for i := range size {
			stringShapes[size].and[1+i] = 0xff
		}
	}
}

//go:noescape
func integerColumnAVX2(text *byte, places *uint32, stride int, gap int32, out *[ColumnCells]int32) (declined, odd bool)

//go:noescape
func stringColumnAVX2(text *byte, places *uint32, stride int, least uint32, out *[24*ColumnCells + 8]byte) uint32

//go:noescape
func columnToFloat32AVX2(out unsafe.Pointer, integers *[ColumnCells]int32, fallback float32)

//go:noescape
func columnToFloat64AVX2(out unsafe.Pointer, integers *[ColumnCells]int32, fallback float64)

//go:noescape
func tinyStringColumnsAVX2(text *byte, places *uint32, stride int, routes []Route, row int) int
