package example

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/tfrecord"
)

// The values of format= for TFRecords that hold Examples, and for those whose payloads are delivered as they are.
const (
	Option    = "tfrecord"
	RawOption = "tfrecord-raw"
)

// Format is the format of TFRecord files.
type Format struct{}

// Naming implements [format.Format].
func (Format) Naming() format.Naming {
	return format.Naming{Options: []string{Option, RawOption}, Title: "TFRecord", Predicate: "holds TFRecords"}
}

// Claims goes by the first record's header. Unless the user has stated a format, it also claims some damaged files.
func (Format) Claims(file *format.Source) bool {
	_, err := tfrecord.RecordSize(file.Head)
	switch {
	case err == nil || file.Stated != "":
		return err == nil
	case errors.Is(err, tfrecord.ErrTruncated): // a stream that ends so early is damaged, whichever format it has
		return file.IsCutShort
	default:
		return errors.Is(err, tfrecord.ErrLength) && startsWithPayload(file.Head, file.IsWhole)
	}
}

// startsWithPayload says that a payload's checksum shows a TFRecord, though the header before it is damaged.
func startsWithPayload(head []byte, isWhole bool) bool {
	if !format.LooksBinary(head) {
		return false
	}
	size, _ := new(Framer).Skip(head, isWhole)
	return size > 0
}

// Open implements [format.Format].
func (Format) Open(_ context.Context, file *format.Source) (format.Layout, error) {
	return layout{isRaw: file.Stated == RawOption}, nil
}

// A layout implements [format.Records]. Unless it is raw, the records hold Examples.
type layout struct{ isRaw bool }

var rawFeature = batch.Feature{Name: format.RawFeature, DType: batch.String}

func (l layout) Traits() format.Traits {
	if l.isRaw {
		return format.Traits{Option: RawOption, IsRaw: true}
	}
	return format.Traits{Option: Option}
}

func (l layout) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	if l.isRaw {
		return NewRawDecoder(features)
	}
	return NewDecoder(features)
}

func (layout) ByName() []batch.Feature                       { return nil }
func (layout) Describe() string                              { return "" }
func (layout) Framing() format.Framing                       { return format.Framing{HasBoundaries: true} }
func (layout) NewFramer() format.Framer                      { return NewFramerAt(0) }
func (layout) NewFramerAt(offset int64) format.Framer        { return NewFramerAt(offset) }
func (layout) NewFramerFrom(offset int64) format.Framer      { return NewFramerAt(offset) }
func (layout) RowsIn([]byte) int                             { return 1 }
func (layout) Plainest() (format.Records, batch.Feature)     { return layout{isRaw: true}, rawFeature }
func (layout) Mismatch(format.Layout, []batch.Feature) error { return nil }
func (l layout) NewInference() format.Inference              { return &fileInference{isRaw: l.isRaw} }

// A fileInference implements [format.Inference].
type fileInference struct {
	examples Inference
	isRaw    bool
}

func (*fileInference) Start(context.Context, format.Layout) error { return nil }

func (in *fileInference) Add(record []byte) error {
	if in.isRaw {
		return nil
	}
	return in.examples.Add(record)
}

func (in *fileInference) Features() (features []batch.Feature, _ []string, err error) {
	if in.isRaw {
		return []batch.Feature{rawFeature}, nil, nil
	}
	features, err = in.examples.Features()
	return features, nil, err
}

func (in *fileInference) Whole(name string) (batch.Feature, error) {
	if in.isRaw {
		return rawFeature, nil
	}
	return batch.Feature{}, fmt.Errorf("its records have no feature %q", name)
}
