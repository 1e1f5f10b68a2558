// Package csvtest takes text through detection, framing and decoding, for the tests of packages csv and detect.
package csvtest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

// At returns a feature that reads the columns with these indexes.
func At(dtype batch.DType, columns ...int) batch.Feature {
	feature := batch.Feature{Name: "x", DType: dtype, Shape: []int{len(columns)}}
	for _, column := range columns {
		feature.Columns = append(feature.Columns, batch.Source{Index: column})
	}
	return feature
}

// Named returns a feature that reads the column of its name.
func Named(dtype batch.DType, name string) batch.Feature {
	return batch.Feature{Name: name, DType: dtype}
}

// UpTo returns the indexes of the first n columns.
func UpTo(n int) (columns []int) {
	for column := range n {
		columns = append(columns, column)
	}
	return columns
}

// NoHeader is for rows of commas without a header.
var NoHeader = detect.Options{Header: new(false), Delimiters: []string{","}}

// Verbatim leaves nothing to be found from the content.
var Verbatim = detect.Options{
	Header: new(false), Delimiters: []string{","}, SkipRows: new(0), Encoding: "bytes", BlankRows: detect.KeepBlankRows,
}

// Parse decodes text into one batch, and returns its tensors. The framer gets the text in pieces of the given size.
func Parse(text string, piece int, options detect.Options, features ...batch.Feature) ([][]any, error) {
	format, records, err := frame(text, piece, options, features)
	if err != nil {
		return nil, err
	}
	decoder, err := format.NewDecoder(features)
	if err != nil {
		return nil, err
	}
	return batchtest.Decode(decoder, features, records...)
}

func frame(
	text string, piece int, options detect.Options, features []batch.Feature,
) (format csv.Format, records [][]byte, err error) {
	if err := options.Validate(); err != nil {
		return format, nil, err
	}
	// A test that has not called ForFile itself still needs the text's byte-order mark to be noticed.
	if reflect.DeepEqual(options, options.ForFile("", nil, false)) {
		options = options.ForFile("", []byte(text), false)
	}
	if transcoder := detect.Transcoder([]byte(text), options); transcoder != nil {
		text, _, err = transform.String(transcoder, text)
		if err != nil {
			return format, nil, err
		}
	}
	format, err = detect.Sniff([]byte(text), true, options, features)
	if err != nil {
		return format, nil, err
	}
	framer := format.NewFramer()
	for start, end, final := format.BodyOffset, format.BodyOffset, false; !final; {
		end = min(end+piece, len(text))
		final = end == len(text)
		data := []byte(text[start:end])
		spans, consumed, err := framer.Frame(data, final, nil)
		if err != nil {
			return format, nil, fmt.Errorf("line %d: %w", framer.Position(), err)
		}
		for _, span := range spans {
			records = append(records, data[span.Start:span.End])
		}
		start += consumed
	}
	return format, records, nil
}

// OrZero gives a feature of 8-byte numbers the default 0.
func OrZero(feature batch.Feature) batch.Feature {
	feature.Default = [][]byte{make([]byte, 8)}
	return feature
}

// InferFeatures infers features from all the rows of text.
func InferFeatures(text string, options detect.Options) (features []batch.Feature, remarks []string, _ error) {
	format, records, err := frame(text, len(text)+1, options, nil)
	var inference detect.Inference
	if err == nil {
		err = inference.Start(format)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		inference.Add(record)
	}
	return inference.Features()
}

// Infer gives each feature as name:dtype, with ? for a default and @ for an index.
func Infer(text string, options detect.Options) string {
	features, words, err := InferFeatures(text, options)
	for _, feature := range slices.Backward(features) {
		word := fmt.Sprint(feature.Name, ":", feature.DType, strings.Repeat("?", len(feature.Default)))
		if len(feature.Columns) > 0 {
			word += fmt.Sprint("@", feature.Columns[0].Index)
		}
		words = slices.Insert(words, 0, word)
	}
	if err != nil {
		return err.Error()
	}
	return strings.Join(words, " ")
}

// OrMark gives a string feature the default "?".
func OrMark(feature batch.Feature) batch.Feature {
	feature.Default = [][]byte{[]byte("?")}
	return feature
}

// SparkFile is named as Spark names its CSV files.
const SparkFile = "/data/part-00003-7d1c9e52-60ab-4c07-b1f4-2a9e03c5d8f6-c000.csv"
