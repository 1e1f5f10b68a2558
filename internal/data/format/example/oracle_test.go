package example

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/tfrecord"
)

// Keys are not checked for UTF-8 in proto2, nor by TensorFlow's parser.
const schema = `syntax = "proto2";
message Strings { repeated bytes value = 1; }
message Floats { repeated float value = 1; }
message Integers { repeated int64 value = 1; }
message Feature { oneof kind { Strings strings = 1; Floats floats = 2; Integers integers = 3; } }
message Features { map<string, Feature> entries = 1; }
message FeatureList { repeated Feature steps = 1; }
message FeatureLists { map<string, FeatureList> entries = 1; }
message Example { optional Features context = 1; }
message SequenceExample { optional Features context = 1; optional FeatureLists lists = 2; }`

// parserOf returns the protobuf library's parser of one of the schema's messages.
func parserOf(f *testing.F, name protoreflect.Name) func([]byte) (protoreflect.Message, error) {
	sources := protocompile.SourceAccessorFromMap(map[string]string{"schema.proto": schema})
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: sources}}
	files, err := compiler.Compile(f.Context(), "schema.proto")
	if err != nil {
		f.Fatal(err)
	}
	return func(payload []byte) (_ protoreflect.Message, err error) {
		// The library's reflective path panics on a map entry whose second key has another wire type.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		message := dynamicpb.NewMessage(files[0].Messages().ByName(name))
		return message, proto.Unmarshal(payload, message)
	}
}

func get(message protoreflect.Message, number protowire.Number) protoreflect.Value {
	return message.Get(message.Descriptor().Fields().ByNumber(number))
}

// valuesOf gives a Feature's values as batchtest.Read would, and says whether they are of dtype.
func valuesOf(feature protoreflect.Message, dtype batch.DType) (values []any, fits bool) {
	kind := feature.WhichOneof(feature.Descriptor().Oneofs().Get(0))
	if kind == nil {
		return nil, true
	}
	list := get(feature.Get(kind).Message(), 1).List()
	for i := range list.Len() {
		switch value := list.Get(i).Interface().(type) {
		case []byte:
			values = append(values, string(value))
		case float32:
			values = append(values, float64(value))
		default:
			values = append(values, value)
		}
	}
	return values, dtype == []batch.DType{batch.String, batch.Float32, batch.Int64}[kind.Number()-1]
}

// messagesFor returns the Feature messages that hold a feature's values.
func messagesFor(example protoreflect.Message, feature *batch.Feature) (messages []protoreflect.Message) {
	key := protoreflect.ValueOfString(feature.Name).MapKey()
	if feature.Place != batch.InLists {
		if found := get(get(example, 1).Message(), 1).Map().Get(key); found.IsValid() {
			messages = append(messages, found.Message())
		}
	} else if found := get(get(example, 2).Message(), 1).Map().Get(key); found.IsValid() {
		list := get(found.Message(), 1).List()
		for i := range list.Len() {
			messages = append(messages, list.Get(i).Message())
		}
	}
	return messages
}

// expected returns the tensors of a strict feature with no default, or nil if it is to be refused.
func expected(messages []protoreflect.Message, feature *batch.Feature) [][]any {
	all, stepSplits, width := []any{}, []any{int64(0)}, feature.Width()
	oneItemEach := !feature.Ragged || feature.Place == batch.InLists && !feature.Nested
	for _, message := range messages {
		values, fits := valuesOf(message, feature.DType)
		if !fits || len(values)%width != 0 || oneItemEach && len(values) != width {
			return nil
		}
		all = append(all, values...)
		stepSplits = append(stepSplits, int64(len(all)/width))
	}
	switch {
	case feature.Nested:
		return [][]any{all, {int64(0), int64(len(messages))}, stepSplits}
	case feature.Ragged:
		return [][]any{all, {int64(0), int64(len(all) / width)}}
	case len(messages) == 0:
		return nil
	default:
		return [][]any{all}
	}
}

func printed(tensors [][]any) (text string) {
	for _, tensor := range tensors {
		text += fmt.Sprintf("%#v\n", tensor)
	}
	return text
}

// fuzzAgainst reads each payload in every dtype and shape. Where the library refuses a payload, the
// decoder may still read it, because it passes over the values that nobody asked for.
func fuzzAgainst(f *testing.F, message protoreflect.Name, features ...batch.Feature) {
	parse := parserOf(f, message)
	f.Fuzz(func(t *testing.T, payload []byte) {
		example, malformed := parse(payload)
		framed := tfrecord.Append(nil, payload)
		for _, feature := range features {
			for name, dtype := range map[string]batch.DType{"i": batch.Int64, "f": batch.Float32, "s": batch.String} {
				feature.Name, feature.DType, feature.Strict = name, dtype, true
				got, err := decode([]batch.Feature{feature}, framed)
				if malformed != nil {
					continue
				}
				if want := expected(messagesFor(example, &feature), &feature); printed(got) != printed(want) {
					t.Fatalf("%v: got %q, %v; want %q", feature, got, err, want)
				}
			}
		}
		// Inference looks at feature lists too, which the library has not checked in an Example.
		if features, err := infer(framed); err == nil && malformed == nil && message == "SequenceExample" {
			if _, err := decode(features, framed); err != nil {
				t.Fatalf("%v were inferred, but: %v", features, err)
			}
		}
	})
}

var (
	unknownFields = slices.Concat([]byte{9 << 3, 1, 9<<3 | 3, 1 << 3, 1, 9<<3 | 4, 9<<3 | 5, 1, 2, 3, 4},
		field(99, ints(1)))
	featureSeeds = [][]byte{
		nil, field(3), ints(), ints(5), ints(-1, 1<<55), ints(1, 2, 3, 4, 5, 6, 7, 8, 9, math.MinInt64),
		ints(make([]int64, 126)...),
		floats(0.5), floats(float32(math.NaN()), float32(math.Inf(-1))), words(""),
		words("a", string(make([]byte, 130))),
		field(3, []byte{1 << 3, 0x81, 0}, field(1, varints(2))),
		field(2, []byte{1<<3 | 5, 0, 0, 0, 0x3f}, unknownFields),
		slices.Concat(ints(1), unknownFields, ints(2)), slices.Concat(ints(1), floats(2), ints(3)),
		field(3, field(1, []byte{0x80})), field(2, field(1, []byte{0})),
		field(3, field(1, append(slices.Repeat([]byte{0xff}, 9), 2))),
	}
)

// entrySeeds puts a value under each key, in each encoding that a map can have.
func entrySeeds(value, other []byte) [][]byte {
	var usual, repeated, unusual []byte
	for _, name := range []string{"i", "f", "s"} {
		usual = append(usual, entry(name, value)...)
		repeated = slices.Concat(repeated, entry(name, other), unknownFields, entry(name, value))
		unusual = append(unusual, field(1, field(2, other), unknownFields, field(1, []byte(name)), field(2, value))...)
	}
	return [][]byte{usual, repeated, unusual, usual[:len(usual)-1]}
}

func FuzzExample(f *testing.F) {
	for _, feature := range featureSeeds {
		for _, entries := range entrySeeds(feature, ints(9)) {
			f.Add(slices.Concat(field(1, entry("i", ints(8))), unknownFields, field(1, entries)))
		}
	}
	fuzzAgainst(f, "Example",
		batch.Feature{}, batch.Feature{Shape: []int{2}},
		batch.Feature{Place: batch.InContext, Ragged: true},
		batch.Feature{Place: batch.InContext, Ragged: true, Shape: []int{2}})
}

func FuzzSequenceExample(f *testing.F) {
	for _, feature := range featureSeeds {
		for _, entries := range entrySeeds(slices.Concat(steps(feature), unknownFields, steps(feature)),
			steps(ints(9))) {
			f.Add(slices.Concat(field(2, entry("i", steps(ints(8)))), field(1, entry("f", feature)), field(2, entries)))
		}
	}
	fuzzAgainst(f, "SequenceExample",
		batch.Feature{Place: batch.InContext, Ragged: true},
		batch.Feature{Place: batch.InLists, Ragged: true},
		batch.Feature{Place: batch.InLists, Ragged: true, Shape: []int{2}},
		batch.Feature{Place: batch.InLists, Ragged: true, Nested: true},
		batch.Feature{Place: batch.InLists, Ragged: true, Nested: true, Shape: []int{2}})
}

func FuzzAMalformedFeatureIsRefused(f *testing.F) {
	for _, feature := range featureSeeds {
		f.Add(feature)
	}
	parse := parserOf(f, "Feature")
	f.Fuzz(func(t *testing.T, feature []byte) {
		if _, malformed := parse(feature); malformed == nil {
			return
		}
		// Integers that a later kind replaces are never decoded.
		var found list
		if found.read(batchtest.Pad(feature)) == nil && len(found.fields) > 0 && len(found.fields) < len(feature) {
			return
		}
		for _, dtype := range kindDTypes {
			got, err := decode([]batch.Feature{{Name: "x", DType: dtype, Ragged: true}}, record(entry("x", feature)))
			if err == nil {
				t.Fatalf("got %q", got)
			}
		}
	})
}
