package example

import (
	"errors"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

type rawDecoder struct{}

// NewRawDecoder returns a decoder of whole TFRecords that puts each payload in the only feature.
func NewRawDecoder(features []batch.Feature) (batch.Decoder, error) {
	if len(features) != 1 || features[0].DType != batch.String || features[0].Ragged || len(features[0].Shape)+len(features[0].Columns) > 0 {
		return nil, errors.New(`format="tfrecord-raw" gives one string for each record; leave features out, or give {"record": treadle.Feature("string")}`)
	}
	return rawDecoder{}, nil
}

func (rawDecoder) Decode(record []byte, into *batch.Builder, row int) error {
	payload, err := tfrecord.Payload(record)
	if err == nil {
		into.SetString(&into.Columns[0], row, payload)
	}
	return err
}
