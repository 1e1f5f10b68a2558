package example

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/tfrecord"
)

func TestHostileRecordsAreRefusedInLittleMemory(t *testing.T) {
	const many = 1 << 20
	groups := slices.Concat(bytes.Repeat([]byte{9<<3 | 3}, many), bytes.Repeat([]byte{9<<3 | 4}, many))
	for name, test := range map[string]struct {
		record []byte
		want   string
	}{
		"deep groups":       {record(entry("x", groups)), "not a valid"},
		"a length of 2^60":  {tfrecord.Append(nil, append([]byte{byte(firstField)}, varints(1<<60)...)), "not a valid"},
		"countless strings": {record(entry("x", field(1, bytes.Repeat(field(1), many)))), "has 1048576 values"},
		"countless merges": {
			record(field(1, field(1, []byte("x")), bytes.Repeat(field(2, words("")), many))), "has 1048576 values",
		},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode([]batch.Feature{{Name: "x", DType: batch.String}}, test.record)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
		// The test's own padded copy is one of the two.
		if used := int(after.TotalAlloc - before.TotalAlloc); used > 2*len(test.record)+1<<20 {
			t.Errorf("%s: %d bytes were allocated for a record of %d", name, used, len(test.record))
		}
	}
}

func TestListsOfMorePartsThanAreRemembered(t *testing.T) {
	for _, count := range []int{maxParts - 1, maxParts, 3 * maxParts} {
		numbers, texts := slices.Concat(ints(-1), floats(-1)), slices.Concat(words("replaced"), ints(-1))
		want := [][]any{{}, {int64(0), int64(count)}, {}}
		for i := range count {
			numbers = append(append(numbers, field(3, []byte{1 << 3}, varints(int64(i)), []byte{9 << 3, 1})...),
				field(9, field(1, varints(-1)))...)
			texts = append(texts, words(fmt.Sprint(i))...)
			want[0], want[2] = append(want[0], int64(i)), append(want[2], fmt.Sprint(i))
		}
		features := []batch.Feature{
			{Name: "n", DType: batch.Int32, Ragged: true}, {Name: "t", DType: batch.String, Shape: []int{count}},
		}
		got, err := decode(features, record(entry("n", numbers), entry("t", texts)))
		if !cmp.Equal(want, got) || err != nil {
			t.Errorf("%d parts were misread: %v", count, err)
		}
	}
}

func TestInferenceRefusesEverNewKeys(t *testing.T) {
	var inference Inference
	for i := range maxKeys + 1 {
		err := inference.Add(batchtest.Pad(record(entry(fmt.Sprint(i)))))
		if errors.Is(err, errTooManyKeys) != (i == maxKeys) {
			t.Fatalf("key %d: got %v", i, err)
		}
	}
}
