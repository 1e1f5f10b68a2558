package example

import (
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
)

const workloadRows = 64

type workload struct {
	features []batch.Feature
	record   []byte
}

func workloads() map[string]workload {
	table := func(feature batch.Feature, value []byte) workload {
		var features []batch.Feature
		var entries [][]byte
		for i := range 30 {
			feature.Name = fmt.Sprint("column", i)
			features, entries = append(features, feature), append(entries, entry(feature.Name, value))
		}
		return workload{features, record(entries...)}
	}
	return map[string]workload{
		"scalars": table(batch.Feature{DType: batch.Int64}, ints(1234)),
		"strings": table(batch.Feature{DType: batch.String}, field(1, field(1, []byte("68fd1e64")))),
		"missing": table(batch.Feature{DType: batch.Float32, Default: [][]byte{make([]byte, 4)}}, nil),
		"ragged":  table(batch.Feature{DType: batch.Int64, Ragged: true}, ints(1, 200, 30000)),
		"steps": {
			[]batch.Feature{
				{Name: "x", DType: batch.Int64, Ragged: true},
				{Name: "y", Key: "x", DType: batch.Int64, Ragged: true, Nested: true},
			},
			sequence(nil, entry("x", steps(slices.Repeat([][]byte{ints(300)}, 50)...))),
		},
		"image": {
			[]batch.Feature{{Name: "x", DType: batch.Uint8, Shape: []int{784}}},
			record(entry("x", ints(make([]int64, 784)...))),
		},
	}
}

// start returns a function that decodes one batch.
func (w workload) start(t testing.TB) func() {
	layout, err := batch.NewLayout(w.features, workloadRows, false)
	if err != nil {
		t.Fatal(err)
	}
	decoder, err := NewDecoder(w.features)
	if err != nil {
		t.Fatal(err)
	}
	builder, memory, padded := layout.NewBuilder(), &batch.Heap{}, batchtest.Pad(w.record)
	return func() {
		err := builder.Start(memory)
		for row := 0; row < workloadRows && err == nil; row++ {
			err = decoder.Decode(padded, builder, row)
		}
		if err != nil || builder.Finish(workloadRows, 0) != nil {
			t.Fatal("the batch was not built:", err)
		}
	}
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	for name, each := range workloads() {
		if allocations := testing.AllocsPerRun(5, each.start(t)); allocations > 0 {
			t.Errorf("%s: %v allocations in a batch", name, allocations)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for name, each := range workloads() {
		b.Run(name, func(b *testing.B) {
			decodeBatch := each.start(b)
			b.SetBytes(int64(workloadRows * len(each.record)))
			for b.Loop() {
				decodeBatch()
			}
		})
	}
}
