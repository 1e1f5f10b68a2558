package unit

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
)

func TestOnlyAFilesFirstUnitInsistsOnItsName(t *testing.T) {
	for insists, units := range map[bool][]Unit{
		true: {{}, {Range: Range{To: 9}}, {Stripe: OneIn(3, 0)}, {Portion: Portion{Parts: 2, Count: 2}}, {Piece: &Piece{}}},
		false: {
			{Range: Range{From: 9}},
			{Stripe: OneIn(3, 1)},
			{Portion: Portion{Part: 1, Parts: 2, Count: 2}},
			{Portion: Portion{Parts: 2, Index: 1, Count: 2}},
			{Piece: &Piece{Index: 1}},
		},
	} {
		for _, each := range units {
			each.Path, each.Versions = "file", []storage.Version{{Size: 20}}
			if pin := each.Pin("file"); pin.MayBeReplaced == insists || pin.Version != each.Versions[0] {
				t.Errorf("%+v has %+v", each, pin)
			}
		}
	}
}
