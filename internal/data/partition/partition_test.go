package partition

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWhichFoldersGiveColumns(t *testing.T) {
	for _, each := range []struct{ paths, files, want string }{
		{"/t", "/t/y=1/m=a/p /t/y=2/m=b/p", "y m"},
		{"/t/", "/t/y=1/batch/m=a/p", "y m"},
		{"file:///t", "/t/y=1/p", "y"},
		{"hdfs:///t", "hdfs://nn:8020/t/y=1/p", "y"},
		{"s3://a=b/t", "s3://a=b/t/y=1/p", "y"},
		{"/t", "/t/a=b.csv /t/=1/p", ""},
		{"/t/y=*", "/t/y=1/m=a/p", "y m"},
		{"/t/y={1,2}/m=a/*.csv", "/t/y=1/m=a/p.csv", "y m"},
		{"/t/y=1", "/t/y=1/m=a/p", "m"},
		{"/t/y=[1]", "/t/y=[1]/m=a/p", "m"},
		{"/t/y=1/*/p", "/t/y=1/m=a/p", "m"},
		{"/t/y=1/p", "/t/y=1/p", ""},
		{"/t/y=1 /t/y=2", "/t/y=1/p /t/y=2/p", "y"},
		{"/t/y=1/m=a/p /t/y=1/m=b/p", "/t/y=1/m=a/p /t/y=1/m=b/p", "m"},
		{"/t/y=1 /u", "/t/y=1/p /u/p", ""},
		{"/runs/lr=0.1/data", "/runs/lr=0.1/data/y=1/p", "y"},
		{"/runs/lr=0.1/data /runs/lr=0.2/data", "/runs/lr=0.1/data/p /runs/lr=0.2/data/p", ""},
	} {
		columns, err := NewTable(strings.Fields(each.paths)).Columns(slices.Values(strings.Fields(each.files)))
		var keys []string
		for _, column := range columns {
			keys = append(keys, column.Key)
		}
		if got := strings.Join(keys, " "); got != each.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", each.paths, got, err, each.want)
		}
	}
}

func TestEscapes(t *testing.T) {
	for name, want := range map[string][2]string{
		"k=a%2Fb%3Dc%25":               {"k", "a/b=c%"},
		"k=10%3A30 am+1":               {"k", "10:30 am+1"},
		"a%3Db=c=d":                    {"a=b", "c=d"},
		"k=100%":                       {"k", "100%"},
		"k=%zz%4":                      {"k", "%zz%4"},
		"k=%252F":                      {"k", "%2F"},
		"k=Plze%C5%88":                 {"k", "Plzeň"},
		"město=Plzeň":                  {"město", "Plzeň"},
		"k=__HIVE_DEFAULT_PARTITION__": {"k", ""},
	} {
		if got, _ := parseFolder(name); [2]string{got.Key, got.Value} != want {
			t.Errorf("%s: got %q and %q, want %q", name, got.Key, got.Value, want)
		}
	}
}

func TestInferredTypesChangeNoValue(t *testing.T) {
	const integers, floats, gaps, texts = `("int64")`, `("float64")`, `("float64", default=float("nan"))`, `("string")`
	for values, want := range map[string]string{
		"0 -3 9007199254740993": integers, "1 0.5 2.0 1.0E-4 1.25E10 1e-05": floats, "1 " + hiveNull: gaps,
		"1 007": texts, "1 +49": texts, "1 -0": texts, "1 12E5": texts, "1.1 1.10": texts, "1 NaN": texts,
		"1 0x10":               texts,
		"0.5 9007199254740993": texts, "9007199254740993 " + hiveNull: texts, "99999999999999999999": texts,
		"2026-12-01": texts, "true false": texts, hiveNull: texts,
	} {
		var files []string
		for value := range strings.FieldsSeq(values) {
			files = append(files, fmt.Sprintf("/t/k=%s/p", value))
		}
		columns, err := NewTable([]string{"/t"}).Columns(slices.Values(files))
		if err != nil {
			t.Fatal(err)
		}
		if feature := columns[0].Feature(); feature.Python() != "treadle.Feature"+want {
			t.Errorf("%s: got %s, want %s", values, feature.Python(), want)
		}
	}
}
