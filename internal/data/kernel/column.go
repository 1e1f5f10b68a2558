package kernel

import (
	"encoding/binary"
	"math"
)

// ColumnCells is the number of cells in a Column, and Lead the least index at which one may start.
const (
	ColumnCells = 32
	Lead        = 8
)

// A Column locates cells in a text: cell i lies after Places[i×Stride], and before the next place.
type Column struct {
	Places []uint32
	Stride int
}

// Cell gives the bounds of a cell.
func (c Column) Cell(i int) (start, end uint32) {
	return c.Places[i*c.Stride] + 1, c.Places[i*c.Stride+1]
}

// Beside gives the column that is so many further right.
func (c Column) Beside(columns int) Column { return Column{c.Places[columns:], c.Stride} }

func (c Column) require(text []byte) {
	RequirePadding(text)
	_, end := c.Cell(ColumnCells - 1)
	_ = text[c.Places[0]+1-Lead : end]
}

const (
	// Declined stands for an integer that IntegerColumn has not read.
	Declined = math.MinInt32
	// Gap is another value that no cell of eight bytes has.
	Gap = math.MaxInt32
)

// IntegerColumn reads cells of up to eight bytes, with any minus sign. An empty one gives gap. Unless it has declined
// one, it also says whether any is like 007 or -0, which say more than their value.
func IntegerColumn(text []byte, cells Column, gap int32, out *[ColumnCells]int32) (hasDeclined, hasOddZero bool) {
	cells.require(text)
	return best.integerColumn(text, cells, gap, out)
}

// ColumnToFloats converts integers, and gives fallback for [Gap].
func ColumnToFloats[T float32 | float64](out *[ColumnCells]T, integers *[ColumnCells]int32, fallback T) {
	if convertColumn(best, out, integers, fallback) {
		return
	}
	for i, value := range integers {
		out[i] = T(value)
		if value == Gap {
			out[i] = fallback
		}
	}
}

// StringColumn stores short strings as Strings does, side by side, and may overwrite the 8 bytes after them. It sets a
// bit for each cell that it declines: one that is too long, or shorter than least. Such a cell's place in out is
// undefined.
func StringColumn(text []byte, cells Column, least uint32, out *[24*ColumnCells + 8]byte) (declined uint32) {
	cells.require(text)
	return best.stringColumn(text, cells, least, out)
}

// MaxTinyString is the longest string that TinyStringColumns takes, which one store of 16 bytes holds.
const MaxTinyString = 14

// TinyStringColumns stores the cells of several columns, from a row on. A route's Column counts from that of cells, and
// its stride must be that of single strings. It returns how many routes it has served before the first with a cell that
// is too long, or shorter than the route's Size. The caller must have checked the columns and the rows.
func TinyStringColumns(text []byte, cells Column, routes []Route, row int) int {
	cells.require(text)
	return best.tinyStringColumns(text, cells, routes, row)
}

// ColumnMayHoldCode is like MayHoldCode for a column of numbers. It also says yes to other letters, and
// to a cell that starts with eight digits and goes on.
func ColumnMayHoldCode(text []byte, cells Column) bool {
	cells.require(text)
	const letterBits = 0x40 * everyByte
	var letters uint64
	for at, end := 0, ColumnCells*cells.Stride; at < end; at += cells.Stride {
		start := cells.Places[at] + 1
		word, size := Word(text, int(start)), cells.Places[at+1]-start
		letters |= word & firstBytes(int(size))
		if word&0xf0ff == 0x3030 || word&0xf0ffff == 0x303000|'-' || size > 8 && nonDigits(word) == 0 {
			return true
		}
	}
	return letters&letterBits != 0
}

func integerColumnPortable(
	text []byte, cells Column, gap int32, out *[ColumnCells]int32,
) (hasDeclined, hasOddZero bool) {
	for i := range out {
		start, end := cells.Cell(i)
		switch value, ok := Integer(text[start:end]); {
		case start == end:
			out[i] = gap
		case ok && end-start <= 8:
			out[i] = int32(value)
			word := Word(text, int(start))
			hasOddZero = hasOddZero || end-start > 1 && (byte(word) == '0' || uint16(word) == '-'|'0'<<8)
		default:
			out[i] = Declined
		}
		hasDeclined = hasDeclined || out[i] == Declined
	}
	return hasDeclined, hasOddZero
}

func stringColumnPortable(text []byte, cells Column, least uint32, out *[24*ColumnCells + 8]byte) (declined uint32) {
	for i := range ColumnCells {
		if start, end := cells.Cell(i); least <= end-start && end-start <= MaxShortString {
			storeShortString((*[24]byte)(out[24*i:]), text, start, end-start)
		} else {
			declined |= 1 << i
		}
	}
	return declined
}

func tinyStringColumnsPortable(text []byte, cells Column, routes []Route, row int) int {
	for i := range routes {
		route := &routes[i]
		column := cells.Beside(int(route.Column))
		for cell := range ColumnCells {
			start, end := column.Cell(cell)
			if end-start < route.Size || end-start > MaxTinyString {
				return i
			}
			storeShortString((*[24]byte)(route.place(row+cell)), text, start, end-start)
		}
	}
	return len(routes)
}

func storeShortString(cell *[24]byte, text []byte, start, size uint32) {
	binary.LittleEndian.PutUint64(cell[1:], Word(text, int(start)))
	binary.LittleEndian.PutUint64(cell[9:], Word(text, int(start)+8))
	binary.LittleEndian.PutUint64(cell[16:], Word(text, int(start)+15))
	cell[0], cell[1+size] = byte(size<<2), 0
}
