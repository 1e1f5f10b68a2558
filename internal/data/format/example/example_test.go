package example

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/tfrecord"
)

func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func varints(values ...int64) (packed []byte) {
	for _, value := range values {
		packed = protowire.AppendVarint(packed, uint64(value))
	}
	return packed
}

func ints(values ...int64) []byte { return field(3, field(1, varints(values...))) }

func words(values ...string) []byte {
	var list []byte
	for _, value := range values {
		list = append(list, field(1, []byte(value))...)
	}
	return field(1, list)
}

func floats(values ...float32) []byte {
	var packed []byte
	for _, value := range values {
		packed = protowire.AppendFixed32(packed, math.Float32bits(value))
	}
	return field(2, field(1, packed))
}

func entry(name string, feature ...[]byte) []byte {
	return field(1, field(1, []byte(name)), field(2, feature...))
}

func record(entries ...[]byte) []byte { return tfrecord.Append(nil, field(1, entries...)) }

func steps(features ...[]byte) (list []byte) {
	for _, feature := range features {
		list = append(list, field(1, feature)...)
	}
	return list
}

func sequence(context []byte, lists ...[]byte) []byte {
	return tfrecord.Append(nil, slices.Concat(field(1, context), field(2, lists...)))
}

func decode(features []batch.Feature, records ...[]byte) ([][]any, error) {
	decoder, err := NewDecoder(features)
	if err != nil {
		return nil, err
	}
	return batchtest.Decode(decoder, features, records...)
}

func TestEveryEncodingOfAnExample(t *testing.T) {
	features := []batch.Feature{{Name: "a", DType: batch.Int64, Shape: []int{2}}, {Name: "b", DType: batch.Float32}}
	a, b, unknown := entry("a", ints(1, -300)), entry("b", floats(0.5)), []byte{9 << 3, 1}
	unpacked := func(value int64) []byte { return append([]byte{1 << 3}, varints(value)...) }
	for name, encoded := range map[string][]byte{
		"usual":       record(a, b),
		"other order": record(b, entry("other", ints(5)), a),
		"unpacked": record(entry("a", field(3, unpacked(1), unpacked(-300))),
			entry("b", field(2, []byte{1<<3 | 5, 0, 0, 0, 0x3f}))),
		"packed in two":    record(entry("a", field(3, field(1, varints(1)), field(1, varints(-300)))), b),
		"list twice":       record(entry("a", ints(1), ints(-300)), b),
		"kind replaced":    record(entry("a", floats(9), ints(1, -300)), b),
		"key repeated":     record(entry("a", floats(9)), b, a),
		"value before key": record(field(1, field(2, ints(1, -300)), field(1, []byte("a"))), b),
		"value twice":      record(field(1, field(1, []byte("a")), field(2, ints(1)), field(2, ints(-300))), b),
		"features in two":  tfrecord.Append(nil, slices.Concat(field(1, a), field(1, b))),
		"unknown all round": tfrecord.Append(nil,
			slices.Concat(unknown, field(1, unknown, entry("a", unknown, ints(1, -300)), b))),
	} {
		// The usual record before it has the keys in another order, which must not matter.
		got, err := decode(features, record(a, b), encoded)
		if fmt.Sprint(got) != "[[1 -300 1 -300] [0.5 0.5]]" || err != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestDefaultsAndConversions(t *testing.T) {
	features := []batch.Feature{
		{Name: "pixels", DType: batch.Float32, Shape: []int{2}},
		{Name: "wide", DType: batch.Float64},
		{Name: "flag", DType: batch.Bool, Default: [][]byte{{1}}},
		{Name: "words", DType: batch.String, Ragged: true},
	}
	long := strings.Repeat("long", 50)
	common := slices.Concat(entry("pixels", ints(0, 255)), entry("wide", floats(0.25)))
	got, err := decode(features,
		record(common, entry("flag", ints(0)), entry("words", field(1, field(1, []byte("a")), field(1, []byte(long))))),
		record(common),
		record(common, entry("flag"), entry("words", field(1, field(1)))))
	want := "[[0 255 0 255 0 255] [0.25 0.25 0.25] [0 1 1] [a " + long + " ] [0 2 2 3]]"
	if fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestIntegersSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Int64Range(0, 127), rapid.Int64Range(0, 127), rapid.Int64()), 1, 60).
			Draw(t, "values")
		features := []batch.Feature{
			{Name: "all", DType: batch.Int64, Shape: []int{len(values)}}, {Name: "one", DType: batch.Int64},
		}
		got, err := decode(features, record(entry("all", ints(values...)), entry("one", ints(values[0]))))
		want := [][]any{{}, {values[0]}}
		for _, value := range values {
			want[0] = append(want[0], value)
		}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

func TestBadRecordsNameTheirCause(t *testing.T) {
	flipped := record(entry("x", ints(1)))
	flipped[len(flipped)-5] ^= 2
	for _, test := range []struct {
		dtype  batch.DType
		record []byte
		want   string
	}{
		{batch.Int64, flipped, "checksum does not match"},
		{batch.Int64, tfrecord.Append(nil, []byte("\xff\xff")), "not a valid tf.train.Example"},
		{batch.Int64, record(entry("x", field(3, field(1, []byte{0x80})))), "not a valid tf.train.Example"},
		{batch.Int64, record(entry("y", ints(1))), `feature "x": the record has no value for it`},
		{batch.Int64, record(entry("x", ints(1, 2))), "the record has 2 values, but shape [] needs 1"},
		{batch.Int64, record(entry("x", floats(1))), "holds floats, which cannot be read as int64"},
		{batch.String, record(entry("x", ints(1))), "holds integers, which cannot be read as string"},
		{
			batch.Int64, tfrecord.Append(nil, field(2, entry("x", field(1, ints(1))))),
			"is a feature list of a SequenceExample",
		},
		{batch.Uint8, record(entry("x", ints(256))), "256 does not fit in uint8"},
		{batch.Int32, record(entry("x", ints(1<<31))), "2147483648 does not fit in int32"},
	} {
		got, err := decode([]batch.Feature{{Name: "x", DType: test.dtype}}, test.record)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, %v; want %q", got, err, test.want)
		}
	}
}

func TestFeatureLists(t *testing.T) {
	features := []batch.Feature{
		{Name: "id", DType: batch.Int64},
		{Name: "one", DType: batch.Uint8, Ragged: true},
		{Name: "pairs", DType: batch.Float32, Ragged: true, Shape: []int{2}},
		{Name: "any", Key: "pairs", DType: batch.Float64, Ragged: true, Nested: true},
	}
	id := entry("id", ints(7))
	got, err := decode(features,
		sequence(id, entry("one", steps(ints(1), ints(2))), entry("pairs", steps(floats(1, 2), floats(3, 4)))),
		record(id, entry("one", ints(3, 4))),
		sequence(id, entry("pairs", steps(floats(5, 6))), entry("id", steps(ints(8)))))
	want := "[[7 7 7] [1 2 3 4] [0 2 4 4] [1 2 3 4 5 6] [0 2 2 3] [1 2 3 4 5 6] [0 2 2 3] [0 2 4 6]]"
	if fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAShapeThatTheRecordLacksIsRefused(t *testing.T) {
	flat, list := entry("x", ints(1, 2, 3)), entry("x", steps(ints(1), ints()))
	for _, test := range []struct {
		feature batch.Feature
		record  []byte
		want    string
	}{
		{batch.Feature{}, sequence(nil, list), "step 1: it has 0 values"},
		{batch.Feature{}, sequence(flat, list), "has both a context feature and a feature list"},
		{batch.Feature{}, sequence(nil, list[:len(list)-1]), "not a valid tf.train.Example"},
		{batch.Feature{Shape: []int{2}}, record(flat), "need a multiple of 2"},
		{batch.Feature{Nested: true}, record(flat), "it is a flat list"},
		{batch.Feature{Place: batch.InExample}, sequence(nil, list), "is a feature list"},
		{batch.Feature{Place: batch.InLists, Required: true}, record(flat), "no feature list of that name"},
		{batch.Feature{Strict: true}, record(entry("x", floats())), "holds floats"},
	} {
		test.feature.Name, test.feature.DType, test.feature.Ragged = "x", batch.Int64, true
		got, err := decode([]batch.Feature{test.feature}, test.record)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, %v; want %q", got, err, test.want)
		}
	}
}

func TestAnExampleMayUseTheFeatureListsFieldForSomethingElse(t *testing.T) {
	features := []batch.Feature{{Name: "x", DType: batch.Int64, Ragged: true}}
	got, err := decode(features, sequence(entry("x", ints(1)), []byte("\xff")))
	if fmt.Sprint(got) != "[[1] [0 1]]" || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRawRecords(t *testing.T) {
	features := []batch.Feature{{Name: "record", DType: batch.String}}
	decoder, err := NewRawDecoder(features)
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("\xff\x00", 40)
	got, err := batchtest.Decode(decoder, features, tfrecord.Append(nil, nil), tfrecord.Append(nil, []byte(long)))
	if diff := cmp.Diff([][]any{{"", long}}, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
	flipped := tfrecord.Append(nil, []byte("payload"))
	flipped[tfrecord.HeaderSize] ^= 1
	if _, err := batchtest.Decode(decoder, features, flipped); !errors.Is(err, tfrecord.ErrPayload) {
		t.Errorf("got %v", err)
	}
	for _, wrong := range [][]batch.Feature{
		nil, {{DType: batch.Int64}}, {{DType: batch.String, Ragged: true}}, {features[0], features[0]},
	} {
		if _, err := NewRawDecoder(wrong); err == nil {
			t.Errorf("%v was accepted", wrong)
		}
	}
}

func TestFramerIsNotFooledByRecordsInAPayload(t *testing.T) {
	inner := tfrecord.Append(nil, []byte("inner"))
	outer := tfrecord.Append(nil, bytes.Repeat(inner, 3))
	file := slices.Concat(outer, inner, inner[:len(inner)-1])
	var framer Framer
	spans, consumed, err := framer.Frame(file, false, nil)
	if len(spans) != 2 || spans[1].Position != int64(len(outer)) || err != nil {
		t.Fatalf("got %v, %v", spans, err)
	}
	_, _, err = framer.Frame(file[consumed:], true, nil)
	if !errors.Is(err, tfrecord.ErrTruncated) || framer.Position() != int64(consumed) {
		t.Errorf("got %v at byte %d", err, framer.Position())
	}
}

// What a decoder keeps from one record must never change how it reads the next.
func FuzzAnyPayloadIsReadOrRefused(f *testing.F) {
	usual := field(1, entry("a", ints(1)), entry("b", floats(1, 2)), entry("c", field(1, field(1, []byte("s")))))
	f.Add(usual)
	f.Add(usual[:len(usual)-3])
	f.Fuzz(func(t *testing.T, payload []byte) {
		features := []batch.Feature{
			{Name: "a", DType: batch.Int64, Default: [][]byte{make([]byte, 8)}},
			{Name: "b", DType: batch.Float64, Ragged: true},
			{Name: "c", DType: batch.String, Ragged: true},
		}
		fresh, freshErr := decode(features, tfrecord.Append(nil, payload))
		used, _ := NewDecoder(features)
		if _, err := batchtest.Decode(used, features, tfrecord.Append(nil, usual)); err != nil {
			t.Fatal(err)
		}
		again, againErr := batchtest.Decode(used, features, tfrecord.Append(nil, payload))
		if fmt.Sprint(fresh, freshErr) != fmt.Sprint(again, againErr) {
			t.Errorf("fresh: %v, %v; used: %v, %v", fresh, freshErr, again, againErr)
		}
	})
}
