package csv_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/transform"
)

var words = []string{"", "", "a", "seven77", "eight888", "sixteen666666666", "é" + strings.Repeat("long", 9)}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func hashedFeature(random *rand.Rand, columns []int) batch.Feature {
	feature := csvtest.At(batch.String, columns...)
	for range pick(random, 0, 1, len(columns)) {
		feature.Default = append(feature.Default, []byte(pick(random, words...)))
	}
	hash := batch.Transform{Kind: "hash", Bins: pick[int64](random, 1, 2, 1000, 1<<20, 1<<40, 1<<62+1)}
	if random.IntN(3) == 0 {
		hash.Mask = new([]byte(pick(random, words...)))
	}
	feature.Transform = []batch.Transform{hash}
	return feature
}

func countsFeature(random *rand.Rand, columns []int) batch.Feature {
	feature := csvtest.At(batch.Int32, columns...)
	for range pick(random, 1, len(columns)) {
		feature.Default = append(feature.Default, []byte{byte(random.IntN(9)), 0, 0, 0})
	}
	if random.IntN(2) == 0 {
		feature.Transform = []batch.Transform{{Kind: "log1p"}}
	}
	return feature
}

// The row decoder leaves all transforms to the builder, and stores each integer by itself.
func TestRunsOfWideAndTransformedFeaturesAgreeWithSingleRows(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		format := csv.Format{Dialect: csv.Commas}
		format.Family = pick(random, csv.RFCFamily, csv.SparkFamily, csv.HiveFamily)
		counts := []string{"0", "7", "-1", "4095", "4096", "", pick(random, "12", "123456789")}
		ofStrings := append([]string{pick(random, "id", csv.HiveNull)}, words...)
		var features []batch.Feature
		var cells [][]string
		for i := range 1 + random.IntN(3) {
			columns := csvtest.UpTo(len(cells) + 1 + random.IntN(12))[len(cells):]
			if random.IntN(4) == 0 {
				random.Shuffle(len(columns), func(a, b int) { columns[a], columns[b] = columns[b], columns[a] })
			}
			feature, choices := hashedFeature(random, columns), ofStrings
			if i == 1 {
				feature, choices = countsFeature(random, columns), counts
			}
			feature.Name = fmt.Sprint(i)
			if feature.Transform != nil {
				var err error
				if feature.Transformer, err = transform.New(&feature, nil); err != nil {
					t.Fatal(err)
				}
			}
			features = append(features, feature)
			for range columns {
				cells = append(cells, choices)
			}
		}
		format.Columns = len(cells)
		run := runOf(random, func(column int) string { return pick(random, cells[column]...) }, len(cells))
		decoder, err := format.NewDecoder(features)
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := batchtest.Decode(decoder, features, run.Records[:]...)
		got, err := batchtest.Decode(wholeRun{decoder.(batch.RunDecoder), run}, features, run.Records[:]...)
		if err != nil || wantErr != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%q as %+v:\ngot  %v, %v\nwant %v, %v", run.Records, features, got, err, want, wantErr)
		}
	}
}
