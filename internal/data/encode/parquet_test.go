package encode_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/encode"
)

// pyarrow checks the values, in python/tests/test_parquet_output.py.

func TestParquetsPagesAndRowGroupsAreBounded(t *testing.T) {
	const rows, perBatch = 90_000, 1000
	features := []batch.Feature{
		{Name: "flag", DType: batch.Bool},
		{Name: "text", DType: batch.String},
		{Name: "vector", DType: batch.Float32, Shape: []int{64}},
	}
	encoder := must(encode.Options{Compression: must(codec.FindCompression("none"))}.New(encode.Parquet, features))
	var stored bytes.Buffer
	writer, texts := must(encoder.NewWriter(&stored)), 0
	for range rows / perBatch {
		finished := build(features, perBatch, nil, func(dtype batch.DType) any {
			if dtype != batch.String {
				return int64(1)
			}
			texts++
			return fmt.Sprintf("%0200d", texts)
		})
		must(writer.Write(must(encoder.Append(nil, finished, 0, perBatch))))
	}
	if held := rows*(200+4*64) - stored.Len(); held > 33<<20 {
		t.Errorf("%d bytes are still held", held)
	}
	must(0, writer.Close())
	file := must(parquet.OpenFile(bytes.NewReader(stored.Bytes()), int64(stored.Len())))
	if file.NumRows() != rows || len(file.RowGroups()) != 2 {
		t.Fatalf("got %d rows in %d groups", file.NumRows(), len(file.RowGroups()))
	}
	for _, group := range file.RowGroups() {
		for _, chunk := range group.ColumnChunks() {
			pages, end := must(chunk.OffsetIndex()), group.NumRows()
			for page := pages.NumPages() - 1; page >= 0; page-- {
				rows, size := end-pages.FirstRowIndex(page), pages.CompressedPageSize(page)
				if rows < 1 || rows > 20_000 || size > 1100<<10 {
					t.Errorf("page %d of column %d has %d rows in %d bytes", page, chunk.Column(), rows, size)
				}
				end -= rows
			}
		}
	}
}

func TestAColumnTakesAnotherDTypeOnlyExactly(t *testing.T) {
	for _, test := range []struct {
		from        batch.DType
		to          string
		fits, other any
	}{
		{batch.Int64, "uint8", int64(255), int64(-1)},
		{batch.Int64, "int32", int64(math.MinInt32), int64(math.MaxInt32 + 1)},
		{batch.Int64, "float32", int64(1 << 24), int64(1<<24 + 1)},
		{batch.Int64, "float64", int64(math.MinInt64), int64(math.MaxInt64)},
		{batch.Float64, "int64", -0x1p63, 0x1p63},
		{batch.Float64, "uint8", 255.0, math.NaN()},
		{batch.Float64, "float32", math.NaN(), 1e300},
		{batch.String, "string", "ž", "\xc5"},
	} {
		features := []batch.Feature{{Name: "a", DType: test.from}}
		options := encode.Options{Schema: []encode.Column{{Name: "a", Type: test.to}}}
		encoder := must(options.New(encode.Parquet, features))
		if _, err := encoder.Append(nil, listed(features, 1, test.fits), 0, 1); err != nil {
			t.Errorf("%v as %s: %v", test.fits, test.to, err)
		}
		_, err := encoder.Append(nil, listed(features, 1, test.other), 0, 1)
		if _, isMisfit := errors.AsType[*encode.MisfitError](err); !isMisfit {
			t.Errorf("%v as %s: got %v", test.other, test.to, err)
		}
	}
}
