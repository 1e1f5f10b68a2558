package example

import (
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A keyTable finds the first feature that reads a name in an Example's map.
type keyTable struct {
	short kernel.KeyTable
	// keys are those in short. Their Index is the feature.
	keys []*kernel.Key
	long map[string]int
}

func newKeyTable(features map[string]int) keyTable {
	table := keyTable{long: features}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(features)), func(name string) bool {
		return len(name) > kernel.MaxShortKey
	})
	table.short, table.keys = kernel.NewKeyTable(names)
	for i, key := range table.keys {
		key.Index = features[names[i]]
	}
	return table
}

func (t *keyTable) find(name []byte) (feature int, isWanted bool) {
	if len(name) > kernel.MaxShortKey {
		feature, isWanted = t.long[string(name)]
	} else if name != nil {
		if key := t.short.Find(name); key != nil {
			return key.Index, true
		}
	}
	return feature, isWanted
}
