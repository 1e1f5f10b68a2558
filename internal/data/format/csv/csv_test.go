package csv

import (
	"bytes"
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
	"golang.org/x/text/transform"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

func at(dtype batch.DType, columns ...int) batch.Feature {
	feature := batch.Feature{Name: "x", DType: dtype, Shape: []int{len(columns)}}
	for _, column := range columns {
		feature.Columns = append(feature.Columns, batch.Source{Index: column})
	}
	return feature
}

func named(dtype batch.DType, name string) batch.Feature {
	return batch.Feature{Name: name, DType: dtype}
}

func upTo(n int) (columns []int) {
	for column := range n {
		columns = append(columns, column)
	}
	return columns
}

var noHeader = Options{Header: new(false), Delimiters: []string{","}}

// verbatim leaves nothing to be found from the content.
var verbatim = Options{
	Header: new(false), Delimiters: []string{","}, SkipRows: new(0), Encoding: "bytes", BlankRows: KeepBlankRows,
}

// parse frames text as if it came in pieces of the given size.
func parse(text string, piece int, options Options, features ...batch.Feature) ([][]any, error) {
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
	text string, piece int, options Options, features []batch.Feature,
) (format Form, records [][]byte, err error) {
	if err := options.Validate(); err != nil {
		return format, nil, err
	}
	options.file.hasWideMark = hasWideMark([]byte(text))
	if transcoder := Transcoder([]byte(text), options); transcoder != nil {
		text, _, err = transform.String(transcoder, text)
		if err != nil {
			return format, nil, err
		}
	}
	format, err = Sniff([]byte(text), true, options, features)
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

func TestFormsOfTheSameTable(t *testing.T) {
	want := "[[1 -20] [a b,c] [0.5 1000]]"
	for name, text := range map[string]string{
		"plain":               "id,word,score\n1,a,0.5\n-20,\"b,c\",1e3\n",
		"no final newline":    "id,word,score\n1,a,0.5\n-20,\"b,c\",1e3",
		"CRLF":                "id,word,score\r\n1,a,0.5\r\n-20,\"b,c\",1e3\r\n",
		"CR":                  "id,word,score\r1,a,0.5\r-20,\"b,c\",1e3\r",
		"mixed line ends":     "id,word,score\r\r\n1,a,0.5\r-20,\"b,c\",1e3\n",
		"byte order mark":     "\xef\xbb\xbf\"id\",word,score\n1,a,0.5\n-20,\"b,c\",1e3\n",
		"tabs":                "id\tword\tscore\n1\ta\t0.5\n-20\tb,c\t1e3\n",
		"semicolons":          "id;word;score\n1;a;0.5\n-20;b,c;1e3\n",
		"pipes":               "id|word|score\n1|a|0.5\n-20|b,c|1e3\n",
		"blank lines":         "\nid,word,score\n\n1,a,0.5\r\n\r\n-20,\"b,c\",1e3\n\n",
		"all quoted":          "\"id\",\"word\",\"score\"\n\"1\",\"a\",\"0.5\"\n\"-20\",\"b,c\",\"1e3\"\n",
		"other columns":       "score,x,word,id,y\n.5,\"\n\",a,+1,\n1000.,5\",\"b,c\",-20.0,z\n",
		"rows of delimiters":  "id,word,score\n,,\n1,a,0.5\n  \n\"\",\"\", \n-20,\"b,c\",1e3\n,,\n\x1a",
		"title":               "Scores, as of \"today\"\n\nid,word,score\n1,a,0.5\n-20,\"b,c\",1e3\n",
		"padded title":        "Scores;;\nRows;2;\n;;\nid;word;score\n1;a;0.5\n-20;b,c;1e3\n",
		"broken title":        "\"Q1\" scores\nid,word,score\n1,a,0.5\n-20,\"b,c\",1e3\n",
		"comments above":      "# id, word\n# by hand\nid,word,score\n1,a,0.5\n-20,\"b,c\",1e3\n",
		"Excel's hint":        "sep=;\r\nid;word;score\r\n1;a;0.5\r\n-20;b,c;1e3\r\n",
		"decimal commas":      "id;word;score\n1;a;0,5\n-20;b,c;1.000,0\n",
		"quoted commas":       "id,word,score\n1,a,\"0,5\"\n-20,\"b,c\",\"1000,0\"\n",
		"thousands":           "id,word,score\n1,a,0.5\n-20,\"b,c\",\"1,000.0\"\n",
		"trailing delimiters": "id,word,score,\n1,a,0.5,\n-20,\"b,c\",1e3,\n",
		"typed with spaces":   "id, word, score\n1, a, 0.5\n-20, \"b,c\", 1e3\n",
		"Hive":                "id\x01word\x01score\n1\x01a\x010.5\n-20\x01b,c\x011e3\n",
		"spaces and capitals": "ID, Word ,score\n 1 ,a, 0.5\n-20,\"b,c\",1E+3\n",
	} {
		for _, piece := range []int{1, 7, len(text)} {
			got, err := parse(text, piece, Options{}, named(batch.Int32, "id"), named(batch.String, "word"),
				named(batch.Float32, "score"))
			if fmt.Sprint(got) != want || err != nil {
				t.Errorf("%s in pieces of %d: got %v, %v", name, piece, got, err)
			}
		}
		// In a file that commas separate, only a float feature shows that "0,5" is a number.
		if got := infer(text, Options{}); !strings.Contains(strings.ToLower(got), "score:float64") &&
			name != "quoted commas" {
			t.Errorf("%s: inferred %s", name, got)
		}
	}
}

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
		{"a,b\n1,2\n", "[[2]]", []batch.Feature{at(batch.Int32, 1)}},
		{"1,2\n3,4\n", "[[2 4]]", []batch.Feature{at(batch.Int32, 1)}},
		{"name,age\nx,1\ny,2\n", "[[x y]]", []batch.Feature{at(batch.String, 0)}},
		{"x,1\ny,2\n", "[[x y]]", []batch.Feature{at(batch.String, 0)}},
		{"1,\"a;b\"\n2,\"c;d\"\n", "[[1 2]]", []batch.Feature{at(batch.String, 0)}},
		{"0,1,2,3,4\n5,6,7,8,9\n", "[[0 5]]", []batch.Feature{at(batch.Int32, 0)}},
		{"1,2,3\n", "[[3 1 2]]", []batch.Feature{at(batch.Int64, 2, 0, 1)}},
		{
			"1,007,3\n", "[[1 7 3] [007] [7 7]]",
			[]batch.Feature{at(batch.Int64, 0, 1, 2), at(batch.String, 1), at(batch.Uint8, 1, 1)},
		},
		{"true,0,FALSE,1\n", "[[1 0 0 1]]", []batch.Feature{at(batch.Bool, 0, 1, 2, 3)}},
		{
			"1,,NA\n\\N,2,\n", "[[1 8 9 7 2 9]]",
			[]batch.Feature{withDefault(at(batch.Uint8, 0, 1, 2), "\x07", "\x08", "\x09")},
		},
		{"1,,NA\n", "[[? NA]]", []batch.Feature{withDefault(at(batch.String, 1, 2), "?")}},
		{
			"9223372036854775807,-9223372036854775808\n", "[[9223372036854775807 -9223372036854775808]]",
			[]batch.Feature{at(batch.Int64, 0, 1)},
		},
		{"-0.0,inf,NaN\n", "[[-0 +Inf NaN]]", []batch.Feature{at(batch.Float32, 0, 1, 2)}},
		{"1,5;2\n3,5;4\n", "[[1.5 3.5]]", []batch.Feature{at(batch.Float32, 0)}},
		{"x;y\n1,5;2\n3,;4\n +3,e1;4\n", "[[1.5 3 30]]", []batch.Feature{at(batch.Float32, 0)}},
		{"1,5;2\n3,5;4\n", "[[2 4]]", []batch.Feature{at(batch.Int32, 1)}},
	} {
		if got, err := parse(test.text, 99, Options{}, test.features...); fmt.Sprint(got) != test.want || err != nil {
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
		{"1,2\n3,x\n", at(batch.Int32, 1), `feature "x", column 1: "x" is not an integer`},
		{"a,b\n3,1.5\n", named(batch.Int32, "b"), `column 1 ("b"): "1.5" is not an integer`},
		{"1,256\n", at(batch.Uint8, 1), `"256" does not fit in uint8`},
		{"1,-1\n", at(batch.Uint8, 1), `"-1" does not fit in uint8`},
		{"1,2\n", at(batch.Bool, 1), `"2" does not fit in bool`},
		{"1,9223372036854775808\n", at(batch.Int64, 1), "does not fit in int64"},
		{"1,1e39\n", at(batch.Float32, 1), "is too large"},
		{"1,2\n1,0x10p0\n", at(batch.Float64, 1), "is not a number"},
		{"1,2\n1,1e\n", at(batch.Float64, 1), "is not a number"},
		{"1,2\n1,-\n", at(batch.Float64, 1), "is not a number"},
		{"1,2\n1,\n", at(batch.Int32, 1), "give the feature a default"},
		{"1,2\n3\n", at(batch.Int32, 0, 1), "the row has 1 cells, but the file's rows have 2"},
		{"1,2,3\n3,4\n", at(batch.Int32, 0), "the row has 2 cells"},
		{"1,2\n3,4,5\n", at(batch.Int32, 0, 1), "the row has 3 cells"},
		{"0,0,0,0\n0,0,0,0,\n", at(batch.Int32, 0, 1, 2, 3), "the row has 5 cells"},
		{"1,2\n\n3,\"4\n5,6\n", at(batch.Int32, 0), "line 3: a quote opens here and never closes"},
		{"1,2\n3,\"a\"b\n", at(batch.Int32, 0), "text follows a closing quote"},
		{"1,2\n", at(batch.Int32, 2), "there is no column 2"},
		{"a,b\n1,2\n", named(batch.Int32, "c"), `names no column "c"`},
		{"id,price\n1,2\n", named(batch.Int32, "prize"), `did you mean "price"?`},
		{"a,a\n1,2\n", named(batch.Int32, "a"), "columns 0 and 1 are both named"},
		{"a,b\nc,d\n", at(batch.String, 0), "header=True or header=False"},
		{"a,2\n1,2\n", at(batch.Int32, 0, 1), "header=True or header=False"},
		{"?,7,8\n4,5,6\n", at(batch.Float32, 0), "header=True or header=False"},
		{"Al,A/5,22\nBo,175,38\nCy,310,26\n", at(batch.String, 0), "header=True or header=False"},
		{"country,2019,2020\nFR,1.5,7\n", at(batch.Float32, 1), "header=True or header=False"},
		{"0,1,2,3,4\n7,0,0,9,0\n", at(batch.Int32, 1), "header=True or header=False"},
		{"3,4\n", named(batch.Int32, "x"), `names no column "x"`},
		{"x\n1\n\xef\xbb\xbfx\n2\n", named(batch.String, "x"), "line 3: a byte order mark"},
		{strings.Repeat("1,", maxColumns), at(batch.Int32, 0), "more than 1048576 cells"},
		{"1, J\t1\n2, K\t2\n3, L\n", at(batch.String, 0), "say which with delimiter="},
		{"1, J\t\"big\" one\n2, K\tsmall\n", at(batch.String, 0), "say which with delimiter="},
		{"1,a;b\n2,c;d\n", at(batch.String, 0), "say which with delimiter="},
	} {
		if got, err := parse(test.text, 99, Options{}, test.feature); err == nil ||
			!strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, %v; want %q", test.text, got, err, test.want)
		}
	}
}

func TestLinesAreCountedThroughQuotesAndBlanks(t *testing.T) {
	framer := Framer{Dialect: newDialect(Options{}, ","), blanks: BlankRules{SkipsEmptyLines: true}, position: 2}
	spans, _, _ := framer.Frame([]byte("\n\"a\nb\nc\"\nd"), true, nil)
	if len(spans) != 2 || spans[0].Position != 3 || spans[1].Position != 6 {
		t.Errorf("got %v", spans)
	}
}

func TestAnEndlessRowIsRefused(t *testing.T) {
	framer := Framer{Dialect: newDialect(Options{}, ",")}
	data := append([]byte(`1,"`), bytes.Repeat([]byte("a\n"), MaxRowBytes/2)...)
	if _, _, err := framer.Frame(data, false, nil); err == nil {
		t.Error("the framer asked for more")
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
		got, err := parse(text.String(), rapid.IntRange(1, 100).Draw(t, "piece"), verbatim,
			at(batch.String, upTo(width)...))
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
		got, err := parse(strings.Join(cells, ","), 999, noHeader, at(batch.Int64, upTo(len(cells))...))
		if diff := cmp.Diff([][]any{want}, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

func checkFloats(t *testing.T, cells []string) {
	t.Helper()
	for dtype, bits := range map[batch.DType]int{batch.Float32: 32, batch.Float64: 64} {
		got, err := parse(strings.Join(cells, "\n"), math.MaxInt32, noHeader, at(dtype, 0))
		if err != nil {
			t.Fatal(err)
		}
		for i, cell := range cells {
			if want, _ := strconv.ParseFloat(cell,
				bits); math.Float64bits(got[0][i].(float64)) != math.Float64bits(want) {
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
			features := []batch.Feature{at(dtype, 0), at(dtype, 6, 7)}
			if hasDefault {
				features[0].Default = [][]byte{[]byte("\x01\x00\x00\x90\x00\x00\x00\x00")[:size]}
			}
			format, _ := Sniff([]byte("0,0,0,0,0,0,0,0"), true, noHeader, features)
			fast, _ := format.NewDecoder(features)
			general, _ := format.NewDecoder(features)
			if table, isTable := general.(*tableDecoder); isTable {
				general = table.decoder
			}
			slow := general.(*decoder)
			slow.small, slow.index.marks, slow.groups[0].dtype = nil, kernel.Marks{}, 0
			if got, want := fmt.Sprint(batchtest.Decode(fast, features, record)),
				fmt.Sprint(batchtest.Decode(slow, features, record)); got != want {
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
			orZero(at(batch.Int64, 0, 1, 4, 7)), at(batch.Float32, 2), at(batch.Float64, 3), at(batch.String, 5, 6),
		}
		if row[0] == '1' {
			features = features[:3]
		}
		format, _ := Sniff([]byte(row), true, noHeader, features)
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
		features := []batch.Feature{at(batch.Float32, 0), at(batch.String, 1)}
		infer(text, Options{})
		whole, wholeErr := parse(text, len(text)+1, Options{}, features...)
		pieces, piecesErr := parse(text, int(piece)+1, Options{}, features...)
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
		got, ourErr := parse(text, int(piece)+1, verbatim, at(batch.String, upTo(width)...))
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
		options := verbatim
		options.Escape, options.Delimiters = `\`, []string{",", "|"}
		line := "x," + escape(first) + "|" + escape(second) + "\n"
		got, err := parse(line+line, 3, options, at(batch.String, 1, 2))
		if diff := cmp.Diff([][]any{{first, second, first, second}}, got); diff != "" || err != nil {
			t.Error(err, diff)
		}
	})
}
