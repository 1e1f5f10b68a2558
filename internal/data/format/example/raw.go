package example

import (
	"errors"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

var errNotRaw = errors.New(`format="tfrecord-raw" gives one string for each record; ` +
	`leave features out, or give {"record": treadle.Feature("string")} and any keys of its key=value folders`)

// A rawDecoder has the index of the payload's feature, or -1 if all features are partitions.
type rawDecoder struct{ payload int }

// NewRawDecoder returns a decoder of whole TFRecords that puts each payload in the only feature
// that is not a partition.
func NewRawDecoder(features []batch.Feature) (batch.Decoder, error) {
	if len(features) == 0 {
		return nil, errNotRaw
	}
	decoder := rawDecoder{payload: -1}
	for i, feature := range features {
		isOwn := func(column batch.Source) bool { return !column.IsPartition }
		if len(feature.Columns) > 0 && !slices.ContainsFunc(feature.Columns, isOwn) {
			continue
		}
		if decoder.payload >= 0 || feature.DType != batch.String || feature.Ragged ||
			len(feature.Shape)+len(feature.Columns) > 0 {
			return nil, errNotRaw
		}
		decoder.payload = i
	}
	return decoder, nil
}

func (d rawDecoder) Decode(record []byte, into *batch.Builder, row int) error {
	payload, err := tfrecord.Payload(record)
	if err == nil && d.payload >= 0 {
		into.SetString(&into.Columns[d.payload], row, payload)
	}
	return err
}
