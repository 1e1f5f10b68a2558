package encode_test

import (
	"bytes"
	"encoding/binary"
	standardcsv "encoding/csv"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/tfrecord"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// build takes the number of steps or items from count, and each element from value.
func build(features []batch.Feature, rows int, count func() int, value func(batch.DType) any) []byte {
	builder, memory := must(batch.NewLayout(features, rows, true)).NewBuilder(), &batch.Heap{}
	must(0, builder.Start(memory))
	fill := func(column *batch.Column, first, items int) {
		for index := first; index < first+items*column.Width(); index++ {
			switch element := value(column.DType).(type) {
			case string:
				builder.SetString(column, index, []byte(element))
			case float64:
				column.SetFloat(index, element)
			case int64:
				column.SetInt(index, element)
			}
		}
	}
	for row := range rows {
		for i := range builder.Columns {
			column, steps := &builder.Columns[i], 1
			if !column.Ragged {
				fill(column, row*column.Width(), 1)
				continue
			}
			column.StartRow(row)
			if column.Nested {
				steps = count()
			}
			for range steps {
				items := count()
				fill(column, must(column.Extend(row, items)), items)
			}
		}
	}
	must(0, builder.Finish(rows, 0))
	finished := must(memory.Reserve(0))
	return finished[:binary.LittleEndian.Uint64(finished)]
}

func listed(features []batch.Feature, rows int, values ...any) []byte {
	return build(features, rows, func() int { return 1 }, func(batch.DType) (next any) {
		next, values = values[0], append(values[1:], values[0])
		return next
	})
}

var (
	dtypes = []batch.DType{
		batch.Bool, batch.Uint8, batch.Int32, batch.Int64, batch.Float32, batch.Float64, batch.String,
	}
	awkward = []string{
		"", " ", "\t", "\r", "\n", "\r\n", `"`, ",", ";", "|", "\x00", "\x1a", "\xff", "\ufeff", "é", "a", "NA",
		strings.Repeat("long", 40),
	}
)

func draw(t *rapid.T, allowsRagged bool) (features []batch.Feature, rows int, finished []byte) {
	for i := range rapid.IntRange(1, 4).Draw(t, "features") {
		feature := batch.Feature{Name: fmt.Sprint("f", 9-i), DType: rapid.SampledFrom(dtypes).Draw(t, "dtype")}
		feature.Shape = rapid.SampledFrom([][]int{nil, nil, {1}, {2, 3}, {70}}).Draw(t, "shape")
		feature.Ragged = allowsRagged && rapid.Bool().Draw(t, "ragged")
		feature.Nested = feature.Ragged && rapid.Bool().Draw(t, "nested")
		features = append(features, feature)
	}
	rows = rapid.IntRange(1, 3).Draw(t, "rows")
	return features, rows, build(features, rows, func() int {
		return rapid.IntRange(0, 2).Draw(t, "count")
	}, func(dtype batch.DType) any {
		switch least, greatest := dtype.Range(); {
		case dtype == batch.String:
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(awkward), 0, 2).Draw(t, "text"), "")
		case dtype.IsFloat():
			odd := rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 5e-324})
			if dtype == batch.Float32 || allowsRagged {
				return float64(float32(rapid.OneOf(odd, rapid.Float64()).Draw(t, "float")))
			}
			return rapid.OneOf(odd, rapid.Float64()).Draw(t, "float")
		default:
			return rapid.Int64Range(least, greatest).Draw(t, "integer")
		}
	})
}

func requireSame(t *rapid.T, finished []byte, got [][]any, err error) {
	want := batchtest.Read(finished)
	sameBits := cmp.Comparer(func(a, b float64) bool {
		return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
	})
	if diff := cmp.Diff(want[:len(want)-1], got, sameBits); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestCSVComesBackThroughOurReader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		features, rows, finished := draw(t, false)
		encoder := must(encode.New("csv", features))
		text := must(encoder.Append(slices.Clone(encoder.Header()), finished, 0, rows))
		if lines, err := standardcsv.NewReader(bytes.NewReader(text)).ReadAll(); err != nil || len(lines) != 1+rows {
			t.Fatalf("%q has %d lines: %v", text, len(lines), err)
		}
		for i, feature := range features {
			for element := 0; element < feature.Width() && len(feature.Shape) > 0; element++ {
				features[i].Columns = append(features[i].Columns,
					batch.Source{Name: fmt.Sprint(feature.Name, "_", element)})
			}
		}
		format := must(detect.Sniff(text, true, detect.Options{Encoding: "bytes"}, features))
		body := batchtest.Pad(text[format.BodyOffset:])
		spans, _, err := format.NewFramer().Frame(body, true, nil)
		var records [][]byte
		for _, span := range must(spans, err) {
			records = append(records, body[span.Start:span.End])
		}
		got, err := batchtest.Decode(must(format.NewDecoder(features)), features, records...)
		requireSame(t, finished, got, err)
	})
}

func TestExamplesComeBackThroughOurReader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		features, rows, finished := draw(t, true)
		var records [][]byte
		for file := must(must(encode.New("tfrecord", features)).Append(nil, finished, 0, rows)); len(file) > 0; {
			size := must(tfrecord.RecordSize(file))
			records, file = append(records, file[:size]), file[size:]
		}
		got, err := batchtest.Decode(must(example.NewDecoder(features)), features, records...)
		requireSame(t, finished, got, err)
	})
}

func TestEachFormatWritesTheRowsAskedFor(t *testing.T) {
	features := []batch.Feature{
		{Name: "p", DType: batch.Float32, Shape: []int{2}}, {Name: "a,b", DType: batch.String},
		{Name: "n", DType: batch.Bool},
	}
	finished := listed(features, 3, 9.0, 9.0, "x", int64(0), 0.1, 2.0, `"hi"`, int64(1))
	for format, want := range map[string]string{
		"csv":   "p_0,p_1,\"a,b\",n\n" + `0.1,2.0,"""hi""",true` + "\n",
		"jsonl": `{"p": [0.1, 2.0], "a,b": "\"hi\"", "n": true}` + "\n",
		// What TensorFlow serializes, when it is asked to be deterministic.
		"tfrecord": string(tfrecord.Append(nil,
			[]byte("\n0\n\x0f\n\x03a,b\x12\x08\n\x06\n\x04\"hi\"\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x01"+
				"\n\x11\n\x01p\x12\x0c\x12\n\n\x08\xcd\xcc\xcc=\x00\x00\x00@"))),
	} {
		encoder := must(encode.New(format, features))
		if got := must(encoder.Append(slices.Clone(encoder.Header()), finished, 1, 2)); string(got) != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
		if _, err := encoder.Append(nil, finished, 2, 4); err == nil {
			t.Errorf("%s: a row beyond the batch was written", format)
		}
	}
}

func TestWhatCannotBeWrittenIsRefused(t *testing.T) {
	for _, each := range []struct {
		format   string
		features []batch.Feature
		want     string
	}{
		{"csv", []batch.Feature{{Name: "a", DType: batch.Int64, Ragged: true}}, `"jsonl", "tfrecord" or "parquet"`},
		{
			"csv", []batch.Feature{{Name: "a", DType: batch.Int64, Shape: []int{2}}, {Name: "a_1", DType: batch.Int64}},
			`both have a column "a_1"`,
		},
		{
			"jsonl", []batch.Feature{{Name: "a", DType: batch.Int64}, {Name: "a", DType: batch.Bool}},
			`two features are named "a"`,
		},
		{"tfrecord", []batch.Feature{{Name: "\xff", DType: batch.Int64}}, "UTF-8"},
		{"tfrecord", []batch.Feature{{Name: "a", DType: 99}}, "dtype 99"},
		{"csv", nil, "at least one"},
		{"xml", []batch.Feature{{Name: "a", DType: batch.Int64}}, `not "xml"`},
	} {
		if _, err := encode.New(each.format, each.features); err == nil || !strings.Contains(err.Error(), each.want) {
			t.Errorf("got %v, want %s", err, each.want)
		}
	}
}

func TestRowsCostNoAllocations(t *testing.T) {
	features := []batch.Feature{
		{Name: strings.Repeat("name", 20), DType: batch.String}, {Name: "b", DType: batch.Float64},
		{Name: "c", DType: batch.Uint8},
	}
	finished, room := listed(features, 100, strings.Repeat("text, ", 40), 0.25, int64(200)), make([]byte, 0, 1<<20)
	for _, format := range []string{"csv", "jsonl", "tfrecord"} {
		encoder := must(encode.New(format, features))
		if count := testing.AllocsPerRun(3, func() { must(encoder.Append(room, finished, 0, 100)) }); count > 1 {
			t.Errorf("%s: %v allocations", format, count)
		}
	}
}

func TestNoBatchThatPassesTheCheckPanics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		features, rows, finished := draw(t, true)
		if got, err := batch.Check(features, finished); got != rows || err != nil {
			t.Fatal(got, err)
		}
		for range 200 {
			damaged := slices.Clip(slices.Clone(finished))
			damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			if rows, err := batch.Check(features, damaged); err == nil {
				must(must(encode.New("tfrecord", features)).Append(nil, damaged, 0, rows))
			}
		}
	})
}
