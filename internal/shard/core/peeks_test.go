package core

import "testing"

func TestLikeLoopsGetOneVerdictWhicheverLeavesFirst(t *testing.T) {
	t.Parallel()
	isPeek := func(it *iteration, excess int) bool { return it.judgePeek(Leave{Excess: &excess}).IsPeek }
	for first := -MaxExcess; first <= MaxExcess; first++ {
		for second := first - MaxExcess + 1; second < first+MaxExcess && second <= MaxExcess; second++ {
			it := &iteration{}
			if verdict := isPeek(it, first); verdict != (first <= 0) || isPeek(it, second) != verdict {
				t.Errorf("loops with an excess of %d and then %d have other verdicts", first, second)
			}
		}
	}
}
