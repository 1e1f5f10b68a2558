package scan_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

func TestASampleSaysHowAFileCanBeCut(t *testing.T) {
	rows := "a,b\n" + strings.Repeat("1234,5678\n", 1000)
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write([]byte(rows))
	_ = writer.Close()
	for _, test := range []struct {
		kind, content string
		want          unit.Sample
	}{
		{"prose", rows, unit.Sample{RowBytes: 10, IsSeekable: true}},
		{"no quotes", rows, unit.Sample{RowBytes: 10, IsSeekable: true, IsSearchable: true}},
		{"prose", zipped.String(), unit.Sample{RowBytes: 10, IsCompressed: true, StreamBytes: 256 << 10}},
		{"prose", "a,b\n", unit.Sample{}},
		{"escapes", rows, unit.Sample{RowBytes: 10, IsSeekable: true}},
		{"records", strings.Repeat(record("four"), 9), unit.Sample{RowBytes: 20, IsSeekable: true}},
		{"records", record(strings.Repeat(record("four"), 1000)), unit.Sample{RowBytes: 20016, IsSeekable: true}},
	} {
		file := store(t, t.TempDir(), test.content)
		got := newReader(kindNamed(test.kind).config(), file).Sample(t.Context(), file)
		got.RowBytes = float64(int(got.RowBytes + 0.5))
		if got != test.want {
			t.Errorf("%s, %.20q: got %+v; want %+v", test.kind, test.content, got, test.want)
		}
	}
}

func TestOnlyAFileThatCannotMisleadIsSearched(t *testing.T) {
	for _, test := range []struct {
		kind   string
		change func(*scan.Config)
		want   bool
	}{
		{"a title", func(*scan.Config) {}, false},
		{"no quotes", func(c *scan.Config) { c.MaxBadRows = 1 }, true},
		{"no quotes", func(c *scan.Config) { c.NeverSearches = true }, false},
		{"prose", func(c *scan.Config) { c.SplitFiles = true }, true},
		{"escapes", func(c *scan.Config) { c.SplitFiles = true }, false},
	} {
		data := kindNamed(test.kind)
		config, file := data.config(), store(t, t.TempDir(), data.header+"1,2\n3,4\n")
		test.change(&config)
		if got := newReader(config, file).Sample(t.Context(), file); !got.IsSeekable || got.IsSearchable != test.want {
			t.Errorf("%s, %+v: got %+v", test.kind, config, got)
		}
	}
}
