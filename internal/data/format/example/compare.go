package example

import (
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/tfrecord"
)

// Keys returns the keys of the first Examples. It returns none for records that are not Examples.
func (layout) Keys(of *format.Start) (keys []string) {
	var seen Inference
	for _, record := range of.Rows() {
		_ = seen.Add(record) // one that is refused has no keys
	}
	features, _ := seen.Features() // so has an inference that fails
	for _, feature := range features {
		keys = append(keys, feature.ExampleKey())
	}
	return keys
}

// IsOtherData spots a first record that parses as an Example only by chance.
func (l layout) IsOtherData(head []byte) bool {
	size, err := tfrecord.RecordSize(head)
	return !l.isRaw && err == nil && size <= len(head) && IsOtherMessage(head[:size])
}

func (l layout) Difference(own, typical *format.Start, features []batch.Feature) string {
	isMixed := own.Format != typical.Format
	keys, typicalNames := own.Keys(), typical.Names()
	isWanted := slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return slices.Contains(keys, feature.ExampleKey())
	})
	hasOtherMessages := slices.ContainsFunc(own.Rows(), IsOtherMessage) ||
		own.Kind != typical.Kind && slices.ContainsFunc(own.Rows(), IsMalformed)
	switch {
	case isMixed && len(features) == 0:
		return format.Mixed(own.Format, typical.Format)
	case own.Kind != typical.Kind && !startsWithRecord(own):
		return "it holds no TFRecords"
	case len(keys) == 0 && hasOtherMessages && (isMixed || len(typicalNames) > 0):
		return "its records are not tf.train.Examples"
	case len(keys) == 0 || len(typicalNames) == 0 || own.Kind == typical.Kind:
		return ""
	case own.Kind.IsDoubtful && own.Kind.Role != "" && !typical.Kind.IsDoubtful:
		return "by its name it is " + own.Kind.Role
	case own.Kind.IsDoubtful && !slices.Equal(keys, typicalNames),
		!l.isRaw && !isWanted && format.CountCommon(keys, typicalNames) == 0:
		return fmt.Sprintf("its keys are %.40q, and not %.40q", format.FirstFew(keys), format.FirstFew(typicalNames))
	default:
		return ""
	}
}

// startsWithRecord accepts even a record that is cut short, or whose length alone is damaged.
func startsWithRecord(file *format.Start) bool {
	_, err := tfrecord.RecordSize(file.Head)
	return err == nil || startsWithPayload(file.Head, file.IsWhole)
}
