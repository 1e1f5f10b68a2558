package transform

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// newNumeric returns a step that takes float32s, of a feature with so many elements in a row or an item.
func newNumeric(described batch.Transform, width int) (step, error) {
	switch described.Kind {
	case "bucketize":
		return newBucketize(unpack[float32](described.Boundaries))
	case "normalize":
		return newNormalize(unpack[float32](described.Mean), unpack[float32](described.Variance), width)
	case "log1p":
		return newLog1p(), nil
	default:
		return step{}, errors.New("it is unknown")
	}
}

func unpack[T batch.Number](packed []byte) []T {
	numbers := make([]T, len(packed)/int(unsafe.Sizeof(T(0))))
	_, _ = binary.Decode(packed, binary.LittleEndian, numbers) // there are bytes enough
	return numbers
}

// flush32 and flush64 give zero, with its sign, for a subnormal number.
func flush32(value float32) float32 {
	const exponent, sign = 0xff << 23, 1 << 31
	bits := math.Float32bits(value)
	if bits&exponent == 0 {
		bits &= sign
	}
	return math.Float32frombits(bits)
}

func flush64(value float64) float64 {
	if math.Abs(value) < 0x1p-1022 {
		return math.Copysign(0, value)
	}
	return value
}

// newBucketize is Keras's Discretization, which counts the boundaries that are not above a value. NaN gets them all.
func newBucketize(boundaries []float32) (step, error) {
	if !slices.IsSorted(boundaries) || len(boundaries) > 0 && math.IsNaN(float64(boundaries[0])) {
		return step{}, errors.New("its boundaries must be in ascending order")
	}
	for i := range boundaries {
		boundaries[i] = flush32(boundaries[i])
	}
	return step{to: batch.Int32, apply: func(out []byte, in batch.Input) error {
		results := batch.View[int32](out)
		for i, value := range batch.View[float32](in.Data) {
			results[i] = int32(countUpTo(boundaries, flush32(value)))
		}
		return nil
	}}, nil
}

// countUpTo is a binary search whose branches do not depend on the value, since values come in no order.
func countUpTo(sorted []float32, value float32) (count int) {
	for left := len(sorted); left > 0; left /= 2 {
		half, isAbove := left-left/2, 0
		if value < sorted[count+left/2] {
			isAbove = 1
		}
		count += half & (isAbove - 1)
	}
	return count
}

// newNormalize is Keras's Normalization. Each operation is rounded to float32, and it divides, since multiplying by
// the reciprocal would round differently.
func newNormalize(means, variances []float32, width int) (step, error) {
	const epsilon = 1e-7
	if len(means) == 0 || len(means) != len(variances) || width%len(means) != 0 {
		return step{}, errors.New("its mean and variance do not fit the feature's shape")
	}
	divisors := make([]float32, len(means))
	for i, variance := range variances {
		means[i], divisors[i] = flush32(means[i]), max(float32(math.Sqrt(float64(variance))), epsilon)
	}
	return step{to: batch.Float32, apply: func(out []byte, in batch.Input) error {
		results, place := batch.View[float32](out), in.First%len(means)
		for i, value := range batch.View[float32](in.Data) {
			results[i] = flush32(flush32(flush32(value)-means[place]) / divisors[place])
			place += in.Step
			if place == len(means) {
				place = 0
			}
		}
		return nil
	}}, nil
}
