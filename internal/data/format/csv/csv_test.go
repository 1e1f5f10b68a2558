package csv_test

import (
	stdcsv "encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

func TestCells(t *testing.T) {
	withDefault := func(feature batch.Feature, values ...string) batch.Feature {
		for _, value := range values {
			feature.Default = append(feature.Default, []byte(value))
		}
		return feature
	}
	for _, test := range []struct {
		text, want string
		features   []batch.Feature
	}{
		{"a,b\n1,2\n", "[[2]]", []batch.Feature{csvtest.At(batch.Int32, 1)}},
		{"1,2\n3,4\n", "[[2 4]]", []batch.Feature{csvtest.At(batch.Int32, 1)}},
		{"name,age\nx,1\ny,2\n", "[[x y]]", []batch.Feature{csvtest.At(batch.String, 0)}},
		{"x,1\ny,2\n", "[[x y]]", []batch.Feature{csvtest.At(batch.String, 0)}},
		{"1,\"a;b\"\n2,\"c;d\"\n", "[[1 2]]", []batch.Feature{csvtest.At(batch.String, 0)}},
		{"0,1,2,3,4\n5,6,7,8,9\n", "[[0 5]]", []batch.Feature{csvtest.At(batch.Int32, 0)}},
		{"1,2,3\n", "[[3 1 2]]", []batch.Feature{csvtest.At(batch.Int64, 2, 0, 1)}},
		{
			"1,007,3\n", "[[1 7 3] [007] [7 7]]",
			[]batch.Feature{
				csvtest.At(batch.Int64, 0, 1, 2), csvtest.At(batch.String, 1), csvtest.At(batch.Uint8, 1, 1),
			},
		},
		{"true,0,FALSE,1\n", "[[1 0 0 1]]", []batch.Feature{csvtest.At(batch.Bool, 0, 1, 2, 3)}},
		{
			"1,,NA\n\\N,2,\n", "[[1 8 9 7 2 9]]",
			[]batch.Feature{withDefault(csvtest.At(batch.Uint8, 0, 1, 2), "\x07", "\x08", "\x09")},
		},
		{"1,,NA\n", "[[? NA]]", []batch.Feature{withDefault(csvtest.At(batch.String, 1, 2), "?")}},
		{
			"9223372036854775807,-9223372036854775808\n", "[[9223372036854775807 -9223372036854775808]]",
			[]batch.Feature{csvtest.At(batch.Int64, 0, 1)},
		},
		{"-0.0,inf,NaN\n", "[[-0 +Inf NaN]]", []batch.Feature{csvtest.At(batch.Float32, 0, 1, 2)}},
		{"1,5;2\n3,5;4\n", "[[1.5 3.5]]", []batch.Feature{csvtest.At(batch.Float32, 0)}},
		{"x;y\n1,5;2\n3,;4\n +3,e1;4\n", "[[1.5 3 30]]", []batch.Feature{csvtest.At(batch.Float32, 0)}},
		{"1,5;2\n3,5;4\n", "[[2 4]]", []batch.Feature{csvtest.At(batch.Int32, 1)}},
	} {
		got, err := csvtest.Parse(test.text, 99, detect.Options{}, test.features...)
		if fmt.Sprint(got) != test.want || err != nil {
			t.Errorf("%q: got %v, %v; want %s", test.text, got, err, test.want)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for _, test := range []struct {
		text    string
		feature batch.Feature
		want    string
	}{
		{"1,2\n3,x\n", csvtest.At(batch.Int32, 1), `feature "x", column 1: "x" is not an integer`},
		{"a,b\n3,1.5\n", csvtest.Named(batch.Int32, "b"), `column 1 ("b"): "1.5" is not an integer`},
		{"1,256\n", csvtest.At(batch.Uint8, 1), `"256" does not fit in uint8`},
		{"1,-1\n", csvtest.At(batch.Uint8, 1), `"-1" does not fit in uint8`},
		{"1,2\n", csvtest.At(batch.Bool, 1), `"2" does not fit in bool`},
		{"1,9223372036854775808\n", csvtest.At(batch.Int64, 1), "does not fit in int64"},
		{"1,1e39\n", csvtest.At(batch.Float32, 1), "is too large"},
		{"1,2\n1,0x10p0\n", csvtest.At(batch.Float64, 1), "is not a number"},
		{"1,2\n1,1e\n", csvtest.At(batch.Float64, 1), "is not a number"},
		{"1,2\n1,-\n", csvtest.At(batch.Float64, 1), "is not a number"},
		{"1,2\n1,\n", csvtest.At(batch.Int32, 1), "give the feature a default"},
		{"1,2\n3\n", csvtest.At(batch.Int32, 0, 1), "the row has 1 cells, but the file's rows have 2"},
		{"1,2,3\n3,4\n", csvtest.At(batch.Int32, 0), "the row has 2 cells"},
		{"1,2\n3,4,5\n", csvtest.At(batch.Int32, 0, 1), "the row has 3 cells"},
		{"0,0,0,0\n0,0,0,0,\n", csvtest.At(batch.Int32, 0, 1, 2, 3), "the row has 5 cells"},
		{"1,2\n\n3,\"4\n5,6\n", csvtest.At(batch.Int32, 0), "line 3: a quote opens here and never closes"},
		{"1,2\n3,\"a\"b\n", csvtest.At(batch.Int32, 0), "text follows a closing quote"},
		{"1,2\n", csvtest.At(batch.Int32, 2), "there is no column 2"},
		{"a,b\n1,2\n", csvtest.Named(batch.Int32, "c"), `names no column "c"`},
		{"id,price\n1,2\n", csvtest.Named(batch.Int32, "prize"), `did you mean "price"?`},
		{"a,a\n1,2\n", csvtest.Named(batch.Int32, "a"), "columns 0 and 1 are both named"},
		{"a,b\nc,d\n", csvtest.At(batch.String, 0), "header=True or header=False"},
		{"# a b\n1.5 2.5\n4.5 3.5\n", csvtest.At(batch.String, 0), `give comment="#"`},
		{"1" + strings.Repeat("0", 50) + "\n", csvtest.At(batch.Float32, 0), `0…" is too large`},
		{"a,2\n1,2\n", csvtest.At(batch.Int32, 0, 1), "header=True or header=False"},
		{"?,7,8\n4,5,6\n", csvtest.At(batch.Float32, 0), "header=True or header=False"},
		{"Al,A/5,22\nBo,175,38\nCy,310,26\n", csvtest.At(batch.String, 0), "header=True or header=False"},
		{"country,2019,2020\nFR,1.5,7\n", csvtest.At(batch.Float32, 1), "header=True or header=False"},
		{"0,1,2,3,4\n7,0,0,9,0\n", csvtest.At(batch.Int32, 1), "header=True or header=False"},
		{"3,4\n", csvtest.Named(batch.Int32, "x"), `names no column "x"`},
		{"x\n1\n\xef\xbb\xbfx\n2\n", csvtest.Named(batch.String, "x"), "line 3: a byte order mark"},
		{strings.Repeat("1,", csv.MaxColumns), csvtest.At(batch.Int32, 0), "more than 1048576 cells"},
		{"1, J\t1\n2, K\t2\n3, L\n", csvtest.At(batch.String, 0), "say which with delimiter="},
		{"1, J\t\"big\" one\n2, K\tsmall\n", csvtest.At(batch.String, 0), "say which with delimiter="},
		{"1,a;b\n2,c;d\n", csvtest.At(batch.String, 0), "say which with delimiter="},
	} {
		got, err := csvtest.Parse(test.text, 99, detect.Options{}, test.feature)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, %v; want %q", test.text, got, err, test.want)
		}
	}
}

func TestStringsAgreeWithEncodingCSV(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(2, 5).Draw(t, "width")
		cell := rapid.StringOfN(rapid.RuneFrom([]rune("a0,\"\n é")), 0, 45, -1)
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, width, width), 1, 8).Draw(t, "rows")
		var text strings.Builder
		if err := stdcsv.NewWriter(&text).WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		var want []any
		for _, row := range rows {
			for _, cell := range row {
				want = append(want, cell)
			}
		}
		got, err := csvtest.Parse(text.String(), rapid.IntRange(1, 100).Draw(t, "piece"), csvtest.Verbatim,
			csvtest.At(batch.String, csvtest.UpTo(width)...))
		if diff := cmp.Diff([][]any{want}, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

func TestIntegersAgreeWithStrconv(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Just(int64(0)), rapid.Just(int64(0)), rapid.Int64Range(0, 1e9),
			rapid.Int64()), 1, 40).Draw(t, "values")
		var cells []string
		var want []any
		for _, value := range values {
			cells, want = append(cells, strconv.FormatInt(value, 10)), append(want, value)
		}
		got, err := csvtest.Parse(strings.Join(cells, ","), 999, csvtest.NoHeader,
			csvtest.At(batch.Int64, csvtest.UpTo(len(cells))...))
		if diff := cmp.Diff([][]any{want}, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

func checkFloats(t *testing.T, cells []string) {
	t.Helper()
	for dtype, bits := range map[batch.DType]int{batch.Float32: 32, batch.Float64: 64} {
		got, err := csvtest.Parse(strings.Join(cells, "\n"), math.MaxInt32, csvtest.NoHeader, csvtest.At(dtype, 0))
		if err != nil {
			t.Fatal(err)
		}
		for i, cell := range cells {
			want, _ := strconv.ParseFloat(cell, bits)
			if math.Float64bits(got[0][i].(float64)) != math.Float64bits(want) {
				t.Fatalf("%s as %s: got %v, want %v", cell, dtype, got[0][i], want)
			}
		}
	}
}

func TestFloatsAreCorrectlyRounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var cells []string
	for range 20000 {
		value := math.Float32frombits(random.Uint32N(0x7f000000))
		// The midpoint of two neighbours is where a careless parser goes wrong.
		midpoint := new(big.Float).SetFloat64((float64(value) + float64(math.Nextafter32(value, math.MaxFloat32))) / 2)
		cells = append(cells,
			midpoint.Text('e', 14+random.IntN(6)),
			strconv.FormatFloat(-float64(value), 'g', -1, 32),
			strconv.FormatFloat(random.NormFloat64()*1000, 'f', random.IntN(18), 64))
	}
	checkFloats(t, cells)
}

// The loops for plain cells must give what the general code does, in every dtype.
func FuzzPlainCellsAgreeWithTheGeneralCode(f *testing.F) {
	for _, seed := range []string{
		"0", "", "-", "-0", "255", "256", "12345678", "-123456789", "2147483648", "1.5e-7", "1e", `"7"`, `""`, `"a""b"`,
		`"1,5"`, `a"`, "é", "\xe9", strings.Repeat("x", 22), strings.Repeat("x", 23),
	} {
		f.Add(seed, "3", true)
		f.Add("0", seed, false)
	}
	f.Fuzz(func(t *testing.T, first, second string, hasDefault bool) {
		record := []byte(first + ",1,22,333,0,0,0," + second)
		for dtype, size := range map[batch.DType]int{
			batch.Bool:    1,
			batch.Uint8:   1,
			batch.Int32:   4,
			batch.Int64:   8,
			batch.Float32: 4,
			batch.Float64: 8,
			batch.String:  3,
		} {
			features := []batch.Feature{csvtest.At(dtype, 0), csvtest.At(dtype, 6, 7)}
			if hasDefault {
				features[0].Default = [][]byte{[]byte("\x01\x00\x00\x90\x00\x00\x00\x00")[:size]}
			}
			format, _ := detect.Sniff([]byte("0,0,0,0,0,0,0,0"), true, csvtest.NoHeader, features)
			fast, _ := format.NewDecoder(features)
			general, _ := format.NewDecoder(features)
			slow := csv.WithoutKernels(general)
			got := fmt.Sprint(batchtest.Decode(fast, features, record))
			want := fmt.Sprint(batchtest.Decode(slow, features, record))
			if got != want {
				t.Errorf("%s: got %s, want %s", dtype, got, want)
			}
		}
	})
}

func TestARecordTakesNoAllocation(t *testing.T) {
	for _, row := range []string{
		"1,2,3,4,5,6,7,8",
		"-1,,1e3,0.1234567890123456789,NA,\"a,\"\"b\",é" + strings.Repeat("x", 30) + ",\"12345678901\"",
	} {
		features := []batch.Feature{
			csvtest.OrZero(csvtest.At(batch.Int64, 0, 1, 4, 7)), csvtest.At(batch.Float32, 2),
			csvtest.At(batch.Float64, 3), csvtest.At(batch.String, 5, 6),
		}
		if row[0] == '1' {
			features = features[:3]
		}
		format, _ := detect.Sniff([]byte(row), true, csvtest.NoHeader, features)
		decoder, _ := format.NewDecoder(features)
		if count := batchtest.Allocations(t, decoder, features, []byte(row)); count > 0 {
			t.Errorf("%s: %v allocations", row, count)
		}
	}
}

func FuzzAnyTextIsReadOrRefused(f *testing.F) {
	f.Add("a,b\n1,\"x\"\"\"\r\n", uint8(3))
	f.Add("1;2\r3;\"", uint8(0))
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		features := []batch.Feature{csvtest.At(batch.Float32, 0), csvtest.At(batch.String, 1)}
		csvtest.Infer(text, detect.Options{})
		whole, wholeErr := csvtest.Parse(text, len(text)+1, detect.Options{}, features...)
		pieces, piecesErr := csvtest.Parse(text, int(piece)+1, detect.Options{}, features...)
		if fmt.Sprint(whole, wholeErr) != fmt.Sprint(pieces, piecesErr) {
			t.Errorf("whole: %v, %v; in pieces: %v, %v", whole, wholeErr, pieces, piecesErr)
		}
	})
}

// Whatever encoding/csv reads, we read alike. It differs only in how it treats a CR.
func FuzzRowsAgreeWithEncodingCSV(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"x\"\"\n\"\n", ",\n\n\"\",\" \"", "a,\"b\"c\n", "1,2\n3\n", "a,\"b"} {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		rows, err := stdcsv.NewReader(strings.NewReader(text)).ReadAll()
		if errors.Is(err, stdcsv.ErrBareQuote) || strings.ContainsAny(text, "\r\ufeff") ||
			err == nil && (len(rows) == 0 || len(rows[0]) < 2) {
			return
		}
		width := 2
		if err == nil {
			width = len(rows[0])
		}
		got, ourErr := csvtest.Parse(text, int(piece)+1, csvtest.Verbatim,
			csvtest.At(batch.String, csvtest.UpTo(width)...))
		if err != nil {
			// Lines of white space, which we skip, are short rows to it.
			if ourErr == nil && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' && r != '\n' }) {
				t.Errorf("got %q, want %v", got, err)
			}
			return
		}
		if want := fmt.Sprintf("[%q]", slices.Concat(rows...)); fmt.Sprintf("%q", got) != want || ourErr != nil {
			t.Errorf("got %q, %v; want %s", got, ourErr, want)
		}
	})
}

func FuzzEscapedCellsSurvive(f *testing.F) {
	f.Add("a\\", "\"b,\n", true)
	f.Add("\\N|", "\\\"", false)
	f.Fuzz(func(t *testing.T, first, second string, quoted bool) {
		escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, ",", `\,`, "|", `\|`, "\n", "\\\n", "\r", "\\\r").Replace
		if quoted {
			escape = func(cell string) string {
				return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(cell) + `"`
			}
		}
		options := csvtest.Verbatim
		options.Escape, options.Delimiters = `\`, []string{",", "|"}
		line := "x," + escape(first) + "|" + escape(second) + "\n"
		got, err := csvtest.Parse(line+line, 3, options, csvtest.At(batch.String, 1, 2))
		if diff := cmp.Diff([][]any{{first, second, first, second}}, got); diff != "" || err != nil {
			t.Error(err, diff)
		}
	})
}
