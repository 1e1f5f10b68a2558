package batch_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

var words = []batch.Feature{{Name: "words", DType: batch.String, Ragged: true}}

// foreignBatch has the rows ["hi"] and [], with nothing aligned and the string in the long form.
func foreignBatch() []byte {
	var finished []byte
	add := func(numbers ...uint64) {
		for _, number := range numbers {
			finished = binary.LittleEndian.AppendUint64(finished, number)
		}
	}
	add(251, 2, 2)
	add(uint64(batch.String)|1<<32, 203, 24, 1, 0, 0, 0, 0, 0, 0, 0)
	add(uint64(batch.Int64)|1<<32, 227, 24, 3, 0, 0, 0, 0, 0, 0, 0)
	finished = append(finished, "hi!"...)
	add(2<<2|1, 200, 0)
	add(0, 1, 1)
	return finished
}

func TestCheckTakesAnUnalignedBatch(t *testing.T) {
	if rows, err := batch.Check(words, foreignBatch()); rows != 2 || err != nil {
		t.Fatal(rows, err)
	}
	got, want := string(batch.AppendJSON(nil, words, foreignBatch())), "{\"words\": [\"hi\"]}\n{\"words\": []}\n"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheckNamesEachFault(t *testing.T) {
	for at, want := range map[int]string{
		0: "says that it has", 8: "its splits: its length", 16: "tensors", 24: "dtype", 28: "dimensions",
		39: "outside the batch", 40: "bytes",
		48: "its length", 203: "string", 210: "string", 212: "string", 227: "rise from 0", 235: "rise from 0",
		243: "its length", 250: "rise from 0",
	} {
		damaged := foreignBatch()
		damaged[at] = 0xff
		if _, err := batch.Check(words, damaged); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("byte %d: got %v, want %s", at, err, want)
		}
	}
	for size := range len(foreignBatch()) {
		cut := slices.Clip(foreignBatch()[:size])
		if size > 0 {
			cut[0] = byte(size)
		}
		if _, err := batch.Check(words, cut); err == nil {
			t.Errorf("%d bytes were accepted", size)
		}
	}
}
