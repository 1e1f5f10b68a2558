package parquet

import (
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

// A number is what a column's values are once they have been decoded. Only bools are uint8.
type number interface {
	uint8 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// castFrom returns nil if numbers of this type are the dtype's elements already.
func castFrom[From number](to batch.DType) func(c *converter, out, numbers []byte) {
	switch to {
	case batch.Float32:
		return unlessSame[From, float32](castToFloats[From, float32])
	case batch.Float64:
		return unlessSame[From, float64](castToFloats[From, float64])
	case batch.Int64:
		return unlessSame[From, int64](castToIntegers[From, int64])
	case batch.Int32:
		return unlessSame[From, int32](castToIntegers[From, int32])
	default:
		return unlessSame[From, uint8](castToIntegers[From, uint8])
	}
}

func unlessSame[From, To number](cast func(*converter, []byte, []byte)) func(*converter, []byte, []byte) {
	if _, isSame := any(From(0)).(To); isSame {
		return nil
	}
	return cast
}

func isFloat[T number]() bool { return T(1)/2 != 0 }

// castToFloats rounds, but lets no finite number become infinite.
func castToFloats[From number, To float32 | float64](c *converter, out, numbers []byte) {
	from := pool.As[From](numbers)
	to := pool.As[To](out)[:len(from)]
	for i, value := range from {
		to[i] = To(value)
	}
	if !c.mustBeExact && !isFloat[From]() {
		return
	}
	for i, value := range from {
		rounded := float64(to[i])
		isExact := From(to[i]) == value && (isFloat[From]() || math.Abs(rounded) < 1<<63) || math.IsNaN(rounded)
		if !isExact && (c.mustBeExact || math.IsInf(rounded, 0)) {
			c.misfit(i, value)
		}
	}
}

// castToIntegers takes a float only if it is whole, as in a column of integers that pandas has found gaps in.
func castToIntegers[From number, To uint8 | int32 | int64](c *converter, out, numbers []byte) {
	from := pool.As[From](numbers)
	to := pool.As[To](out)[:len(from)]
	least, greatest := c.to.Range()
	for i, value := range from {
		whole := int64(value)
		to[i] = To(whole)
		if From(whole) != value || (whole < 0) != (value < 0) || whole < least || whole > greatest ||
			isFloat[From]() && float64(value) >= 1<<63 {
			c.misfit(i, value)
		}
	}
}
