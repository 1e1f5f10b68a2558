package bitset

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestASetAgreesWithAMapAlsoAfterBeingStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set, stored Set
		want := map[int]bool{}
		for _, number := range rapid.SliceOf(rapid.IntRange(0, 40)).Draw(t, "numbers") {
			isIn := rapid.Bool().Draw(t, "in")
			set.Put(number, isIn)
			if isIn {
				want[number] = true
			} else {
				delete(want, number)
			}
		}
		encoded, _ := json.Marshal(set)
		if err := json.Unmarshal(encoded, &stored); err != nil {
			t.Fatal(err)
		}
		got := slices.Collect(stored.All)
		if !slices.Equal(got, slices.Sorted(maps.Keys(want))) || set.Len() != len(want) || stored.Len() != len(want) ||
			set.Has(7) != want[7] {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
