package summary

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAShortlistRefusesOnlyTokensThatEnoughEarlierOnesBeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := shortlist{limit: rapid.IntRange(1, 8).Draw(t, "limit")}
		highestFloor := int64(len(list.byCount) - 1)
		count := rapid.OneOf(rapid.Int64Range(1, 6), rapid.Int64Range(highestFloor-2, highestFloor+3))
		counts := rapid.SliceOfN(count, 20, 99).Draw(t, "counts")
		for i, own := range counts {
			ahead := 0
			for _, earlier := range counts[:i] {
				if earlier >= own {
					ahead++
				}
			}
			if want := ahead < list.limit || own > highestFloor; list.admits(own) != want {
				t.Fatalf("token %d has %d ahead of it, so admitting it should give %v", i, ahead, want)
			}
		}
	})
}
