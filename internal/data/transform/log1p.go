package transform

import (
	"math"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

const tabledCounts = 1 << 12

// Most of what goes into a logarithm is counts, so those of the first are worked out only once.
var logsOfCounts = sync.OnceValue(func() *[tabledCounts]float32 {
	var logs [tabledCounts]float32
	for count := range logs {
		logs[count] = log1p(float32(count))
	}
	return &logs
})

func newLog1p() step {
	logs := logsOfCounts()
	return step{to: batch.Float32, apply: func(out []byte, in batch.Input) error {
		values := batch.View[float32](in.Data)
		results := batch.View[float32](out)[:len(values)]
		for i, value := range values {
			count := int32(value) & int32(len(logs)-1)
			if math.Float32bits(float32(count)) == math.Float32bits(value) {
				results[i] = logs[count]
			} else {
				results[i] = log1p(value)
			}
		}
		return nil
	}}
}

// newLog1pOfIntegers saves the cast to float32 and back.
func newLog1pOfIntegers[T int32 | int64]() step {
	logs := logsOfCounts()
	return step{to: batch.Float32, apply: func(out []byte, in batch.Input) error {
		values := batch.View[T](in.Data)
		results := batch.View[float32](out)[:len(values)]
		for ; len(values) >= 8; values, results = values[8:], results[8:] {
			in, to := (*[8]T)(values), (*[8]float32)(results)
			const last = tabledCounts - 1
			to[0], to[1], to[2], to[3] = logs[in[0]&last], logs[in[1]&last], logs[in[2]&last], logs[in[3]&last]
			to[4], to[5], to[6], to[7] = logs[in[4]&last], logs[in[5]&last], logs[in[6]&last], logs[in[7]&last]
			if (in[0]|in[1]|in[2]|in[3]|in[4]|in[5]|in[6]|in[7])&^last != 0 {
				logsOfIntegers(to[:], in[:], logs)
			}
		}
		logsOfIntegers(results, values, logs)
		return nil
	}}
}

func logsOfIntegers[T int32 | int64](results []float32, values []T, logs *[tabledCounts]float32) {
	for i, value := range values {
		if uint64(value) < tabledCounts {
			results[i] = logs[value]
		} else {
			results[i] = log1p(float32(value))
		}
	}
}

// log1p gives the float32 nearest to log(1+x), of those within one unit in the last place of TensorFlow's estimate.
//
// TensorFlow has two answers. Its vectors give an estimate that is up to four units off, and a tensor's last few
// elements get the true value. Only a result between the two can be close to whichever a server computes.
func log1p(x float32) float32 {
	sum := 1 + x
	if sum == 1 || !(sum > 0) || sum > math.MaxFloat32 {
		return float32(math.Log1p(float64(flush32(x))))
	}
	// The sum is 2^exponent × (1+fraction), with the second factor between √½ and √2.
	const rootOfHalf, mantissaBits = 0x3f3504f3, 23
	shift := int32(math.Float32bits(sum)-rootOfHalf) >> mantissaBits
	exponent, fraction := float32(shift), math.Float32frombits(math.Float32bits(sum)-uint32(shift)<<mantissaBits)-1

	estimate := math.Float32bits(x * (estimateLog(exponent, fraction) / (sum - 1)))
	scale := math.Float64frombits(uint64(1023-shift) << 52)
	exact := math.Float32bits(float32(preciseLog(float64(exponent), float64((1+float64(x))*scale)-1)))
	return math.Float32frombits(min(max(exact, estimate-1), estimate+1))
}

// estimateLog has the rational function that TensorFlow has from Eigen. The conversions forbid fused operations, which
// TensorFlow's builds for x86 do not use.
func estimateLog(exponent, f float32) float32 {
	above := f * (float32((float32(0.18256296349849254*f)+1)*f) + 1)
	below := float32((float32((float32(0.049616247954120038*f)+0.59923249590823520)*f)+1.5)*f) + 1
	return float32(exponent*math.Ln2) + above/below
}

// preciseLog sums the series of 2·atanh(f/(2+f)), to a few thousandths of a float32's last place.
func preciseLog(exponent, f float64) float64 {
	s := f / (2 + f)
	square, series := s*s, 2.0/11
	series = float64(series*square) + 2.0/9
	series = float64(series*square) + 2.0/7
	series = float64(series*square) + 2.0/5
	series = float64(series*square) + 2.0/3
	series = float64(series*square) + 2
	return float64(exponent*math.Ln2) + float64(series*s)
}
