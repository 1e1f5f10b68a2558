package kernel

import (
	"math"
	"math/rand/v2"
	"testing"

	library "github.com/dgryski/go-farm"
)

// columnsOf returns a text whose rows have cells of some sizes, and one more.
func columnsOf(random *rand.Rand, columns int, size func() int) ([]byte, Column) {
	text := append(make([]byte, 0, 1<<15), "0000000,"...)
	cells := Column{Places: []uint32{Lead - 1}, Stride: columns + 1}
	for range ColumnCells * cells.Stride {
		for range size() + 1 {
			text = append(text, byte(random.Uint32()))
		}
		cells.Places = append(cells.Places, uint32(len(text)-1))
	}
	return text, cells
}

func checkFingerprints(t *testing.T, text []byte, cells Column, sums Sums, declined []uint32) {
	for at, sum := range sums.Values {
		row, column := at/sums.Stride, at%sums.Stride
		if column >= len(declined) {
			if sum != 0 {
				t.Fatal("a sum was written between two rows")
			}
			continue
		}
		start, end := cells.Beside(column).Cell(row)
		want, isTaken := library.Fingerprint64(text[start:end]), 8 <= end-start && end-start <= 16
		if start == end {
			want, isTaken = sums.OfEmpty, true
		}
		if isTaken != (declined[column]>>row&1 == 0) || isTaken && uint64(sum) != want&sums.Kept {
			t.Fatalf("%q in row %d gave %x, and %032b were declined", text[start:end], row, sum, declined[column])
		}
	}
}

func TestTheFingerprintsOfColumnsAreRightOrDeclined(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	size := func() int { return []int{0, 8 + random.IntN(9), random.IntN(70)}[random.IntN(3)] }
	for range 500 {
		columns := 1 + random.IntN(3)
		text, cells := columnsOf(random, columns, size)
		sums := Sums{Stride: columns + random.IntN(2), Kept: math.MaxUint64 >> random.IntN(64), OfEmpty: random.Uint64()}
		for _, placed := range atEdges(string(text), "7") {
			for v := range best + 1 {
				sums.Values = roomFor[int64]((ColumnCells-1)*sums.Stride+columns, 0)
				clear(sums.Values)
				declined := make([]uint32, columns)
				v.fingerprintColumns(placed, cells, sums, declined)
				checkFingerprints(t, text, cells, sums, declined)
			}
		}
	}
}

func TestOnlyCellsOfOtherSizesAreDeclined(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for count := range FingerprintCells + 1 {
		cells, want := make([]byte, 24*count), uint64(0)
		for i := range cells {
			cells[i] = byte(random.Uint32())
		}
		for i := range count {
			size := random.IntN(MaxShortString + 1)
			cells[24*i] = byte(size << 2)
			if size > 0 && size < 8 || size > 16 {
				want |= 1 << i
			}
		}
		if declined := Fingerprints(make([]int64, count), cells, 24, 1); declined != want {
			t.Fatalf("of %d cells, %b were declined, not %b", count, declined, want)
		}
	}
}
