package kernel

func (v variant) integerColumn(text []byte, cells Column, gap int32, out *[ColumnCells]int32) bool {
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

// A stringShape turns the 32 bytes from just before a cell into a short string.
type stringShape struct{ and, or [32]byte }

// integerConstants are vectors for the assembly. With eights, two numbers of four digits become one.
type integerConstants struct {
	firstByte, minus, eight, nine, nines [4]uint64
	eights, beforeOneByte, declined      [8]uint32
}

// Tables for the assembly.
var (
	// stringShapes is indexed by the string's size.
	stringShapes [MaxShortString + 1]stringShape
	integerLanes = integerConstants{
		firstByte: everyWord(0xff), minus: everyWord('-' ^ '0'), eight: everyWord(8), nine: everyWord(9),
		nines:  everyWord(9 * everyByte),
		eights: everyLane(1<<16 | 10000), beforeOneByte: everyLane(56), declined: everyLane(1 << 31),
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
func integerColumnAVX2(text *byte, places *uint32, stride int, gap int32, out *[ColumnCells]int32) bool

//go:noescape
func stringColumnAVX2(text *byte, places *uint32, stride int, least uint32, out *[24*ColumnCells + 8]byte) uint32
