package transform

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/dgryski/go-farm"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// cellsOf leaves noise after each string, as decoders may.
func cellsOf(random *rand.Rand, cellSize int, sizes []int) batch.Input {
	in := batch.Input{Data: make([]byte, cellSize*len(sizes)), Size: cellSize}
	for i := range in.Data {
		in.Data[i] = byte(random.Uint32())
	}
	for i, size := range sizes {
		in.Data[i*cellSize] = byte(size << 2)
	}
	return in
}

func TestFingerprintsEqualTheLibrarys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		cellSize := []int{16, 24}[random.IntN(2)]
		sizes := make([]int, random.IntN(150))
		for i := range sizes {
			sizes[i] = []int{0, 8, 8 + random.IntN(cellSize-9), random.IntN(cellSize - 1)}[random.IntN(4)]
		}
		in, sums := cellsOf(random, cellSize, sizes), make([]int64, len(sizes))
		kept := uint64(math.MaxUint64) >> (44 * random.IntN(2))
		fingerprints(sums, &in, kept)
		for i, sum := range sums {
			if want := farm.Fingerprint64(in.String(i)) & kept; uint64(sum) != want {
				t.Fatalf("%q gave %x, not %x", in.String(i), uint64(sum), want)
			}
		}
	}
}

// The ids have eight bytes, and a fifth of them are missing.
func BenchmarkFingerprints(b *testing.B) {
	random, sizes := rand.New(rand.NewPCG(1, 2)), make([]int, 1<<14)
	for i := range sizes {
		sizes[i] = 8 * min(random.IntN(5), 1)
	}
	in, sums := cellsOf(random, 24, sizes), make([]int64, len(sizes))
	b.Run("own", func(b *testing.B) {
		for b.Loop() {
			fingerprints(sums, &in, math.MaxUint64)
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			for i := range sums {
				sums[i] = int64(farm.Fingerprint64(in.String(i)))
			}
		}
	})
}

func TestABinIsTheRemainder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100_000 {
		bins := max(random.Uint64()>>(1+random.IntN(63)), 1)
		h := hash{bins: bins, inverse: math.MaxUint64 / bins}
		multiple := random.Uint64() / bins * bins
		for _, sum := range []uint64{0, math.MaxUint64, multiple, multiple - 1, random.Uint64()} {
			if got := h.binOf(int64(sum)); uint64(got) != sum%bins {
				t.Fatalf("%d in %d bins gave %d", sum, bins, got)
			}
		}
	}
}
