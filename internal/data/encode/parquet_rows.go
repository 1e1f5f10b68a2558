package encode

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// A Parquet file stores columns, so its rows are only prepared here, on any goroutine, and a parquetWriter puts them
// into pages. A prepared row has one or more runs for each column, in order:
//
//	repetition level   1 byte, of the run's first value; it is 0 only in a column's first run
//	definition level   1 byte
//	count              a uvarint; 0 stands for a null or an empty list
//	values             as in a batch, but that a string is a uvarint length and its bytes; see also parquet_types.go
//
// Every column, list and element is optional, as in Spark's files. So each list adds two definition levels.

// maxParquetRow leaves room for lengths and levels in a page, whose size is an int32. A row cannot span pages.
const maxParquetRow = 1 << 30

func newParquet(features []batch.Feature, options Options) (*Encoder, error) {
	schema := options.Schema
	if schema == nil {
		for i := range features {
			schema = append(schema, ColumnOf(&features[i]))
		}
	}
	for _, column := range schema {
		if !utf8.ValidString(column.Name) {
			return nil, fmt.Errorf("column %q: a name in Parquet must be UTF-8; rename it", column.Name)
		}
		if column.dtype() == 0 || column.Lists < 0 || column.Lists > maxLists {
			return nil, fmt.Errorf("column %q is of an unknown type, %q", column.Name, column.Type)
		}
	}
	places, err := placesOf(schema, features)
	if err != nil {
		return nil, err
	}
	codec, err := parquetCodec(options.Compression.Name)
	if err != nil {
		return nil, err
	}
	shredders := make([]shredder, len(schema))
	for i, column := range schema {
		shredders[i] = shredder{Column: column, found: ColumnOf(&features[places[i]]), dtype: column.dtype()}
		shredders[i].twin = options.twinOf(features, places[i])
		if column.HasGaps {
			shredders[i].skipped = 1
			shredders[i].found.Lists--
		}
	}
	return &Encoder{
		features:  features,
		newWriter: func(file io.Writer) (io.WriteCloser, error) { return newParquetWriter(file, schema, codec), nil },
		appendRow: func(dst []byte, columns []batch.Values, row int) (_ []byte, err error) {
			start := len(dst)
			for i := range shredders {
				own := items{Values: &columns[places[i]]}
				if twin := shredders[i].twin; twin > 0 {
					own.twin = &columns[twin]
				}
				dst, err = shredders[i].appendItems(dst, own, 0, row, row+1, 0)
				if err != nil {
					return nil, err
				}
			}
			if size := len(dst) - start; size > maxParquetRow {
				return nil, fmt.Errorf("a row takes %d bytes, and the limit in Parquet is 1 GiB", size)
			}
			return dst, nil
		},
	}, nil
}

// maxLists is the rank of a nested feature with the longest shape.
const maxLists = 9

// A shredder takes one feature's lists apart, into levels and values.
type shredder struct {
	Column
	dtype batch.DType
	// found is the column that the feature would have, and skipped is 1 if its first dimension stands for gaps.
	found   Column
	skipped int
	// twin is the index of the feature's twin, or 0.
	twin int
}

// items are a feature's values, with those of its twin if it has one.
type items struct {
	*batch.Values
	twin *batch.Values
}

// appendItems appends the runs of neighbouring items, which are rows at depth 0, their items at depth 1, and so on.
func (s *shredder) appendItems(
	dst []byte, values items, depth, first, end, repetition int,
) (_ []byte, err error) {
	lists := max(depth-s.skipped, 0)
	if depth == s.found.Lists+s.skipped {
		if values.twin != nil {
			return s.appendAroundNulls(dst, values, first, end, repetition)
		}
		return s.appendValues(dst, values.Values, first, end, repetition)
	}
	for item := first; item < end && err == nil; item++ {
		switch from, to := values.Items(depth, item); {
		case depth < s.skipped && to-from > 1:
			err = fmt.Errorf("feature %q has %d values for one cell", s.Name, to-from)
		case depth < s.skipped && from == to:
			dst = append(dst, 0, 0, 0)
		case depth >= s.skipped && lists >= s.Lists:
			err = &MisfitError{s.Column, s.found}
		case from == to:
			dst = append(dst, byte(repetition), byte(2*lists+1), 0)
		default:
			dst, err = s.appendItems(dst, values, depth+1, from, to, repetition)
		}
		repetition = lists
	}
	return dst, err
}

// appendAroundNulls makes a run of each item.
func (s *shredder) appendAroundNulls(dst []byte, values items, first, end, repetition int) (_ []byte, err error) {
	for index := first; index < end && err == nil; index++ {
		if IsNull(values.Values, values.twin, index) {
			dst = append(dst, byte(repetition), byte(2*s.Lists), 0)
		} else {
			dst, err = s.appendValues(dst, values.Values, index, index+1, repetition)
		}
		repetition = s.Lists
	}
	return dst, err
}

func (s *shredder) appendValues(dst []byte, values *batch.Values, first, end, repetition int) ([]byte, error) {
	if s.found.Lists != s.Lists {
		return nil, &MisfitError{s.Column, s.found}
	}
	dst = binary.AppendUvarint(append(dst, byte(repetition), byte(2*s.Lists+1)), uint64(end-first))
	if s.Kind == batch.Dates || s.Kind.IsNumberAsText() {
		return s.appendLogical(dst, values, first, end)
	}
	if values.DType == s.dtype && s.dtype != batch.String {
		return append(dst, values.Raw(first, end)...), nil
	}
	for index := first; index < end; index++ {
		if !s.fits(values, index) {
			found := s.found
			if values.DType == batch.String && !utf8.Valid(values.Bytes(index)) {
				found.Type = Binary
			}
			return nil, &MisfitError{s.Column, found}
		}
		dst = appendAs(dst, s.dtype, values, index)
	}
	return dst, nil
}

// appendAs appends a string, or a number that fits dtype.
func appendAs(dst []byte, dtype batch.DType, values *batch.Values, index int) []byte {
	if dtype == batch.String {
		text := values.Bytes(index)
		return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	var whole int64
	var float float64
	if values.DType.IsFloat() {
		float = values.Float(index)
		whole = int64(float)
	} else {
		whole = values.Int(index)
		float = float64(whole)
	}
	switch dtype {
	case batch.Float32:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(float)))
	case batch.Float64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(float))
	default:
		return binary.LittleEndian.AppendUint64(dst, uint64(whole))[:len(dst)+dtype.Size()]
	}
}
