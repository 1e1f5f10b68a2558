package detect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

// readInferred gives the values of each feature, as a feed without features would read the text.
func readInferred(name, text string, options detect.Options) string {
	features, _, err := csvtest.InferFeatures(text, options.ForFile(name, []byte(text), false))
	if err != nil {
		return err.Error()
	}
	columns, err := csvtest.Parse(text, 7, options.ForFile(name, []byte(text), true), features...)
	if err != nil {
		return err.Error()
	}
	var described []string
	for i, feature := range features {
		described = append(described, fmt.Sprintf("%s=%v", feature.Name, columns[i]))
	}
	return strings.ReplaceAll(strings.Join(described, " "), "column_", "")
}

func TestWritersFormatsAreRead(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{csvtest.SparkFile, `1,"a\\b, \"c\""` + "\n" + `2,\\d\` + "\n", `0=[1 2] 1=[a\b, "c" \\d\]`},
		{csvtest.SparkFile, "n,t\n1,\"a\\\\\n\\\"b\"\n,\n", "n=[1 NaN] t=[a\\\n\"b ]"},
		{csvtest.SparkFile, ",a\n1,b\n", "0=[NaN 1] 1=[a b]"},
		{csvtest.SparkFile, "1,a;b\n2,c;d\n", "0=[1 2] 1=[a;b c;d]"},
		{csvtest.SparkFile, "1,\"1,5\"\n2,\"2,5\"\n", "0=[1 2] 1=[1,5 2,5]"},
		{csvtest.SparkFile, "n;t\n1.250;a,b\n", "n=[1.25] t=[a,b]"},
		{csvtest.SparkFile, "1\t\"a\\\"\"\n2\tb,c\n", `0=[1 2] 1=[a" b,c]`},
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
		{
			"", "y\n" + strings.Repeat("-1\n", detect.SampleRows) + "+1\n",
			"y=[" + strings.Repeat("-1 ", detect.SampleRows) + "1]",
		},
		{"", "a,,\nb,1,2\nc,,\n", "0=[a b c] 1=[NaN 1 NaN] 2=[NaN 2 NaN]"},
		{"", "\\N\x01a\nb\x01c\n", "0=[ b] 1=[a c]"},
		{"", "n\tt\n1\t\"a\nb\tc\nd\ne\"\n", "n=[1] t=[a\nb\tc\nd\ne]"},
		{
			"", "y,phone,id\n+1,+4930123456,12E5\n-1,+4940123456,1300\n",
			"y=[1 -1] phone=[+4930123456 +4940123456] id=[12E5 1300]",
		},
	} {
		if got := readInferred(test.name, test.text, detect.Options{}); got != test.want {
			t.Errorf("%q: got %q, want %q", test.text, got, test.want)
		}
	}
}

// Each is refused with some advice, and read rightly with the option that the advice names.
func TestWritersFormatsThatAreAmbiguous(t *testing.T) {
	for _, test := range []struct{ name, text, advice, option, want string }{
		{
			csvtest.SparkFile, `1,"a""b"` + "\n" + `2,"c\\,"` + "\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`,
			`0=[1 2] 1=[a"b c\\,]`,
		},
		{csvtest.SparkFile, `1,"a\b,"` + "\n", "escape=", `"escape":"\""`, `0=[1] 1=[a\b,]`},
		{csvtest.SparkFile, `1,"a,\"` + "\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`, `0=[1] 1=[a,\]`},
		{csvtest.SparkFile, "1\t\"a\"\"b\"\n", `dialect="rfc4180"`, `"dialect":"rfc4180"`, `0=[1] 1=[a"b]`},
		{csvtest.SparkFile, "1;2\n3;4\n", "delimiter=", `"delimiter":[","],"header":false`, "0=[1;2 3;4]"},
		{csvtest.SparkFile, "1;a, b\n2;c, d\n", "delimiter=", `"delimiter":[";"]`, "0=[1 2] 1=[a, b c, d]"},
		{
			csvtest.SparkFile, "a\tb,2,c\nd\te,3,f\n", `"\t"`, `"delimiter":["\t"],"header":false`,
			"0=[a d] 1=[b,2,c e,3,f]",
		},
		{
			csvtest.SparkFile, "a|0.5,2,3\nb|1.5,4,5\n", `"|"`, `"delimiter":["|"],"header":false`,
			"0=[a b] 1=[0.5,2,3 1.5,4,5]",
		},
		{"", "n,t\n1,\xc7\xd1\n", "encoding=", `"encoding":"cp949"`, "n=[1] t=[한]"},
		{"", "0,1\n7,1\n0,4\n5,3\n2,8\n9,6\n", "header=", `"header":true`, "0=[7 0 5 2 9] 1=[1 4 3 8 6]"},
		{"", "Sales,,\na,2,3\nb,4,5\n", "skip_rows=", `"skip_rows":1`, "0=[a b] 1=[2 4] 2=[3 5]"},
		{csvtest.SparkFile, "1~a\n2~b\n", `delimiter="~"`, `"delimiter":["~"]`, "0=[1 2] 1=[a b]"},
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
		if got := readInferred(test.name, test.text, detect.Options{}); !strings.Contains(got, test.advice) {
			t.Errorf("%q: got %q; want advice on %s", test.text, got, test.advice)
		}
		if got := readInferred(test.name, test.text, optionsOf(t, test.option)); got != test.want {
			t.Errorf("%q with %s: got %q, want %q", test.text, test.option, got, test.want)
		}
	}
}

func TestABadRowDoesNotHideSwallowedRows(t *testing.T) {
	got := readInferred("", "n\tt\n1\t\"a\n2\n3\tb\n4\tc\"\n", detect.Options{})
	if !strings.Contains(got, "a quoted cell takes in lines that are whole rows") {
		t.Errorf("got %q", got)
	}
}

func TestFormatsOfTheSameTable(t *testing.T) {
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
			got, err := csvtest.Parse(text, piece, detect.Options{}, csvtest.Named(batch.Int32, "id"),
				csvtest.Named(batch.String, "word"),
				csvtest.Named(batch.Float32, "score"))
			if fmt.Sprint(got) != want || err != nil {
				t.Errorf("%s in pieces of %d: got %v, %v", name, piece, got, err)
			}
		}
		// In a file that commas separate, only a float feature shows that "0,5" is a number.
		got := csvtest.Infer(text, detect.Options{})
		if !strings.Contains(strings.ToLower(got), "score:float64") && name != "quoted commas" {
			t.Errorf("%s: inferred %s", name, got)
		}
	}
}
