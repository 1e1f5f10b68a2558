package detect

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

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
		if got := (Options{}).ForFile(name, nil, false).family() == csv.SparkFamily; got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
