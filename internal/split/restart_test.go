package split

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestARestartedMemberTakesWhatRemains(t *testing.T) {
	files := filesOf(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
	list := func(context.Context, [][]string) ([]Split, error) { return files, nil }
	c := NewCoordinator([]string{"a", "b"}, 1, list, nil)
	c.AllowRestarts()
	// read makes so many claims, or all, and finishes all but the last few.
	read := func(member, iteration, most, unfinished int) (claimed []Claim) {
		source, id := c.Member(member), ID{"feed", iteration}
		if _, err := source.Join(t.Context(), id, Terms{Tail: Keep, Epochs: 1, FirstEpoch: iteration}); err != nil {
			t.Fatal(err)
		}
		for len(claimed) < most {
			claim, err := source.Claim(t.Context(), id, len(claimed))
			if err != nil || claim.Exhausted {
				break
			}
			claimed = append(claimed, claim)
		}
		_ = source.Finish(t.Context(), id, len(claimed)-unfinished)
		_ = source.Leave(t.Context(), id, "")
		return claimed
	}
	const all = 1000
	read(0, 0, 2, 0)
	read(1, 0, all, 0)
	beforeDeath := read(0, 1, 5, 2)
	read(1, 1, all, 0)
	c.Depart(1)
	c.Restart(0)
	if again := read(0, 0, all, 0); len(again) > 0 {
		t.Errorf("a finished iteration gives %v", again)
	}
	if diff := cmp.Diff(beforeDeath[3:], read(0, 1, all, 0)); diff != "" {
		t.Error(diff)
	}
	if len(c.iterations) > 0 {
		t.Errorf("%d iterations are kept", len(c.iterations))
	}
}
