//go:build !amd64

package kernel

import "unsafe"

func detect() variant { return portable }

// Prefetch starts to bring text into the cache, where the CPU can be asked to.
func Prefetch([]byte) {}

// PrefetchLines does nothing either.
func PrefetchLines(unsafe.Pointer, []uint32) {}

// Fence has no stores to order.
func Fence() {}

func (variant) firstMark(text []byte, marks Marks) int { return firstMarkPortable(text, marks) }

func (variant) quotedLineEnd(text []byte, delimiter, quote byte) int {
	return quotedLineEndPortable(text, delimiter, quote)
}

func (variant) delimiters(text []byte, marks Marks, places []uint32) (int, Findings) {
	return delimitersPortable(text, marks, places)
}

func (variant) quotedDelimiters(text []byte, marks Marks, places []uint32) (int, Findings) {
	return quotedDelimitersPortable(text, marks, places)
}

func (variant) dropQuotes(text []byte, quote byte) int { return dropQuotesPortable(text, quote) }

func (variant) smallIntegers(text []byte, marks Marks, out []uint16) int {
	return smallIntegersPortable(text, marks, out)
}

func (variant) codeAfter(text []byte) int { return codeAfterPortable(text) }

func (variant) smallVarints(packed []byte, out []uint16) int {
	return smallVarintsPortable(packed, out)
}

func (variant) floats(text []byte, before, ends []uint32, point byte, out []float32) bool {
	return floatsPortable(text, before, ends, point, out)
}

func (variant) doubles(text []byte, before, ends []uint32, point byte, out []float64) bool {
	return doublesPortable(text, before, ends, point, out)
}

func (variant) integers(text []byte, cells *Cells, routes []Route, row int) int {
	return integersPortable(text, cells, routes, row)
}

func (variant) strings(text []byte, cells *Cells, routes []Route, row int) int {
	return stringsPortable(text, cells, routes, row)
}

func (variant) integerColumn(text []byte, cells Column, gap int32, out *[ColumnCells]int32) (declined, odd bool) {
	return integerColumnPortable(text, cells, gap, out)
}

func (variant) stringColumn(text []byte, cells Column, least uint32, out *[24*ColumnCells + 8]byte) uint32 {
	return stringColumnPortable(text, cells, least, out)
}

func (variant) scalars(entries []byte, keys *KeyTable, row int, stamp uint64) int {
	return scalarsPortable(entries, keys, row, stamp)
}

func convertMost[T any](variant, []T, []uint16, bool) (done int, bits uint16) { return 0, 0 }

func (variant) interleaveMost([]byte, int, [][]byte, int) (rows int) { return 0 }

func (variant) concatenate(out []byte, pieces [][]byte) { concatenatePortable(out, pieces) }

func (variant) copyMostUncached(_, _ []byte) (done int) { return 0 }

func (variant) lookUpMost(_, _ []uint32, _ []int32) (done int) { return 0 }

func (variant) spreadMost(_, _ unsafe.Pointer, _ int, _ []uint8, _ uint8, _ uint32) (done, used int) {
	return 0, 0
}

func (variant) widenMost([]int64, []int32) (done int) { return 0 }

func (variant) fingerprintMost([]int64, []byte, int, uint64) (done int, declined uint64) { return 0, 0 }

func (variant) fingerprintColumns(text []byte, cells Column, sums Sums, declined []uint32) {
	fingerprintColumnsPortable(text, cells, sums, declined)
}

func (variant) gatherFields(records []unsafe.Pointer, fields []Field) {
	gatherFieldsPortable(records, fields)
}

func convertColumn[T any](variant, *[ColumnCells]T, *[ColumnCells]int32, T) (isDone bool) {
	return false
}

func (variant) accepts(*Grammar, []byte, Marks) (isAccepted, isASCII bool) { return false, false }

func (variant) tinyStringColumns(text []byte, cells Column, routes []Route, row int) int {
	return tinyStringColumnsPortable(text, cells, routes, row)
}

// RowPattern has no use without vector instructions.
type RowPattern struct{}

// Learn declines every row.
func (*RowPattern) Learn([]byte, Cells, byte) bool { return false }

// Read does so too.
func (*RowPattern) Read([]byte, []uint32, []float32) (hasDeclined, isTaken bool) { return false, false }
