package feed

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/csv"
	"github.com/treadle-ml/treadle/internal/example"
	"github.com/treadle-ml/treadle/tfrecord"
)

// format is empty where the content is to tell.
type format string

const (
	csvFormat      format = "csv"
	tfrecordFormat format = "tfrecord"
)

// A framer cuts one file into records.
type framer interface {
	Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error)
	Position() int64
}

// A form is how a file is written. Forms are comparable, and equal ones share decoders.
type form interface {
	NewDecoder(features []batch.Feature) (batch.Decoder, error)
}

type exampleForm struct{}

func (exampleForm) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	return example.NewDecoder(features)
}

type file struct {
	path string
	form form
}

// A dataError is a fault in a file's content, as opposed to a failure to read it.
type dataError struct {
	where string
	cause error
}

func (e *dataError) Error() string { return e.where + ": " + e.cause.Error() }

func (f *file) errorAt(position int64, cause error) error {
	unit := "line"
	if f.form == (exampleForm{}) {
		unit = "byte"
	}
	return &dataError{fmt.Sprintf("%s, %s %d", f.path, unit, position), cause}
}

func (r row) errorAt(cause error) error {
	index := slices.IndexFunc(r.block.spans, func(span batch.Span) bool { return span.Start == r.start })
	return r.block.file.errorAt(r.block.spans[index].Position, cause)
}

var foreignFormats = []struct{ magic, name string }{
	{"PAR1\x15", "a Parquet file"},
	{"Obj\x01", "an Avro file"},
	{"BZh91AY&SY", "compressed with bzip2"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd"},
	{"\x78\x9c", "compressed with zlib"},
	{"\xff\xfe", "UTF-16 text"},
	{"\xfe\xff", "UTF-16 text"},
}

// recognise finds a file's form from its first bytes. It may return csv.ErrShortSample.
func recognise(head []byte, final bool, wanted *spec) (form, framer, error) {
	if _, err := tfrecord.RecordSize(head); wanted.Format == tfrecordFormat || wanted.Format == "" && err == nil {
		return exampleForm{}, &example.Framer{}, nil
	}
	const readable = "Treadle reads CSV in UTF-8 and TFRecord, plain or with gzip"
	for _, foreign := range foreignFormats {
		if bytes.HasPrefix(head, []byte(foreign.magic)) {
			return nil, nil, fmt.Errorf("this is %s; %s", foreign.name, readable)
		}
	}
	if wanted.Format != csvFormat && bytes.IndexByte(head[:min(len(head), minBlockBytes)], 0) >= 0 {
		return nil, nil, errors.New("this is not text, and does not start with a valid TFRecord; " + readable)
	}
	sniffed, err := csv.Sniff(head, final, wanted.Options, wanted.Features)
	return sniffed, sniffed.NewFramer(), err
}
