package example

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/tfrecord"
)

func infer(records ...[]byte) ([]batch.Feature, error) {
	var inference Inference
	for _, each := range records {
		if err := inference.Add(batchtest.Pad(each)); err != nil {
			return nil, err
		}
	}
	return inference.Features()
}

func TestInferredFeaturesReadTheirSample(t *testing.T) {
	context := slices.Concat(entry("scalar", words("replaced")), entry("scalar", ints(1)), entry("pair", floats(1, 2)),
		entry("both", ints(1)), entry("void"))
	lists := slices.Concat(entry("both", steps(words("a"))), entry("both_list"),
		entry("points", steps(ints(1, 2), ints(3, 4))))
	records := [][]byte{
		sequence(slices.Concat(context, entry("varying", words("a")), entry("late", ints())), lists,
			entry("uneven", steps(floats(1)))),
		sequence(slices.Concat(context, entry("varying", words("a", "b")), entry("late", floats(1)),
			entry("rare", ints(1))), entry("uneven", steps(nil))),
	}
	features, err := infer(records...)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, feature := range features {
		got = append(got, feature.Name+": "+feature.Python())
	}
	want := []string{
		`both: treadle.Context(treadle.Feature("int64"))`,
		`both_list: treadle.Feature("string", shape=[None, None])`,
		`both_list_list: treadle.FeatureList(treadle.Feature("string", shape=[None]), key="both")`,
		`late: treadle.Feature("float32", shape=[None])`,
		`pair: treadle.Feature("float32", shape=[2])`,
		`points: treadle.Feature("int64", shape=[None, 2])`,
		`rare: treadle.Feature("int64", shape=[None])`,
		`scalar: treadle.Feature("int64")`,
		`uneven: treadle.Feature("float32", shape=[None, None])`,
		`varying: treadle.Feature("string", shape=[None])`,
		`void: treadle.Feature("string", shape=[None])`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := decode(features, records...); err != nil {
		t.Error(err)
	}
}

func TestWhatCannotBeInferred(t *testing.T) {
	flipped := record(entry("x", ints(1)))
	flipped[len(flipped)-5] ^= 2
	for _, test := range []struct {
		records [][]byte
		want    string
	}{
		{nil, "there is no record"},
		{[][]byte{flipped}, "checksum does not match"},
		{
			[][]byte{record(entry("x", ints(1))), record(entry("x", floats(1)))},
			`feature "x": it holds floats here but integers earlier`,
		},
		{
			[][]byte{sequence(nil, entry("x", steps(words("a"), ints(1))))},
			`feature "x": it holds integers here but strings earlier`,
		},
		{[][]byte{record(entry("\xff", ints(1)))}, "not UTF-8"},
		{[][]byte{record()}, `format="tfrecord-raw"`},
		{[][]byte{tfrecord.Append(nil, []byte("\x89PNG\r\n"))}, `format="tfrecord-raw"`},
		{
			[][]byte{record(entry("x", ints(1))), tfrecord.Append(nil, field(7, []byte("another message")))},
			`format="tfrecord-raw"`,
		},
	} {
		if got, err := infer(test.records...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, %v; want %q", got, err, test.want)
		}
	}
}

func TestARefusedRecordDoesNotAffectInference(t *testing.T) {
	var inference Inference
	good := inference.Add(batchtest.Pad(record(entry("a", ints(1)), entry("b", ints(1)))))
	bad := inference.Add(batchtest.Pad(record(entry("a", ints(1, 2)), entry("b", floats(1)))))
	got, err := inference.Features()
	want := []batch.Feature{{Name: "a", DType: batch.Int64}, {Name: "b", DType: batch.Int64}}
	if diff := cmp.Diff(want, got); diff != "" || good != nil || bad == nil || err != nil {
		t.Error(good, bad, err, diff)
	}
}
