package idx_test

import (
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/idx"
)

func TestEveryTypeKeepsItsValues(t *testing.T) {
	for kind, each := range map[idx.Type]struct{ item, want string }{
		idx.Uint8:   {"\x01\xff", "[1, 255]"},
		idx.Int8:    {"\x01\xff", "[1, -1]"},
		idx.Int16:   {"\x01\x00\xff\xfe", "[256, -2]"},
		idx.Int32:   {"\x00\x01\x00\x00\xff\xff\xff\xfd", "[65536, -3]"},
		idx.Float32: {"\x3f\x80\x00\x00\xbf\x00\x00\x00", "[1.0, -0.5]"},
		idx.Float64: {"\x3f\xf0\x00\x00\x00\x00\x00\x00\x3f\xb9\x99\x99\x99\x99\x99\x9a", "[1.0, 0.1]"},
	} {
		reader, err := idx.NewReader(
			strings.NewReader(string(idx.Header{Type: kind, Items: 1, Shape: []int{2}}.Append(nil)) + each.item))
		if err != nil {
			t.Fatal(err)
		}
		items, err := reader.Next(5)
		features, memory := []batch.Feature{reader.Feature("x")}, &batch.Heap{}
		layout, _ := batch.NewLayout(features, 1, false)
		builder := layout.NewBuilder()
		if err != nil || builder.Start(memory) != nil {
			t.Fatal(err)
		}
		reader.Store(&builder.Columns[0], items)
		if builder.Finish(1, 0) != nil {
			t.Fatal("the batch cannot be finished")
		}
		finished, _ := memory.Reserve(0)
		if got := string(batch.AppendJSON(nil, features, finished)); got != `{"x": `+each.want+"}\n" {
			t.Errorf("type %#x: got %s, want %s", kind, got, each.want)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	const labels = "\x00\x00\x08\x01\x00\x00\x00\x03"
	for file, want := range map[string]string{
		"":                 "cut short within its header",
		labels[:6]:         "cut short within its header",
		"<html>":           "not the magic number",
		"\x00\x00\x07\x01": "not the magic number",
		labels + "ab":      "cut short after 2 of the 3 items",
		labels + "abcd":    "goes on after the 3 items",
		"\x00\x00\x08\x03" + strings.Repeat("\xff", 12):    "above 16 MiB",
		"\x00\x00\x08\x02\x00\x00\x00\x01\x00\x00\x00\x00": "empty",
		"\x00\x00\x08\x01\xff\xff\xff\xffabc":              "after 3 of the 4294967295 items",
	} {
		reader, err := idx.NewReader(strings.NewReader(file))
		if err == nil {
			_, err = reader.Next(100)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
