package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func checkSpread[T uint32 | uint64](t *testing.T, random *rand.Rand) {
	t.Helper()
	const full, fill = 2, 7
	levels, share := make([]uint8, random.IntN(100)), random.Float64()
	values, want := make([]T, 0, len(levels)+Padding), []T{}
	for i := range levels {
		levels[i] = uint8(random.IntN(full))
		want = append(want, fill)
		if random.Float64() < share {
			levels[i], want[i] = full, T(random.Uint64())
			values = append(values, want[i])
		}
	}
	out := make([]T, len(levels)+1)
	Spread(out, values, levels, full, fill)
	if !slices.Equal(out, append(want, 0)) {
		t.Fatalf("%v at the levels %v gave %v", values, levels, out)
	}
}

func TestSpreadPutsTheFillInPlaceOfNulls(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		checkSpread[uint32](t, random)
		checkSpread[uint64](t, random)
	}
}

func TestWidenKeepsSigns(t *testing.T) {
	var values []int32
	var want []int64
	for range 40 {
		out := make([]int64, len(values)+1)
		Widen(out, values)
		if !slices.Equal(out, append(slices.Clip(want), 0)) {
			t.Fatalf("%v gave %v", values, out)
		}
		next := int32(rand.Uint32())
		values, want = append(values, next), append(want, int64(next))
	}
}
