package batch_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
)

func TestABatchHoldsEveryKindOfTensor(t *testing.T) {
	features := []batch.Feature{
		{Name: "pair", DType: batch.Uint8, Shape: []int{2}},
		{Name: "word", DType: batch.String},
		{Name: "list", DType: batch.Int32, Ragged: true},
	}
	layout, err := batch.NewLayout(features, 8, true)
	if err != nil {
		t.Fatal(err)
	}
	words := []string{strings.Repeat("a", 22), strings.Repeat("b", 23), ""}
	var memory batch.Heap
	builder := layout.NewBuilder()
	for range 2 { // the second batch must keep nothing of the first
		if err := builder.Start(&memory); err != nil {
			t.Fatal(err)
		}
		for row, word := range words {
			builder.Columns[0].SetInt(2*row, int64(row))
			builder.Columns[0].SetInt(2*row+1, 255)
			builder.SetString(&builder.Columns[1], row, []byte(word))
			builder.Columns[2].StartRow(row)
			first, err := builder.Columns[2].Extend(row, row)
			if err != nil {
				t.Fatal(err)
			}
			for i := range row {
				builder.Columns[2].SetInt(first+i, int64(-row))
			}
		}
		if err := builder.Finish(3, 1); err != nil {
			t.Fatal(err)
		}
	}
	bytes, _ := memory.Reserve(0)
	want := [][]any{
		{int64(0), int64(255), int64(1), int64(255), int64(2), int64(255)},
		{words[0], words[1], ""},
		{int64(-1), int64(-2), int64(-2)},
		{int64(0), int64(0), int64(1), int64(3)},
		{1.0, 1.0, 0.0},
	}
	if diff := cmp.Diff(want, batchtest.Read(bytes)); diff != "" {
		t.Error(diff)
	}
	for tensor := range want {
		if offset := binary.LittleEndian.Uint64(bytes[24+88*tensor+8:]); offset%64 != 0 {
			t.Errorf("tensor %d is at %d, where TensorFlow would copy it", tensor, offset)
		}
	}
}

func TestARaggedColumnRefusesToOutgrowABatch(t *testing.T) {
	layout, err := batch.NewLayout([]batch.Feature{{DType: batch.Int64, Ragged: true}}, 1, false)
	if err != nil {
		t.Fatal(err)
	}
	builder := layout.NewBuilder()
	if err := builder.Start(&batch.Heap{}); err != nil {
		t.Fatal(err)
	}
	builder.Columns[0].StartRow(0)
	if _, err := builder.Columns[0].Extend(0, 1<<30); !errors.Is(err, batch.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestImpossibleLayoutsAreRefused(t *testing.T) {
	for want, feature := range map[string]batch.Feature{
		"dtype 99 is unknown":     {DType: 99},
		`place "else" is unknown`: {DType: batch.Int32, Place: "else"},
		"has a variable length":   {DType: batch.Int32, Nested: true},
		"only a feature list can": {DType: batch.Int32, Ragged: true, Nested: true, Place: batch.InContext},
		"the limit is 7":          {DType: batch.Int32, Shape: []int{1, 1, 1, 1, 1, 1, 1, 1}},
		"is empty or too large":   {DType: batch.Int32, Shape: []int{1 << 31, 1 << 31, 4}},
		"lower batch_size":        {DType: batch.Int64, Shape: []int{1 << 20}},
		"default has 2 elements":  {DType: batch.Uint8, Shape: []int{3}, Default: [][]byte{{1}, {2}}},
		"default is of another d": {DType: batch.Int64, Default: [][]byte{{1}}},
	} {
		_, err := batch.NewLayout([]batch.Feature{feature}, 1024, false)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAColumnKeepsItsSizeWhenAConsumerZeroesTheMemory(t *testing.T) {
	const rows, items = 4, 3
	layout, err := batch.NewLayout([]batch.Feature{{Name: "list", DType: batch.Int32, Ragged: true}}, rows, false)
	if err != nil {
		t.Fatal(err)
	}
	builder, memory := layout.NewBuilder(), &batch.Heap{}
	if err := builder.Start(memory); err != nil {
		t.Fatal(err)
	}
	column := &builder.Columns[0]
	for row := range rows {
		bytes, _ := memory.Reserve(0)
		clear(bytes)
		column.StartRow(row)
		if first, err := column.Extend(row, items); err != nil || first != row*items {
			t.Fatalf("row %d starts at element %d, with the error %v", row, first, err)
		}
	}
}
