package scan_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/scan"
)

// A reader's filters last as long as its feed, and a table's file holds its footer.
func TestABadRowFilterKeepsNoFileAlive(t *testing.T) {
	config := scan.Config{
		Features: []batch.Feature{{Name: "a", DType: batch.Int64}}, BlockBytes: scan.DefaultBlockBytes,
		Options: scan.Options{Options: detect.Options{Header: new(true)}},
	}
	filter, err := scan.NewBadRowFilter(config)
	if err != nil {
		t.Fatal(err)
	}
	var filtered []weak.Pointer[scan.File]
	for i := range 3 {
		file := store(t, t.TempDir(), fmt.Sprintf("a,b%d\n1,2\n", i))
		cursor := newReader(config, file).NewCursor()
		if err := cursor.Open(t.Context(), file); err != nil {
			t.Fatal(err)
		}
		rows, err := cursor.Next(t.Context())
		if err != nil || filter.Filter(rows) != nil || len(rows.Spans) != 1 {
			t.Fatalf("got %+v, %v", rows, err)
		}
		filtered = append(filtered, weak.Make(rows.File))
		cursor.Close()
	}
	runtime.GC()
	runtime.GC() // a pool keeps its items through one collection
	for i, file := range filtered {
		if file.Value() != nil {
			t.Errorf("file %d is still alive", i)
		}
	}
	runtime.KeepAlive(filter)
}
