package detect_test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

func optionsOf(t *testing.T, encoded string) (options detect.Options) {
	t.Helper()
	if err := json.Unmarshal([]byte("{"+encoded+"}"), &options); err != nil {
		t.Fatal(err)
	}
	return options
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// Each ambiguous text has the option that its error names, and what that option then gives.
func TestAnAmbiguityNamesTheOptionThatSettlesIt(t *testing.T) {
	x, word := csvtest.Named(batch.Float64, "x"), csvtest.Named(batch.String, "word")
	late := func(header, usual, last string) string {
		return header + strings.Repeat(usual, detect.SampleBytes) + last
	}
	for _, test := range []struct {
		text                string
		feature             batch.Feature
		advice, option, end string
	}{
		{"x;y\n1,234;1\n", x, "decimal=", `"decimal":","`, "[1.234]"},
		{"x,y\n\"1,234\",1\n", x, "decimal=", `"decimal":"."`, "[1234]"},
		{"x;y\n0,5;1\n1.234;1\n", x, "decimal=", `"decimal":","`, "[0.5 1234]"},
		{"x,y\n0.5,1\n\"1,234\",1\n", x, "decimal=", `"decimal":"."`, "[0.5 1234]"},
		{late("x;y\n", "1;1\n", "2,5;1\n"), x, "decimal=", `"decimal":","`, "1 2.5]"},
		{"x,y\n1,\"a \\\"b\\\", c\"\n", x, "escape=", `"escape":"\\"`, "[1]"},
		{"word,y\na\\,b\\\\\\N,1\n", word, "escape=", `"escape":"\\"`, `[a,b\\N]`},
		{"word\ty\n\"5 inch\t1\nb\t2\n", word, `quote=""`, `"quote":""`, `["5 inch b]`},
		{"x,y\n1,2\n# it's \"odd\n3,4\n", x, "comment=", `"comment":"#"`, "[1 3]"},
		{"Report\n1,2\n3,4\n", csvtest.At(batch.Int32, 0), "skip_rows=", `"skip_rows":1`, "[1 3]"},
		{"7,8\nx,y\n1,2\n", x, "skip_rows=", `"skip_rows":1`, "[1]"},
		{"Words\nword\na\n", word, "skip_rows=", `"skip_rows":1`, "[a]"},
		{
			"Report\nname,city\nAl,Oslo\nBo,Rome\n", csvtest.At(batch.String, 0), "skip_rows=",
			`"header":true,"skip_rows":1`,
			"[Al Bo]",
		},
		{"x,y\n1,2\n3,4\nx,y,z\n5,6,7\n", csvtest.Named(batch.Int32, "z"), "skip_rows=", `"skip_rows":3`, "[7]"},
		{"land,2010,2015\nUS,5,6\nDE,7,8\n", csvtest.At(batch.Int32, 1), "header=", `"header":true`, "[5 7]"},
		{",0,1\n0,5,6\n1,8,9\n", csvtest.At(batch.Int32, 1), "header=", `"header":true`, "[5 8]"},
		{"0,1\na,b\nc,d\n", csvtest.At(batch.String, 1), "header=", `"header":true`, "[b d]"},
		{
			"abcdef,cat\n1bc2ef,dog\n23aa4f,cow\n", csvtest.At(batch.String, 1), "header=", `"header":false`,
			"[cat dog cow]",
		},
		{"x;y\n1.000;1,5\n12.000;2,5\n", csvtest.Named(batch.Int32, "x"), "decimal=", `"decimal":","`, "[1000 12000]"},
		{"x;y\n1.234;a\n", x, "decimal=", `"decimal":"."`, "[1.234]"},
		{"x\n1,5\n2,5\n", csvtest.Named(batch.String, "x"), "decimal=", `"decimal":","`, "[1,5 2,5]"},
		{"word\rcaf\x8e\r", word, "encoding=", `"encoding":"mac_roman"`, "[café]"},
		{"1 2\n3 4\n", csvtest.At(batch.Int32, 0), "delimiter=", `"delimiter":[" "]`, "[1 3]"},
		{"1::Heat::a|b\n2::Up::c|d\n", csvtest.At(batch.String, 1), "delimiter=", `"delimiter":["::"]`, "[Heat Up]"},
		{"y::x\n1::2\n\"3::\"::4\n", x, "delimiter=", `"delimiter":["::"]`, "[2 4]"},
		{"y\xfex\n1\xfe2\n", x, "encoding=", `"delimiter":["þ"],"encoding":"latin-1"`, "[2]"},
		{"word\nPlze\xf2\n", word, "encoding=", `"encoding":"cp1250"`, "[Plzeň]"},
		{late("word\n", "a\n", "I\xf0d\xfdr\n"), word, "encoding=", `"encoding":"cp1254"`, "a Iğdır]"},
		{"x,m\xecsto\n1,a\n", x, "encoding=", `"encoding":"cp1250"`, "[1]"},
		{inUTF16(binary.LittleEndian, "word\nZoë\n"), word, "encoding=", `"encoding":"utf-16-le"`, "[Zoë]"},
		{inUTF16(binary.LittleEndian, "\ufeffword\na\ufffd\n"), word, "encoding=", `"encoding":"utf-16"`, "[a\ufffd]"},
		{"word\nhello, you\n", word, "delimiter=", `"delimiter":["\t"]`, "[hello, you]"},
		{"word\n\xcf\xf0\xe8\xe2\xe5\xf2\n", word, "encoding=", `"encoding":"cp1251"`, "[Привет]"},
		{"word\n\x83\x65\x83\x58\x83\x67\n", word, "encoding=", `"encoding":"shift_jis"`, "[テスト]"},
		{"word\nZoë\nZo\xeb\n", word, "encoding=", `"encoding":"bytes"`, "[Zoë Zo\xeb]"},
	} {
		got, err := csvtest.Parse(test.text, 1<<20, detect.Options{}, test.feature)
		if err == nil || !strings.Contains(err.Error(), test.advice) {
			t.Errorf("%.50q: got %.50v, %v; want advice on %s", test.text, fmt.Sprint(got), err, test.advice)
		}
		got, err = csvtest.Parse(test.text, 1<<20, optionsOf(t, test.option), test.feature)
		if !strings.HasSuffix(fmt.Sprint(got), test.end+"]") || err != nil {
			t.Errorf("%.50q with %s: got %.50v, %v; want %s", test.text, test.option, fmt.Sprint(got), err, test.end)
		}
	}
}

func TestOptions(t *testing.T) {
	x, word := csvtest.OrZero(csvtest.Named(batch.Int64, "x")), csvtest.Named(batch.String, "word")
	for _, test := range []struct {
		text, option string
		feature      batch.Feature
		want         string
	}{
		{"x,y\n-999,1\n999,2\n,3\n", `"null_values":["-999","999"]`, x, "[[0 0 0]]"},
		{"x,y\nNA,1\n", `"null_values":[]`, x, "is not an integer"},
		{"word,y\n\\N,1\n\"\\N\",2\nNA,3\n", `"null_values":["\\N"]`, word, `[[ \N NA]]`},
		{"x,y\n1,2\n,\n", ``, x, "[[1 0]]"},
		{"x,y\n1,2\n,\n", `"blank_rows":"skip"`, x, "[[1]]"},
		{"x\n1\n\n2\n", `"blank_rows":"keep"`, x, "[[1 0 2]]"},
		{"x\n1\n\"\"\n2\n", ``, x, "[[1 0 2]]"},
		{"word|y\n'a|''b'|1\n", `"quote":"'"`, word, "[[a|'b]]"},
		{"word,y\n\"a\n#b\",1\n#c,2\n", `"comment":"#"`, word, "[[a\n#b]]"},
		{"x\n1,5\n2\n", ``, csvtest.Named(batch.Float32, "x"), "[[1.5 2]]"},
		{"x;y\n1.5;1\n", `"decimal":","`, csvtest.Named(batch.Float32, "x"), `does not have "," for its decimal mark`},
		{
			"x,y\n\"0,5\",1\n1.5,2\n", `"decimal":","`, csvtest.Named(batch.Float32, "x"),
			`does not have "," for its decimal mark`,
		},
		{"7|0,1,2\n8|3,4,5\n", ``, csvtest.At(batch.Uint8, 0, 1, 3), "[[7 0 2 8 3 5]]"},
		{"7|0,1\n8|3,4\n", `"delimiter":["|",","]`, csvtest.At(batch.Uint8, 0, 1, 2), "[[7 0 1 8 3 4]]"},
		{"7|0,1,2\n8|3,4,5\n", `"delimiter":["|"]`, csvtest.At(batch.String, 1), "[[0,1,2 3,4,5]]"},
		{"Report,,\n\nx,y,z\n1,2,3\n4,5,6\n", ``, csvtest.At(batch.Int32, 0), "[[1 4]]"},
		{"1,2\n3,4\nnot,a,row\n", ``, csvtest.At(batch.Int32, 0), "the row has 3 cells"},
		{"a\n1\n2\nExported by me, today\n", ``, csvtest.At(batch.Int32, 0), "the row has 2 cells"},
		{"5\nann,x\nbob,1\ncy,2\n", ``, csvtest.At(batch.Int32, 1), "the row has 1 cells"},
		{"1\n4,5\n", ``, csvtest.At(batch.Int32, 0, 1), "the row has 1 cells"},
		{"genre\nDrama|War\nDrama|War\nA|B\n", `"header":true`, csvtest.At(batch.String, 0), "skip_rows="},
		{",name,v\nu1,ann,?\nu2,bob,1\nu3,cy,2\n", `"header":true`, csvtest.At(batch.String, 1), "[[ann bob cy]]"},
		{"NA,cat\n1,dog\n2,cow\n", ``, csvtest.OrZero(csvtest.At(batch.Int64, 0)), "[[0 1 2]]"},
		{",\n,\n", ``, csvtest.OrZero(csvtest.At(batch.Int64, 1)), "[[0 0]]"},
		{"1,5\n2,5\n", `"decimal":","`, csvtest.At(batch.Float32, 0), "[[1.5 2.5]]"},
		{"x\n1e+05\n1.0E7\n", ``, x, "[[100000 10000000]]"},
		{"x\n1.25e1\n", ``, x, "is not an integer"},
		{"y,word\n\xe9\xe9 \xe9\xe9 \xe9,café\n", ``, word, "[[café]]"},
		{"a,b\n", `"delimiter":["1"]`, x, "cannot be used"},
		{"a,b\n", `"escape":"ab"`, x, "cannot be used"},
		{"a,b\n", `"encoding":"klingon"`, x, `"klingon" is unknown`},
		{"word\n\x83\xff\n", `"encoding":"shift_jis"`, word, "is not valid in the file's encoding"},
		{inUTF16(binary.LittleEndian, "\ufeffword\nab")[:15], ``, word, "has U+FFFD"},
	} {
		got, err := csvtest.Parse(test.text, 2, optionsOf(t, test.option), test.feature)
		if !strings.Contains(fmt.Sprint(got, err), test.want) {
			t.Errorf("%q with %s: got %v, %v; want %s", test.text, test.option, got, err, test.want)
		}
	}
}

func inUTF32(order binary.ByteOrder, text string) string {
	encoded, _ := binary.Append(nil, order, []rune(text))
	return string(encoded)
}

func TestAMarkOrTheOptionGivesTheEncoding(t *testing.T) {
	const text = "n,Größe\n1,CAFÉ’S\n2,“5 €”\n"
	for _, test := range []struct{ encoded, encoding string }{
		{text, ""},
		{strings.Replace(text, "ö", "o\u0308", 1), ""},
		{inUTF16(binary.LittleEndian, "\ufeff"+text), ""},
		{inUTF16(binary.BigEndian, "\ufeff"+text), ""},
		{inUTF16(binary.BigEndian, "\ufeff"+text), "utf-16"},
		{inUTF16(binary.BigEndian, text), "utf-16-be"},
		{inUTF32(binary.LittleEndian, "\ufeff"+text), ""},
		{inUTF32(binary.BigEndian, "\ufeff"+text), "utf-32"},
		{inUTF32(binary.BigEndian, text), "utf-32-be"},
		{"\ufeff" + text, "cp1252"},
		{"n,Gr\xf6\xdfe\n1,CAF\xc9\x92S\n2,\x935 \x80\x94\n", "cp1252"},
	} {
		got, err := csvtest.Parse(test.encoded, 5, detect.Options{Encoding: test.encoding},
			csvtest.Named(batch.String, "größe"))
		if fmt.Sprint(got) != "[[CAFÉ’S “5 €”]]" {
			t.Errorf("%q as %q: got %v, %v", test.encoded, test.encoding, got, err)
		}
	}
}

func TestASniffDoesNotDependOnHowMuchItIsGiven(t *testing.T) {
	text := []byte("x;y\n" + strings.Repeat("1;1\n", detect.SampleBytes/4) + "2,5;\xe9\n")
	_, err := detect.Sniff(text[:detect.SampleBytes], false, detect.Options{}, nil)
	if !errors.Is(err, detect.ErrShortSample) {
		t.Errorf("got %v", err)
	}
	short, shortErr := detect.Sniff(text[:detect.SampleBytes+1], false, detect.Options{}, nil)
	if whole, err := detect.Sniff(text, true, detect.Options{}, nil); short != whole || cmp.Or(shortErr, err) != nil {
		t.Errorf("got %v, %v and %v, %v", short, shortErr, whole, err)
	}
}

func TestInference(t *testing.T) {
	const ambiguousMark = `has a mark that could be decimal or stand between thousands; ` +
		`say which with decimal="," or decimal="."`
	for text, want := range map[string]string{
		"a,b,c,d\n1,1.5,x,true\n-2,3,,False\n":                   "a:int64 b:float64 c:string d:bool",
		"a,b,c\n007,9223372036854775808,0\n010,x,0.5\n":          "a:string b:string c:float64",
		"a,b,c,d\n1,9007199254740993,,true\nNA,,,\n2,1,,false\n": `a:float64? b:string c:string d:float32? "b" holds numbers, but is read as strings because of "9007199254740993"`,
		"1,x\n2,y\n":                               "column_0:int64@0 column_1:string@1",
		",a,a, b ,\n0,1,2,3,\n":                    "column_0:int64@0 a:int64@1 a_2:int64@2 b:int64",
		"a,b\n1,1\n2,2\n3,oops\n":                  `a:int64 b:string "b" holds numbers, but is read as strings because of "oops"`,
		"a;b\n1,5;x, y\n2;z\n":                     "a:float64 b:string",
		"a,b\n1.5,\"1,2\"\n2,\"3\"\n":              `a:float64 b:string "b" holds numbers, but is read as strings because of "1,2"`,
		"7|0,1,2\n8|3,4,5\n":                       "column_0:int64@0 column_1:int64@1 column_2:int64@2 column_3:int64@3",
		"who,day\nAl,2024-01-05\nBo,2024-02-01\n":  "who:string day:string",
		"Exported by,Al\n\nname,age\nBo,5\nCy,7\n": "name:string age:int64",
		"a,b\n1,\"1,234\"\n":                       `column 1 ("b"): "1,234" ` + ambiguousMark,
		"name,city\nAl,Oslo\n":                     detect.ErrAmbiguousHeader.Error(),
		"a,b\n1,\"" + strings.Repeat("long\n", detect.SampleBytes) + "\"\n2,\"\"": "a:int64 b:string",
	} {
		if got := csvtest.Infer(text, detect.Options{}); got != want {
			t.Errorf("%.60q: got %s, want %s", text, got, want)
		}
	}
}

func TestARemarkNamesTheCellThatMadeStrings(t *testing.T) {
	for text, want := range map[string]string{
		"0.5\n9007199254740993\n": "9007199254740993", "0.5\n1e5\n007\n": "007", "1\n12E5\n": "12E5",
	} {
		_, remarks, err := csvtest.InferFeatures(text, csvtest.NoHeader)
		if !strings.Contains(fmt.Sprint(remarks), fmt.Sprintf("because of %q", want)) {
			t.Errorf("%q: got %q, %v", text, remarks, err)
		}
	}
}
