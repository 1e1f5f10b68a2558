package tfrecord_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/treadle-ml/treadle/tfrecord"
)

const schema = `syntax = "proto3";
message Strings { repeated bytes value = 1; }
message Floats { repeated float value = 1; }
message Integers { repeated int64 value = 1; }
message Feature { oneof kind { Strings strings = 1; Floats floats = 2; Integers integers = 3; } }
message Features { map<string, Feature> entries = 1; }
message Example { Features features = 1; }`

// An oracle is the protobuf library.
type oracle struct{ protoreflect.MessageDescriptor }

func newOracle(t testing.TB) oracle {
	sources := protocompile.SourceAccessorFromMap(map[string]string{"schema.proto": schema})
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: sources}}
	return oracle{must(compiler.Compile(t.Context(), "schema.proto"))[0].Messages().ByName("Example")}
}

func first(message protoreflect.Message) protoreflect.Value {
	return message.Get(message.Descriptor().Fields().Get(0))
}

func elements[T any](list protoreflect.List) (values []T) {
	for i := range list.Len() {
		values = append(values, list.Get(i).Interface().(T))
	}
	return values
}

func (o oracle) parse(t *testing.T, payload []byte) (tfrecord.Example, error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.Skip("the library panics on a map entry whose second key has another wire type:", cause)
		}
	}()
	message, example := dynamicpb.NewMessage(o.MessageDescriptor), tfrecord.Example{}
	if err := proto.Unmarshal(payload, message); err != nil {
		return nil, err
	}
	for name, value := range first(first(message).Message()).Map().Range {
		feature := value.Message()
		example[name.String()] = nil
		if kind := feature.WhichOneof(feature.Descriptor().Oneofs().Get(0)); kind != nil {
			switch list := first(feature.Get(kind).Message()).List(); kind.Name() {
			case "strings":
				example[name.String()] = tfrecord.BytesList(elements[[]byte](list))
			case "floats":
				example[name.String()] = tfrecord.FloatList(elements[float32](list))
			default:
				example[name.String()] = tfrecord.Int64List(elements[int64](list))
			}
		}
	}
	return example, nil
}

func (o oracle) check(t *testing.T, payload []byte) {
	want, refusal := o.parse(t, payload)
	got, err := tfrecord.ParseExample(payload)
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateNaNs())
	if diff != "" || errors.Is(err, tfrecord.ErrExample) != (refusal != nil) {
		t.Fatalf("got %v, want %v\n%s", err, refusal, diff)
	}
	diff = cmp.Diff(want, must(o.parse(t, must(got.Marshal()))), cmpopts.EquateEmpty(), cmpopts.EquateNaNs())
	if diff != "" {
		t.Fatal("written again:", diff)
	}
}

var everyKind = tfrecord.Example{
	"words":  tfrecord.BytesList{{}, []byte("\xff\x00"), bytes.Repeat([]byte("long"), 40)},
	"é":      tfrecord.FloatList{0.1, float32(math.Inf(-1))},
	"counts": tfrecord.Int64List{0, -1, math.MaxInt64}, "no floats": tfrecord.FloatList{}, "no kind": nil,
	"": tfrecord.BytesList{},
}

func FuzzExamplesAgreeWithProtobuf(f *testing.F) {
	field := func(number byte, content string) string {
		return string([]byte{number<<3 | 2, byte(len(content))}) + content
	}
	entry := func(feature string) string { return field(1, field(1, field(1, "a")+field(2, feature))) }
	whole := string(must(everyKind.Marshal()))
	for _, seed := range []string{
		"", whole, whole[:len(whole)-1], whole + whole, whole + field(2, "lists") + "\x18\x01\x23\x24", "\x00", "\x0c",
		entry(field(3, "\x08\x01\x08\x02"+field(1, "\x03"))),                // not packed
		entry(field(2, "\x0d\x00\x00\x80\x3f\x08\x01")),                     // and with another wire type
		entry(field(3, "\x08\x01") + field(3, "\x08\x02")),                  // in pieces
		entry(field(3, "\x08\x01") + field(1, "") + field(3, "\x08\x02")),   // of changing kind
		entry(field(3, "\x08\x01")) + entry(""),                             // repeated
		entry(field(2, field(1, "odd"))), entry(field(3, field(1, "\x80"))), // cut short
		field(1, field(1, field(1, "\xff"))), field(1, field(1, "")),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(newOracle(f).check)
}

func TestMarshalWritesWhatProtobufDoes(t *testing.T) {
	payload, message := must(everyKind.Marshal()), dynamicpb.NewMessage(newOracle(t).MessageDescriptor)
	must(0, proto.Unmarshal(payload, message))
	if want := must(proto.MarshalOptions{Deterministic: true}.Marshal(message)); !bytes.Equal(payload, want) {
		t.Errorf("got %q, want %q", payload, want)
	}
	if diff := cmp.Diff(everyKind, must(tfrecord.ParseExample(payload)), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	if _, err := (tfrecord.Example{"\xff": nil}).Marshal(); !errors.Is(err, tfrecord.ErrExample) {
		t.Errorf("got %v", err)
	}
}

func TestPublicFiles(t *testing.T) {
	data, library := os.DirFS("../../shared/data"), newOracle(t)
	for _, name := range []string{
		"dareblopy/test-small-r00.tfrecords", "tensorflow-hadoop/tf-records/part-m-00000",
		"tfx/taxi-tfrecord/data_tfrecord-00000-of-00002.gz", "tfx/sequence-tfrecord/data_tfrecord-00000-of-00001.gz",
	} {
		stored, err := fs.ReadFile(data, name)
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("the public files are not beside the repository")
		}
		var file io.Reader = bytes.NewReader(must(stored, err))
		if path.Ext(name) == ".gz" {
			file = must(gzip.NewReader(file))
		}
		payloads, err := readAll(tfrecord.NewReader(file))
		if len(payloads) == 0 || !errors.Is(err, io.EOF) {
			t.Fatalf("%s: got %d records and %v", name, len(payloads), err)
		}
		for _, payload := range payloads[:min(len(payloads), 5)] {
			library.check(t, payload)
		}
	}
}
