package convert

import (
	"testing"

	"github.com/treadle-ml/treadle/tfrecord"
)

func TestHivesListsAndCodesKeepTheirValues(t *testing.T) {
	s := newWorkspace(t, tree{"000000_0": "1\x012\x023\x01a\x02\"b\x0112\n\\N\x01\\N\x01c\x0112E5\n"})
	s.same([]tfrecord.Example{
		{
			"column_0": ints{1},
			"column_1": ints{2, 3},
			"column_2": tfrecord.BytesList{[]byte("a"), []byte(`"b`)},
			"column_3": words("12"),
		},
		{"column_2": words("c"), "column_3": words("12E5")},
	}, examplesIn(joined(s.convert("000000_0 records", Options{Format: TFRecord}))))
}
