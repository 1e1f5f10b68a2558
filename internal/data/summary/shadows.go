package summary

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
)

// A decoder leaves no trace of where it has put a default. So a feature that can take one is decoded a second time, as
// a shadow whose default differs. The values that differ between the two are the missing ones, whatever the data holds.

// withShadows returns a config whose features are followed by their shadows. For each feature, it also returns the
// index of its shadow, or 0.
func withShadows(config scan.Config) (_ scan.Config, shadows []int) {
	features := config.Features
	config.Features, config.Inputs = slices.Clone(features), slices.Clone(config.Inputs)
	config.Joined = slices.Clone(config.Joined)
	shadows = make([]int, len(features))
	for i, shadow := range features {
		if !needsShadow(&shadow, config.Format) {
			continue
		}
		shadow.IsShadow, shadow.Default = true, otherDefault(&shadow)
		shadows[i] = len(config.Features)
		config.Features = append(config.Features, shadow)
		if len(config.Joined) > 0 {
			config.Inputs, config.Joined = append(config.Inputs, config.Inputs[i]), append(config.Joined, shadow.Name)
		}
	}
	return config, shadows
}

func needsShadow(feature *batch.Feature, format string) bool {
	if feature.DType != batch.String {
		return slices.ContainsFunc(feature.Default, func(value []byte) bool { return !isNaN(feature.DType, value) })
	}
	mayBePayload := format == scan.RawTFRecord && len(feature.Columns) == 0 && !feature.Partition
	// Without a default, a missing string in CSV or in a folder's name is empty.
	return !mayBePayload && (len(feature.Default) > 0 || !feature.Ragged)
}

func isNaN(dtype batch.DType, value []byte) bool {
	switch dtype {
	case batch.Float32:
		return math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(value))))
	case batch.Float64:
		return math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(value)))
	default:
		return false
	}
}

func otherDefault(feature *batch.Feature) (other [][]byte) {
	if len(feature.Default) == 0 {
		return [][]byte{{'?'}}
	}
	for _, value := range feature.Default {
		changed := []byte{'?'}
		if len(value) > 0 {
			changed = slices.Clone(value)
			changed[0] ^= 1
		}
		other = append(other, changed)
	}
	return other
}

// countDefaults counts the values that are missing and have been filled in, unless that was with NaN.
func countDefaults(own, shadow *batch.Values) (count int) {
	size := own.Len()
	if own.DType == batch.String {
		for i := range size {
			if string(own.Bytes(i)) != string(shadow.Bytes(i)) {
				count++
			}
		}
		return count
	}
	values, others, step := own.Raw(0, size), shadow.Raw(0, size), own.DType.Size()
	for at := 0; at < len(values); at += step {
		if values[at] != others[at] && !isNaN(own.DType, values[at:]) { // the defaults differ in their first byte
			count++
		}
	}
	return count
}
