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
)

func TestARowIsReadAlikeWhateverThePatternOfTheRowBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	features := []batch.Feature{
		csvtest.At(batch.Int64, 0), csvtest.At(batch.Float32, csvtest.UpTo(10)[2:]...), csvtest.At(batch.Float64, 10),
	}
	for i := range features {
		features[i].Name = fmt.Sprint(i)
	}
	for range 20000 {
		format := csv.Format{Dialect: csv.Commas, Columns: 11, IsInferred: random.IntN(2) == 0}
		format.Delimiter = pick[byte](random, ',', ',', '\t')
		verb := pick(random, "%.18e", "%.6f", "%.0f", "%012.3f", "%+.3e")
		row := func() []byte {
			cells := []string{fmt.Sprint(random.IntN(12))}
			for range format.Columns - 1 {
				cells = append(cells, fmt.Sprintf(verb, random.NormFloat64()*pick(random, 1, 1, 1, 1, 1, 1, 1, 1e8)))
			}
			return []byte(strings.Join(cells, string(format.Delimiter)))
		}
		before, record := row(), row()
		if random.IntN(2) == 0 {
			record[random.IntN(len(record))] = pick(random, []byte("0.,-+e\" ")...)
		}
		fresh, _ := format.NewDecoder(features)
		used, _ := format.NewDecoder(features)
		_, _ = batchtest.Decode(used, features, before)
		want, wantErr := batchtest.Decode(fresh, features, record)
		if got, err := batchtest.Decode(used, features, record); fmt.Sprint(got, err) != fmt.Sprint(want, wantErr) {
			t.Fatalf("%q after %q:\ngot  %v, %v\nwant %v, %v", record, before, got, err, want, wantErr)
		}
	}
}
