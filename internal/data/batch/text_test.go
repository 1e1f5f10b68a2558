package batch_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// linesOf builds a batch that has room to spare and a weight, neither of which is to be printed.
func linesOf(t rapid.TB, features []batch.Feature, rows int, fill func(*batch.Builder)) string {
	layout, err := batch.NewLayout(features, rows+1, true)
	if err != nil {
		t.Fatal(err)
	}
	builder, memory := layout.NewBuilder(), &batch.Heap{}
	if err := builder.Start(memory); err != nil {
		t.Fatal(err)
	}
	fill(builder)
	if err := builder.Finish(rows, 0); err != nil {
		t.Fatal(err)
	}
	finished, _ := memory.Reserve(0)
	return string(batch.AppendJSON(nil, features, finished))
}

func TestJSONNestsListsByShape(t *testing.T) {
	features := []batch.Feature{
		{Name: "steps", DType: batch.Int32, Ragged: true, Nested: true},
		{Name: "pairs", DType: batch.Uint8, Ragged: true, Shape: []int{2}},
		{Name: "grid\x1b", DType: batch.Int64, Shape: []int{2, 1}},
		{Name: "flag", DType: batch.Bool},
	}
	got := linesOf(t, features, 2, func(builder *batch.Builder) {
		extend := func(column *batch.Column, row int, values ...int64) {
			first, err := column.Extend(row, len(values)/column.Width())
			if err != nil {
				t.Fatal(err)
			}
			for i, value := range values {
				column.SetInt(first+i, value)
			}
		}
		steps, pairs := &builder.Columns[0], &builder.Columns[1]
		steps.StartRow(0)
		extend(steps, 0, 99)
		steps.StartRow(0) // which forgets the first try
		extend(steps, 0, -1, 2)
		extend(steps, 0)
		steps.StartRow(1)
		extend(steps, 1, 3)
		pairs.StartRow(0)
		pairs.StartRow(1)
		extend(pairs, 1, 1, 2, 3, 255)
		for i := range 4 {
			builder.Columns[2].SetInt(i, int64(i-2)<<62)
		}
		builder.Columns[3].SetInt(1, 1)
	})
	want := `{"steps": [[-1, 2], []], "pairs": [], "grid\u001b": [[-9223372036854775808], [-4611686018427387904]], "flag": false}
{"steps": [[3]], "pairs": [[1, 2], [3, 255]], "grid\u001b": [[0], [4611686018427387904]], "flag": true}
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func jsonOf(t rapid.TB, dtype batch.DType, value any) string {
	line := linesOf(t, []batch.Feature{{Name: "x", DType: dtype}}, 1, func(builder *batch.Builder) {
		if text, isText := value.(string); isText {
			builder.SetString(&builder.Columns[0], 0, []byte(text))
		} else {
			builder.Columns[0].SetFloat(0, value.(float64))
		}
	})
	return line[len(`{"x": `) : len(line)-len("}\n")]
}

func TestJSONValues(t *testing.T) {
	for _, test := range []struct {
		dtype batch.DType
		value any
		want  string
	}{
		{batch.Float32, 0.1, "0.1"},
		{batch.Float64, float64(float32(0.1)), "0.10000000149011612"},
		{batch.Float32, 100.0, "100.0"},
		{batch.Float64, math.Copysign(0, -1), "-0.0"},
		{batch.Float64, 1e300, "1e+300"},
		{batch.Float32, 1e-7, "1e-07"},
		{batch.Float32, math.NaN(), "null"},
		{batch.Float32, math.Inf(1), `"Infinity"`},
		{batch.Float64, math.Inf(-1), `"-Infinity"`},
		{batch.String, "Zoë <\"a\\b\">\n", `"Zoë <\"a\\b\">\n"`},
		{batch.String, "\x1b[2J\x7f\u009b\u202e\u2028", `"\u001b[2J\u007f\u009b\u202e\u2028"`},
		{batch.String, "\xff\x00", `{"base64": "/wA="}`},
	} {
		if got := jsonOf(t, test.dtype, test.value); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestJSONReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, back := rapid.String().Draw(t, "text"), ""
		printed := jsonOf(t, batch.String, text)
		err := json.Unmarshal([]byte(printed), &back)
		if err != nil || back != text || strings.ContainsFunc(printed, unicode.IsControl) {
			t.Fatalf("got %q, %v", printed, err)
		}
		number := float64(rapid.Float32().Draw(t, "number"))
		printed = jsonOf(t, batch.Float32, number)
		parsed, err := strconv.ParseFloat(printed, 32)
		if err != nil || parsed != number || !json.Valid([]byte(printed)) || !strings.ContainsAny(printed, ".e") {
			t.Fatalf("got %q, %v", printed, err)
		}
	})
}

func TestPythonHasOnlyTheArgumentsNeeded(t *testing.T) {
	indexes := func(all ...int) (columns []batch.Source) {
		for _, index := range all {
			columns = append(columns, batch.Source{Index: index})
		}
		return columns
	}
	double := func(value float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(value)) }
	for want, feature := range map[string]batch.Feature{
		`"int64"`:                         {DType: batch.Int64, Columns: []batch.Source{{Name: "x"}}},
		`"int64", columns="X "`:           {DType: batch.Int64, Columns: []batch.Source{{Name: "X "}}},
		`"int64", shape=[None, 2]`:        {DType: batch.Int64, Ragged: true, Shape: []int{2}},
		`"bool", default=True`:            {DType: batch.Bool, Default: [][]byte{{1}}},
		`"int32", default=-1`:             {DType: batch.Int32, Default: [][]byte{{255, 255, 255, 255}}},
		`"string", default=b"\xff"`:       {DType: batch.String, Default: [][]byte{{255}}},
		`"string", columns=0, default=""`: {DType: batch.String, Columns: indexes(0), Default: [][]byte{{}}},
		`"float64", shape=[3], columns=range(1, 4), default=float("nan")`: {
			DType: batch.Float64, Shape: []int{3}, Columns: indexes(1, 2, 3), Default: [][]byte{double(math.NaN())},
		},
		`"float64", shape=[2], default=[2.0, float("-inf")]`: {
			DType: batch.Float64, Shape: []int{2}, Default: [][]byte{double(2), double(math.Inf(-1))},
		},
		`"uint8", shape=[2, 3], columns=[7, 8, *range(0, 3), "x"]`: {
			DType: batch.Uint8, Shape: []int{2, 3}, Columns: append(indexes(7, 8, 0, 1, 2), batch.Source{Name: "x"}),
		},
	} {
		feature.Name = "x"
		if got := feature.Python(); got != "treadle.Feature("+want+")" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPythonStringCannotBeEscapedFrom(t *testing.T) {
	got := batch.PythonString("é\"\\\n\x00\u009b\u202e\U000e0001\xff\ufffd")
	if want := `"é\"\\\n\u0000\u009b\u202e\U000e0001\udcff` + "\ufffd\""; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
