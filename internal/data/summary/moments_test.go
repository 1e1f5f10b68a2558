package summary

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func naiveMeanAndVariance(values []*big.Rat) (mean, variance float64) {
	count, sum, squares := big.NewRat(int64(len(values)), 1), new(big.Rat), new(big.Rat)
	for _, value := range values {
		sum.Add(sum, value)
	}
	sum.Quo(sum, count)
	for _, value := range values {
		distance := new(big.Rat).Sub(value, sum)
		squares.Add(squares, distance.Mul(distance, distance))
	}
	mean, _ = sum.Float64()
	variance, _ = squares.Quo(squares, count).Float64()
	return mean, variance
}

func checkMoments[T any](t *rapid.T, values []T, of func([]T) *moments, exactly func(T) *big.Rat) *moments {
	var total moments
	for some := range slices.Chunk(values, rapid.IntRange(1, maxAdded).Draw(t, "at a time")) {
		total.add(of(some))
	}
	var fractions []*big.Rat
	for _, value := range values {
		fractions = append(fractions, exactly(value))
	}
	wantMean, wantVariance := naiveMeanAndVariance(fractions)
	if mean, variance := total.meanAndVariance(); mean != wantMean || variance != wantVariance {
		t.Fatalf("got %v and %v, want %v and %v", mean, variance, wantMean, wantVariance)
	}
	return &total
}

// repeated sometimes fills the adder with one value, which is the worst case for its words.
func repeated[T any](t *rapid.T, value *rapid.Generator[T]) []T {
	times := rapid.SampledFrom([]int{1, 1, 1, maxAdded}).Draw(t, "times")
	return slices.Concat(slices.Repeat([]T{value.Draw(t, "first")}, times), rapid.SliceOf(value).Draw(t, "rest"))
}

func TestFloatsAreSummedExactly(t *testing.T) {
	var shared adder
	edges := []float64{math.MaxFloat64, -math.MaxFloat64, 5e-324, -1e-310, math.Nextafter(2, 0), 1e9 + 1e-7, 1e9}
	rapid.Check(t, func(t *rapid.T) {
		values := repeated(t, rapid.OneOf(rapid.Float64(), rapid.Float64Range(-9, 9), rapid.SampledFrom(edges)))
		exactly := func(value float64) *big.Rat { return new(big.Rat).SetFloat64(value) }
		total := checkMoments(t, values, shared.ofFloats, exactly)
		if least, greatest := total.floatExtremes(); least != slices.Min(values) || greatest != slices.Max(values) {
			t.Fatalf("the extremes are %v and %v", least, greatest)
		}
	})
}

func TestIntegersAreSummedExactly(t *testing.T) {
	var shared adder
	rapid.Check(t, func(t *rapid.T) {
		values := repeated(t, rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64})))
		total := checkMoments(t, values, shared.ofIntegers, func(v int64) *big.Rat { return big.NewRat(v, 1) })
		if total.MinInt != slices.Min(values) || total.MaxInt != slices.Max(values) {
			t.Fatalf("the extremes are %v and %v", total.MinInt, total.MaxInt)
		}
	})
}
