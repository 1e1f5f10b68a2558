package batch

import (
	"errors"
	"fmt"
)

// A batch describes itself, so that its reader needs no schema. This is wire format; the reader is
// python/native/client.h. All numbers are little-endian.
//
//	header       u64 bytes, u32 rows, u32 filler rows, u64 tensor count
//	each tensor  u32 dtype, u16 rank, u16 has long strings, u64 offset, u64 bytes, i64 dims[8]
//	             (a ragged feature is values and row splits, and a nested one then has step splits;
//	             the weight comes last)
//	fixed part   the tensors whose size follows from the number of rows
//	long strings
//	ragged values and step splits
//
// A string is a 24-byte cell. Up to 22 bytes are inline after one byte of size<<2, which is
// TensorFlow's own layout. A longer one is u64 size<<2|1, u64 offset.
const (
	headerSize     = 24
	descriptorSize = 24 + 8*maxRank
	maxRank        = 8
	stringCellSize = 24
	// TensorFlow silently copies a tensor that is aligned to less.
	alignment = 64

	// MaxBytes limits the size of one batch.
	MaxBytes = 1 << 32
)

// Layout places the fixed part of a batch.
type Layout struct {
	features []Feature
	rows     int
	// offsets has an entry for each feature: of its values or, if it is ragged, its row splits.
	offsets      []int
	weightOffset int // 0 without a weight
	fixedBytes   int
}

// NewLayout plans batches of up to rows rows. A weighted batch has an extra float32 tensor that
// tells real rows from filler.
func NewLayout(features []Feature, rows int, weighted bool) (*Layout, error) {
	if len(features) == 0 {
		return nil, errors.New("a feed needs at least one feature")
	}
	if rows < 1 || rows >= MaxBytes {
		return nil, fmt.Errorf("batch_size must be between 1 and %d, not %d", MaxBytes-1, rows)
	}
	tensors := 1 // the weight
	for i := range features {
		tensors += features[i].tensors()
	}
	layout := &Layout{features: features, rows: rows, fixedBytes: align(headerSize + tensors*descriptorSize)}
	for i := range features {
		feature := &features[i]
		if err := feature.validate(); err != nil {
			return nil, fmt.Errorf("feature %q: %w", feature.Name, err)
		}
		rowBytes, readBytes := feature.Width()*feature.deliveredDType().Size(), feature.Width()*feature.DType.Size()
		if feature.Ragged {
			rowBytes, readBytes = 8, 8
		}
		if max(rowBytes, readBytes) > (MaxBytes-layout.fixedBytes)/rows {
			return nil, ErrTooLarge
		}
		layout.offsets = append(layout.offsets, layout.reserve(rows*rowBytes))
	}
	if weighted {
		layout.weightOffset = layout.reserve(rows * 4)
	}
	return layout, nil
}

// ErrTooLarge is a batch of more than MaxBytes. The row at which that shows is not a bad row.
var ErrTooLarge = fmt.Errorf("a batch would exceed the limit of %d GiB; lower batch_size", MaxBytes>>30)

// reserve places a tensor, with an extra cache line after it. That holds the last row split, and it keeps columns whose
// size is a power of two from all falling into the same cache set.
func (l *Layout) reserve(bytes int) int {
	offset := l.fixedBytes
	l.fixedBytes += align(bytes) + alignment
	return offset
}

// FixedBytes is the size of a batch without its long strings and ragged values.
func (l *Layout) FixedBytes() int { return l.fixedBytes }

// Grows says whether a batch can be larger than FixedBytes.
func (l *Layout) Grows() bool {
	for i := range l.features {
		if l.features[i].Ragged || l.features[i].deliveredDType() == String {
			return true
		}
	}
	return false
}

func align(bytes int) int { return (bytes + alignment - 1) &^ (alignment - 1) }
