package csv

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
)

const sparkFile = "/data/part-00003-7d1c9e52-60ab-4c07-b1f4-2a9e03c5d8f6-c000.csv"

func orMark(feature batch.Feature) batch.Feature {
	feature.Default = [][]byte{[]byte("?")}
	return feature
}

// readInferred gives the values of each feature, as a feed without features would read the text.
func readInferred(name, text string, options Options) string {
	features, _, err := inferFeatures(text, options.ForFile(name, []byte(text), false))
	if err != nil {
		return err.Error()
	}
	columns, err := parse(text, 7, options.ForFile(name, []byte(text), true), features...)
	if err != nil {
		return err.Error()
	}
	var described []string
	for i, feature := range features {
		described = append(described, fmt.Sprintf("%s=%v", feature.Name, columns[i]))
	}
	return strings.ReplaceAll(strings.Join(described, " "), "column_", "")
}

func TestSparksNames(t *testing.T) {
	const id = "7d1c9e52-60ab-4c07-b1f4-2a9e03c5d8f6"
	for name, want := range map[string]bool{
		"part-00000-" + id + "-c000.csv.gz":              true,
		"s3://b/k=v/part-00000-" + id + ".c000.csv":      true,
		"part-00000-" + id + "_00002.c000.csv":           true,
		"part-00000-tid-123456-" + id + "-12-1-c000.csv": true,
		"part-r-00000-" + id + ".csv":                    true,
		"part-00000-" + id + "-c000":                     false, // a Hive table's
		"part-00000-" + id + "-c000.txt":                 false,
		"part-00000-" + id + "-c000.csv/part-00000.csv":  false, // our own
		"part-00000": false,
	} {
		if got := (Options{}).ForFile(name, nil, false).family() == SparkFamily; got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWritersFormsAreRead(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{sparkFile, `1,"a\\b, \"c\""` + "\n" + `2,\\d\` + "\n", `0=[1 2] 1=[a\b, "c" \\d\]`},
		{sparkFile, "n,t\n1,\"a\\\\\n\\\"b\"\n,\n", "n=[1 NaN] t=[a\\\n\"b ]"},
		{sparkFile, ",a\n1,b\n", "0=[NaN 1] 1=[a b]"},
		{sparkFile, "1,a;b\n2,c;d\n", "0=[1 2] 1=[a;b c;d]"},
		{sparkFile, "1,\"1,5\"\n2,\"2,5\"\n", "0=[1 2] 1=[1,5 2,5]"},
		{sparkFile, "n;t\n1.250;a,b\n", "n=[1.25] t=[a,b]"},
		{sparkFile, "1\t\"a\\\"\"\n2\tb,c\n", `0=[1 2] 1=[a" b,c]`},
		{"", "1\x01\"a\x017\n2\x01b, c\x018\n3\x01d\"\x019\n", `0=[1 2 3] 1=["a b, c d"] 2=[7 8 9]`},
		{"", "1\x01\"a,b\"\n", `0=[1] 1=["a,b"]`},
		{"", "1,\"a\x01b\"\n", "0=[1] 1=[a\x01b]"},
		{"", "1\x01\\N\x01\\N\n2\x01a\x01true\n3\x01b\x01false\n", "0=[1 2 3] 1=[ a b] 2=[NaN 1 0]"},
		{"", "n,t\n1,\"a\x01b\"\n2,\"c\x01d\"\n", "n=[1 2] t=[a\x01b c\x01d]"},
		{"", "7::1::0.5\n8::2::1.5\n", "0=[7 8] 1=[1 2] 2=[0.5 1.5]"},
		{"", "1.5e+00 2\n2.5e+00 4\n", "0=[1.5 2.5] 1=[2 4]"},
		{"", "  1.5   2 \n\n 10.5  14\n \n", "0=[1.5 10.5] 1=[2 14]"},
		{"", "\"a\",\"b\"\n\"r1\",2,3\n\"r2\",4,5\n", "0=[r1 r2] a=[2 4] b=[3 5]"},
		{"", "\"a\" \"b\"\n\"1\" 2 3\n\"2\" 4 5\n", "0=[1 2] a=[2 4] b=[3 5]"},
		{"", "a\tb\nr1\t2\t3\nr2\t4\t5\n", "0=[r1 r2] a=[2 4] b=[3 5]"},
		{"", "n,t\n1, a\n2, b\n", "n=[1 2] t=[a b]"},
		{"", "1, a, 5\n", "0=[1] 1=[a] 2=[5]"},
		{"", "0,1\n1,1\n2,0\n", "0=[0 1 2] 1=[1 1 0]"},
		{"", "n\tt\n1\t\"a\nb\"\n", "n=[1] t=[a\nb]"},
		{"", "n,t\n1,\"a\n2,b\"\n", "n=[1] t=[a\n2,b]"},
		{"", "\"a\x011\x01b\nc\x012\x01d\"\ne\x013\x01f\n", `0=["a c e] 1=[1 2 3] 2=[b d" f]`},
		{"", "y\n" + strings.Repeat("-1\n", sampleRows) + "+1\n", "y=[" + strings.Repeat("-1 ", sampleRows) + "1]"},
		{"", "a,,\nb,1,2\nc,,\n", "0=[a b c] 1=[NaN 1 NaN] 2=[NaN 2 NaN]"},
		{"", "\\N\x01a\nb\x01c\n", "0=[ b] 1=[a c]"},
		{"", "n\tt\n1\t\"a\nb\tc\nd\ne\"\n", "n=[1] t=[a\nb\tc\nd\ne]"},
		{
			"", "y,phone,id\n+1,+4930123456,12E5\n-1,+4940123456,1300\n",
			"y=[1 -1] phone=[+4930123456 +4940123456] id=[12E5 1300]",
		},
	} {
		if got := readInferred(test.name, test.text, Options{}); got != test.want {
			t.Errorf("%q: got %q, want %q", test.text, got, test.want)
		}
	}
}

// Each is refused with some advice, and read rightly with the option that the advice names.
func TestWritersFormsInDoubt(t *testing.T) {
	for _, test := range []struct{ name, text, advice, option, want string }{
		{
			sparkFile, `1,"a""b"` + "\n" + `2,"c\\,"` + "\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`,
			`0=[1 2] 1=[a"b c\\,]`,
		},
		{sparkFile, `1,"a\b,"` + "\n", "escape=", `"escape":"\""`, `0=[1] 1=[a\b,]`},
		{sparkFile, `1,"a,\"` + "\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`, `0=[1] 1=[a,\]`},
		{sparkFile, "1\t\"a\"\"b\"\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`, `0=[1] 1=[a"b]`},
		{sparkFile, "1;2\n3;4\n", "delimiter=", `"delimiter":[","],"header":false`, "0=[1;2 3;4]"},
		{sparkFile, "1;a, b\n2;c, d\n", "delimiter=", `"delimiter":[";"]`, "0=[1 2] 1=[a, b c, d]"},
		{sparkFile, "a\tb,2,c\nd\te,3,f\n", `"\t"`, `"delimiter":["\t"],"header":false`, "0=[a d] 1=[b,2,c e,3,f]"},
		{sparkFile, "a|0.5,2,3\nb|1.5,4,5\n", `"|"`, `"delimiter":["|"],"header":false`, "0=[a b] 1=[0.5,2,3 1.5,4,5]"},
		{"", "n,t\n1,\xc7\xd1\n", "encoding=", `"encoding":"cp949"`, "n=[1] t=[한]"},
		{"", "0,1\n7,1\n0,4\n5,3\n2,8\n9,6\n", "header=", `"header":true`, "0=[7 0 5 2 9] 1=[1 4 3 8 6]"},
		{"", "Sales,,\na,2,3\nb,4,5\n", "skip_rows=", `"skip_rows":1`, "0=[a b] 1=[2 4] 2=[3 5]"},
		{sparkFile, "1~a\n2~b\n", `delimiter="~"`, `"delimiter":["~"]`, "0=[1 2] 1=[a b]"},
		{"", `1,"a\"b"` + "\n" + `2,c\` + "\n", `dialect="spark"`, `"dialect":"spark"`, `0=[1 2] 1=[a"b c\]`},
		{"", "1\x01a\n2\x01\"b\x01c\"\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`, "0=[1 2] 1=[a b\x01c]"},
		{"", "n\tt\n1\t\"a\n2\tb\n3\tc\"\n", `quote=""`, `"quote":""`, `n=[1 2 3] t=["a b c"]`},
		{"", "n;t\n1;\"a\n2;b\"\n", `quote='"'`, `"quote":"\""`, "n=[1] t=[a\n2;b]"},
		{"", "n\tt\n1\t\"a\" b\n", `quote; give quote=""`, `"quote":""`, `n=[1] t=["a" b]`},
		{"", "0,1,2\n4,9,7\n3,8,1\n", "header=", `"header":true`, "0=[4 3] 1=[9 8] 2=[7 1]"},
		{"", "0,1,y\n4,9,a\n3,8,b\n", "header=", `"header":true`, "0=[4 3] 1=[9 8] y=[a b]"},
		{"", "0,1\n1,25\n2,3\n3,9\n", "header=", `"header":true`, "0=[1 2 3] 1=[25 3 9]"},
		{"", "0\n0.5\n1.5\n", "header=", `"header":true`, "0=[0.5 1.5]"},
		{"", "(4, 0.5)\n(3, 1.5)\n", "brackets", `"delimiter":["(",",",")"]`, "0=[ ] 1=[4 3] 2=[0.5 1.5] 3=[ ]"},
		{"", "4\x027\n3\x029\n", `delimiter="\u0002"`, `"delimiter":["\\x02"]`, "0=[4 3] 1=[7 9]"},
		{"", "4\x027\n3\x029\n", `delimiter="\u0002"`, `"delimiter":["\\002"]`, "0=[4 3] 1=[7 9]"},
		{"", "4\x027\n3\x029\n", `delimiter="\u0002"`, `"delimiter":["\\u0002"]`, "0=[4 3] 1=[7 9]"},
		{"", " 4  7\n13  9\n", `delimiter="\\s+"`, `"delimiter":["\\\\s+"]`, "0=[4 13] 1=[7 9]"},
		{"", "12 345\n3 400\n", `delimiter=" "`, `"delimiter":[","],"header":false`, "0=[12 345 3 400]"},
		{"", "0 3:1 8:0.5\n1 2:4\n", "LIBSVM", `"delimiter":["\t"],"header":false`, "0=[0 3:1 8:0.5 1 2:4]"},
		{
			"", "a,b\nr,2,3\ns,4,5\n", "skip_rows=1 and header=False", `"skip_rows":1,"header":false`,
			"0=[r s] 1=[2 4] 2=[3 5]",
		},
		{"", "Sales,,\n7,2,3\n9,4,5\n", "skip_rows=", `"skip_rows":1`, "0=[7 9] 1=[2 4] 2=[3 5]"},
		{"", "Sales,\n,\na,2\nb,4\n", "skip_rows=", `"skip_rows":2`, "0=[a b] 1=[2 4]"},
	} {
		if got := readInferred(test.name, test.text, Options{}); !strings.Contains(got, test.advice) {
			t.Errorf("%q: got %q; want advice on %s", test.text, got, test.advice)
		}
		if got := readInferred(test.name, test.text, optionsOf(t, test.option)); got != test.want {
			t.Errorf("%q with %s: got %q, want %q", test.text, test.option, got, test.want)
		}
	}
}

func TestABadRowDoesNotHideSwallowedRows(t *testing.T) {
	if got := readInferred("", "n\tt\n1\t\"a\n2\n3\tb\n4\tc\"\n", Options{}); !strings.Contains(got,
		errSwallowedRows.Error()) {
		t.Errorf("got %q", got)
	}
}

func TestSparksCellsSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.Ptr(rapid.StringOfN(rapid.RuneFrom([]rune("a\\\\\"\",;\n\r ")), 0, 6, -1), true)
		width := rapid.IntRange(2, 4).Draw(t, "width")
		var text strings.Builder
		var want []any
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(cell, width, width), 1, 40).Draw(t, "rows") {
			var cells []string
			for _, value := range row {
				switch {
				case value == nil:
					cells, want = append(cells, ""), append(want, "?")
				case *value == "" || strings.ContainsAny(*value, "\",\r\n"):
					cells, want = append(cells, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(*value)+`"`),
						append(want, *value)
				default:
					cells, want = append(cells, *value), append(want, *value)
				}
			}
			text.WriteString(strings.Join(cells, ",") + "\n")
		}
		options := noHeader.ForFile(sparkFile, nil, false)
		got, err := parse(text.String(), rapid.IntRange(1, 999).Draw(t, "piece"), options,
			orMark(at(batch.String, upTo(width)...)))
		if diff := cmp.Diff([][]any{want}, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

// decodeBothWays decodes a run of rows one by one and, if the decoder takes it, at once. The last row is odd.
func decodeBothWays(t *testing.T, options Options, usual, odd string, features ...batch.Feature) string {
	t.Helper()
	format, err := Sniff([]byte(usual), true, options, features)
	if err != nil {
		t.Fatal(err)
	}
	var records batch.Run
	for row := range records {
		records[row] = padded([]byte(usual))
	}
	records[batch.RunRows-1] = padded([]byte(odd))
	decoder, _ := format.NewDecoder(features)
	single, err := batchtest.Decode(decoder, features, records[:]...)
	if runs, takesRuns := decoder.(batch.RunDecoder); takesRuns {
		if whole, runErr := batchtest.Decode(wholeRun{runs, &records}, features, records[:]...); runErr == nil &&
			(err != nil || fmt.Sprint(whole) != fmt.Sprint(single)) {
			t.Errorf("%q: a run gives %v, and single rows %v, %v", odd, whole, single, err)
		}
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(single[0][len(single[0])-1])
}

func TestHivesListsAreRagged(t *testing.T) {
	const text = "2\x023\x01k\x03v\x02l\x03w\x011\x02\\N\n\\N\x01\x01\\N\n4\x01m\x03x\x012\n"
	features, _, err := inferFeatures(text, Options{})
	if err != nil {
		t.Fatal(err)
	}
	// Each feature has its values, and then its rows' splits.
	const want = "[[2 3 4] [0 2 2 3] [k\x03v l\x03w m\x03x] [0 2 2 3] [1 NaN 2] [0 2 2 3]]"
	if got, err := parse(text, 5, Options{}, features...); fmt.Sprint(got) != want {
		t.Errorf("got %q, %v", fmt.Sprint(got), err)
	}
	if _, err := parse("1,2,3\n", 5, Options{}, features...); !strings.Contains(fmt.Sprint(err),
		"has a variable length") {
		t.Errorf("in a file of commas: %v", err)
	}
}

func TestOnlyHivesNullTakesAStringsDefault(t *testing.T) {
	for cell, want := range map[string]string{`\N`: "?", "": "", `\NN`: `\NN`} {
		if got := decodeBothWays(t, Options{}, "1\x01a", "2\x01"+cell, orMark(at(batch.String, 1))); got != want {
			t.Errorf("%q: got %q", cell, got)
		}
	}
}
