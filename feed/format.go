package feed

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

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

var foreignFormats = []struct {
	magic []string
	name  string
}{
	{[]string{"PAR1\x15"}, "a Parquet file"},
	{[]string{"Obj\x01"}, "an Avro file"},
	{[]string{"PK\x03\x04"}, "a zip file or a spreadsheet"},
	{[]string{"\xfd7zXZ"}, "compressed with xz"},
	{[]string{"\xff\xfe", "\xfe\xff"}, "UTF-16 text"},
}

func foreignFormat(head []byte) (name string, found bool) {
	for _, foreign := range foreignFormats {
		if slices.ContainsFunc(foreign.magic, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }) {
			return foreign.name, true
		}
	}
	return "neither text nor a valid TFRecord", bytes.IndexByte(head[:min(len(head), minBlockBytes)], 0) >= 0
}

// recognise finds a file's form from its first bytes. It may return csv.ErrShortSample.
func recognise(head []byte, final bool, wanted *spec) (form, framer, error) {
	if _, err := tfrecord.RecordSize(head); wanted.Format == tfrecordFormat || wanted.Format == "" && err == nil {
		return exampleForm{}, &example.Framer{}, nil
	}
	if name, found := foreignFormat(head); found {
		return nil, nil, fmt.Errorf("this is %s; Treadle reads CSV in UTF-8 and TFRecord, plain or with gzip, bzip2, zlib, zstd, snappy or LZ4", name)
	}
	sniffed, err := csv.Sniff(head, final, wanted.Options, wanted.Features)
	return sniffed, sniffed.NewFramer(), err
}

// A yardstick is the first CSV file that was opened. Where columns go by index, the rest must be like it.
type yardstick struct{ first atomic.Pointer[file] }

func (y *yardstick) check(opened *file, features []batch.Feature) error {
	own, isCSV := opened.form.(csv.Form)
	if !isCSV || own.Empty() || y.first.CompareAndSwap(nil, opened) {
		return nil
	}
	first := y.first.Load()
	if err := own.Mismatch(first.form.(csv.Form), features); err != nil {
		return &dataError{opened.path + " and " + first.path, fmt.Errorf("%w, so an index cannot pick the same column in both; pick columns by name, or read the files apart", err)}
	}
	return nil
}
