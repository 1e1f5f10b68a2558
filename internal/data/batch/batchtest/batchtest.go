// Package batchtest reads finished batches back, for tests.
package batchtest

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Read returns the elements of each tensor in a batch, as int64, float64 or string values.
// It follows python/native/client.h, not the builder.
func Read(memory []byte) [][]any {
	number := func(at int) int { return int(binary.LittleEndian.Uint64(memory[at:])) }
	tensors := make([][]any, number(16))
	for i := range tensors {
		descriptor := 24 + 88*i
		dtype := batch.DType(binary.LittleEndian.Uint32(memory[descriptor:]))
		tensors[i] = []any{}
		for at, end := number(descriptor+8), number(descriptor+8)+number(descriptor+16); at < end; {
			var element any
			switch dtype {
			case batch.Bool, batch.Uint8:
				element, at = int64(memory[at]), at+1
			case batch.Int32:
				element, at = int64(int32(binary.LittleEndian.Uint32(memory[at:]))), at+4
			case batch.Int64:
				element, at = int64(number(at)), at+8
			case batch.Float32:
				element, at = float64(math.Float32frombits(binary.LittleEndian.Uint32(memory[at:]))), at+4
			case batch.Float64:
				element, at = math.Float64frombits(uint64(number(at))), at+8
			case batch.String:
				start, size := at+1, int(memory[at]>>2)
				if memory[at]&1 == 1 {
					start, size = number(at+8), number(at)>>2
				}
				element, at = string(memory[start:start+size]), at+24
			}
			tensors[i] = append(tensors[i], element)
		}
	}
	return tensors
}

// Decode builds one batch from records and returns its tensors.
func Decode(decoder batch.Decoder, features []batch.Feature, records ...[]byte) ([][]any, error) {
	layout, err := batch.NewLayout(features, max(len(records), 1), false)
	if err != nil {
		return nil, err
	}
	var memory batch.Heap
	builder := layout.NewBuilder()
	if err := builder.Start(&memory); err != nil {
		return nil, err
	}
	for row, record := range records {
		if err := decoder.Decode(Pad(record), builder, row); err != nil {
			return nil, err
		}
	}
	if err := builder.Finish(len(records), 0); err != nil {
		return nil, err
	}
	bytes, err := memory.Reserve(0)
	return Read(bytes), err
}

// Allocations is how many a batch of 100 such records takes, once buffers have grown.
func Allocations(t *testing.T, decoder batch.Decoder, features []batch.Feature, record []byte) float64 {
	const rows = 100
	layout, err := batch.NewLayout(features, rows, false)
	if err != nil {
		t.Fatal(err)
	}
	builder, memory, record := layout.NewBuilder(), &batch.Heap{}, Pad(record)
	return testing.AllocsPerRun(5, func() {
		err = builder.Start(memory)
		for row := 0; row < rows && err == nil; row++ {
			err = decoder.Decode(record, builder, row)
		}
		if err != nil || builder.Finish(rows, 0) != nil {
			t.Fatal(err)
		}
	})
}

// Pad copies a record into a slice with the spare capacity that decoders may read. The spare bytes
// look like more data, so that a decoder that trusts them gives itself away.
func Pad(record []byte) []byte {
	padded := make([]byte, len(record)+batch.Padding)
	for i := copy(padded, record); i < len(padded); i++ {
		padded[i] = "0,"[(i-len(record)+len(record)/2)%2]
	}
	return padded[:len(record)]
}
