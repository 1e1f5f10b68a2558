package transform

import (
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/dchest/siphash"
	"github.com/dgryski/go-farm"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A hash is Keras's Hashing.
type hash struct {
	// bins leaves out the mask's.
	bins uint64
	// inverse is 2^64-1 over bins, since multiplying is several times faster than dividing.
	inverse uint64
	salt    []int64
	// mask is nil if there is none.
	mask    *[]byte
	maskSum int64
}

func newHash(described batch.Transform, from batch.DType) (step, error) {
	h := &hash{bins: uint64(described.Bins), salt: described.Salt}
	switch mask := described.Mask; {
	case described.Bins < 1 || len(h.salt) != 0 && len(h.salt) != 2:
		return step{}, errors.New("it needs a bin, and a salt has two numbers")
	case mask != nil && from != batch.String && len(*mask) != from.Size():
		return step{}, errors.New("its mask is of another dtype")
	case mask != nil && h.bins > 1:
		h.bins, h.mask, h.maskSum = h.bins-1, mask, h.sumOf(*mask)
	}
	h.inverse = math.MaxUint64 / h.bins
	made := step{to: batch.Int64, indices: described.Bins}
	switch from {
	case batch.String:
		made.apply = h.ofStrings
		if len(h.salt) == 0 {
			made.inText = h.inText
		}
	case batch.Float32:
		made.apply = hashNumbers(h, appendTruncated[float32], flush32)
	case batch.Float64:
		made.apply = hashNumbers(h, appendTruncated[float64], flush64)
	case batch.Int64:
		made.apply = hashNumbers(h, appendInteger[int64], nil)
	case batch.Int32:
		made.apply = hashNumbers(h, appendInteger[int32], nil)
	case batch.Uint8:
		made.apply = hashNumbers(h, appendInteger[uint8], nil)
	case batch.Bool:
		made.apply = hashNumbers(h, appendBool, nil)
	}
	return made, nil
}

func (h *hash) sumOf(text []byte) int64 {
	if len(h.salt) == 0 {
		return int64(farm.Fingerprint64(text))
	}
	return int64(siphash.Hash(uint64(h.salt[0]), uint64(h.salt[1]), text))
}

// binOf takes the sum of a value that is not the mask.
func (h *hash) binOf(sum int64) int64 {
	// The quotient is right, or too small by one.
	quotient, _ := bits.Mul64(uint64(sum), h.inverse)
	bin := uint64(sum) - quotient*h.bins
	bin = min(bin, bin-h.bins)
	if h.mask != nil {
		bin++
	}
	return int64(bin)
}

// keptBits says which bits of a fingerprint are needed, and whether those are its bin already.
func (h *hash) keptBits() (kept uint64, areBins bool) {
	if len(h.salt) == 0 && h.mask == nil && bits.OnesCount64(h.bins) == 1 {
		return h.bins - 1, true
	}
	return math.MaxUint64, false
}

func (h *hash) inText(results []int64, stride int, in *batch.TextInput) {
	kept, areBins := h.keptBits()
	var room [batch.MaxTextColumns]uint32
	declined := room[:in.Columns]
	sums := kernel.Sums{Values: results, Stride: stride, Kept: kept, OfEmpty: farm.Fingerprint64(in.Empty)}
	kernel.FingerprintColumns(in.Text, in.Cells, sums, declined)
	for column, rows := range declined {
		for ; rows != 0; rows &= rows - 1 {
			row := bits.TrailingZeros32(rows)
			results[row*stride+column] = int64(farm.Fingerprint64(in.String(row, column)) & kept)
		}
	}
	if areBins {
		return
	}
	for row := range batch.RunRows {
		ofRow := results[row*stride:][:in.Columns]
		for column, sum := range ofRow {
			ofRow[column] = h.binOf(sum)
			if h.mask != nil && sum == h.maskSum && string(in.String(row, column)) == string(*h.mask) {
				ofRow[column] = 0
			}
		}
	}
}

func (h *hash) ofStrings(out []byte, in batch.Input) error {
	results := batch.View[int64](out)[:in.Len()]
	kept, areBins := h.keptBits()
	if len(h.salt) == 0 {
		fingerprints(results, &in, kept)
	} else {
		for i := range results {
			results[i] = h.sumOf(in.String(i))
		}
	}
	if areBins {
		return nil
	}
	for i, sum := range results {
		results[i] = h.binOf(sum)
		if h.mask != nil && sum == h.maskSum && string(in.String(i)) == string(*h.mask) {
			results[i] = 0
		}
	}
	return nil
}

// fingerprints writes the kept bits of FarmHash's Fingerprint64 for each string.
func fingerprints(sums []int64, in *batch.Input, kept uint64) {
	for first := 0; first < len(sums); first += kernel.FingerprintCells {
		some := sums[first:min(first+kernel.FingerprintCells, len(sums))]
		for left := kernel.Fingerprints(some, in.Data[first*in.Size:], in.Size, kept); left != 0; left &= left - 1 {
			i := bits.TrailingZeros64(left)
			some[i] = int64(farm.Fingerprint64(in.String(first+i)) & kept)
		}
	}
}

// hashNumbers hashes the numbers' text. Floats are flushed before they are compared with the mask.
func hashNumbers[T batch.Number](
	h *hash, spell func([]byte, T) []byte, flush func(T) T,
) func([]byte, batch.Input) error {
	if flush == nil {
		flush = func(value T) T { return value }
	}
	var mask T
	if h.mask != nil {
		mask = flush(unpack[T](*h.mask)[0])
	}
	return func(out []byte, in batch.Input) error {
		results, text := batch.View[int64](out), make([]byte, 0, len("-9223372036854775808"))
		for i, value := range batch.View[T](in.Data) {
			if h.mask != nil && flush(value) == mask {
				results[i] = 0
			} else {
				results[i] = h.binOf(h.sumOf(spell(text, value)))
			}
		}
		return nil
	}
}

func appendInteger[T uint8 | int32 | int64](text []byte, value T) []byte {
	return strconv.AppendInt(text, int64(value), 10)
}

func appendBool(text []byte, value uint8) []byte { return strconv.AppendBool(text, value != 0) }

// appendTruncated takes a float that no int64 holds for the least one, as TensorFlow does on x86.
func appendTruncated[T float32 | float64](text []byte, value T) []byte {
	if math.Abs(float64(value)) < 1<<63 {
		return strconv.AppendInt(text, int64(value), 10)
	}
	return strconv.AppendInt(text, math.MinInt64, 10)
}
