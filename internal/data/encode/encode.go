// Package encode writes the rows of a finished batch as CSV, JSON Lines, TFRecords or Parquet, for results and for
// `treadle convert`. [Encoder.Append] encodes rows, on any number of goroutines, and a writer from
// [Encoder.NewWriter] makes a file of them. Start reading at [New].
package encode

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
)

// The formats.
const (
	CSV      = "csv"
	JSONL    = "jsonl"
	TFRecord = "tfrecord"
	Parquet  = "parquet"
)

// An Encoder writes rows that have certain features. It is safe for concurrent use.
type Encoder struct {
	features  []batch.Feature
	header    []byte
	appendRow func(dst []byte, columns []batch.Values, row int) ([]byte, error)
	newWriter func(file io.Writer) (io.WriteCloser, error)
}

// New returns an encoder for one of the formats.
//
// A TFRecord is an Example with its keys in sorted order and each shape flattened. Bools and integers
// become int64, and floats float32. A nested feature becomes a feature list, as in a SequenceExample.
func New(format string, features []batch.Feature) (*Encoder, error) {
	return Options{}.New(format, features)
}

// Options depart from the usual form of a format.
type Options struct {
	// HasGaps says that each ragged feature is one value, which a row may lack. Then its cell is empty
	// in CSV, and its key is left out of an Example.
	HasGaps bool
	// Twinned names the features whose lists may have null items. Each has a twin after all other features, in this
	// order, which has been read with another default. An item is null where the two differ. An Example has no nulls,
	// and gets the first default.
	Twinned []string
	// QuotesEmpty writes an empty string as "" in CSV, as Spark does, which tells it from a gap.
	QuotesEmpty bool
	// IsLabelled puts a bar instead of a comma after the first cell in CSV, which is a number.
	IsLabelled bool
	// OmitsHeader leaves the header out of a CSV file.
	OmitsHeader bool
	// Schema has Parquet's columns in order, one for each feature. Without it, each is the [ColumnOf] its feature.
	Schema []Column
	// Compression is that of the whole file or, in Parquet, of its pages. By default only Parquet has any, Snappy.
	Compression codec.Compression
}

// New returns an encoder with these options.
func (o Options) New(format string, features []batch.Feature) (*Encoder, error) {
	encoder, err := o.newEncoder(format, features[:len(features)-len(o.Twinned)])
	if err == nil {
		encoder.features = features
	}
	return encoder, err
}

// twinOf returns the index of the twin of one of the features that are written, or 0 if it has none.
func (o Options) twinOf(features []batch.Feature, index int) int {
	if at := slices.Index(o.Twinned, features[index].Name); at >= 0 {
		return len(features) + at
	}
	return 0
}

// IsNull says that an item differs from its twin. See [Options.Twinned].
func IsNull(values, twin *batch.Values, index int) bool {
	if values.DType == batch.String {
		return !bytes.Equal(values.Bytes(index), twin.Bytes(index))
	}
	return !bytes.Equal(values.Raw(index, index+1), twin.Raw(index, index+1))
}

func (o Options) newEncoder(format string, features []batch.Feature) (*Encoder, error) {
	if err := batch.Validate(features); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, feature := range features {
		if names[feature.Name] {
			return nil, fmt.Errorf("two features are named %q; rename one", feature.Name)
		}
		names[feature.Name] = true
	}
	if format == Parquet {
		return newParquet(features, o)
	}
	encoder, err := o.newRecords(format, features)
	if err != nil {
		return nil, err
	}
	encoder.newWriter = func(file io.Writer) (io.WriteCloser, error) {
		if o.OmitsHeader {
			return NewRecordWriter(file, o.Compression, nil)
		}
		return NewRecordWriter(file, o.Compression, encoder.header)
	}
	return encoder, nil
}

// newRecords makes an encoder for a format whose files are their rows, one after another.
func (o Options) newRecords(format string, features []batch.Feature) (*Encoder, error) {
	switch format {
	case CSV:
		return newCSV(features, o)
	case TFRecord:
		return newExamples(features, o)
	case JSONL:
		return &Encoder{features: features,
			appendRow: func(dst []byte, columns []batch.Values, row int) ([]byte, error) {
				return batch.AppendJSONRow(dst, columns, row), nil
			}}, nil
	default:
		return nil, fmt.Errorf("format must be %q, %q, %q or %q, not %q", CSV, JSONL, TFRecord, Parquet, format)
	}
}

// NewRecordWriter starts a file that is a header and then the bytes that are written to it.
func NewRecordWriter(file io.Writer, compression codec.Compression, header []byte) (io.WriteCloser, error) {
	if compression.NewWriter == nil {
		compression, _ = codec.FindCompression("none") // that one exists
	}
	writer := compression.NewWriter(file)
	if _, err := writer.Write(header); err != nil {
		_ = writer.Close() // it would repeat the error
		return nil, err
	}
	return writer, nil
}

// NewWriter starts a file. Each write must be whole rows from Append, of this encoder or of one with the same header
// or schema. Closing the writer ends the format, as with a footer, and leaves the file open.
func (e *Encoder) NewWriter(file io.Writer) (io.WriteCloser, error) { return e.newWriter(file) }

// Header is the line that starts a CSV file, with its line end. It is nil for the other formats.
func (e *Encoder) Header() []byte { return e.header }

// Append appends the rows numbered from from up to, but not including, to. The batch is one that a batch.Builder
// has finished or batch.Check has accepted.
func (e *Encoder) Append(dst, finished []byte, from, to int) (_ []byte, err error) {
	if rows := batch.Rows(finished); from < 0 || from > to || to > rows {
		return dst, fmt.Errorf("a batch of %d rows has no rows %d to %d", rows, from, to)
	}
	columns := batch.ValuesOf(e.features, finished)
	for row := from; row < to && err == nil; row++ {
		dst, err = e.appendRow(dst, columns, row)
	}
	return dst, err
}
