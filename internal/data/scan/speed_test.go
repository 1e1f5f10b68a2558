package scan_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// BenchmarkRangesToBatches reads a file as a shuffled feed does: by ranges, and then in a random order of rows.
func BenchmarkRangesToBatches(b *testing.B) {
	const rangeBytes, batchRows = 512 << 10, 256
	for _, name := range []string{"numbers", "quotes", "prose", "records"} {
		b.Run(name, func(b *testing.B) {
			data, random := kindNamed(name), rand.New(rand.NewPCG(1, 1))
			config, file := data.config(), store(b, b.TempDir(), data.write(random, 100_000, false))
			config.Shuffle = true
			cursor := newReader(config, file).NewCursor()
			defer cursor.Close()
			decoder, err := scan.NewHeapDecoder(config, batchRows)
			var rows []scan.Row
			b.SetBytes(file.Size)
			for b.Loop() {
				for from := int64(0); from < file.Size && err == nil; from += rangeBytes {
					file.Range = unit.Range{From: from, To: from + rangeBytes, Stride: rangeBytes}
					rows, err = appendRows(b, rows, cursor, file)
				}
				random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
				for some := range slices.Chunk(rows, batchRows) {
					if err == nil {
						_, err = decoder.Decode(some)
					}
					scan.Release(some)
				}
				if err != nil || len(rows) != 100_000 {
					b.Fatalf("%d rows: %v", len(rows), err)
				}
				rows = rows[:0]
			}
		})
	}
}

func appendRows(t testing.TB, rows []scan.Row, cursor *scan.Cursor, from unit.Unit) ([]scan.Row, error) {
	if err := cursor.Open(t.Context(), from); err != nil {
		return rows, err
	}
	for {
		next, err := cursor.Next(t.Context())
		if next == nil {
			return rows, err
		}
		rows = next.AppendRows(rows)
	}
}
