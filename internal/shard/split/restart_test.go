package split

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const all = 1000

type restartable struct {
	*testing.T
	*Coordinator
}

func newRestartable(t *testing.T, members ...string) restartable {
	files := filesOf(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
	c := NewCoordinator(members, 1, func(context.Context, [][]string) (*Listing, error) {
		return listingOf(files), nil
	}, func(string) {})
	c.AllowRestarts()
	return restartable{t, c}
}

// read acquires at most the given number of leases, and finishes all but the last two.
func (r restartable) read(member int, id ID, startEpoch, most int) (leased []Lease) {
	r.Helper()
	source := r.Member(member)
	if _, err := source.Join(r.Context(), id,
		FeedConfig{Tail: Keep, Epochs: 1, FirstEpoch: startEpoch + id.Iteration}); err != nil {
		r.Fatal(err)
	}
	for len(leased) < most {
		lease, err := source.Acquire(r.Context(), id, len(leased))
		if err != nil || lease.Exhausted {
			break
		}
		leased = append(leased, lease)
	}
	_ = source.Finish(r.Context(), id, len(leased)-2)
	_ = source.Leave(r.Context(), id, "")
	return leased
}

func TestARestartedMemberCarriesOnWhereItDied(t *testing.T) {
	for name, test := range map[string]struct {
		pass       func(n int) ID
		startEpoch int
	}{
		"one feed":          {func(n int) ID { return ID{"train/0", n} }, 0},
		"from a checkpoint": {func(n int) ID { return ID{"train/0", n} }, 1},
		"a feed each pass":  {func(n int) ID { return ID{fmt.Sprint("train/", n), 0} }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRestartable(t, "a", "b")
			r.read(0, test.pass(0), 0, 3)
			r.read(1, test.pass(0), 0, all)
			whole := len(r.read(0, ID{"validate/0", 0}, 0, all))
			r.read(1, ID{"validate/0", 0}, 0, all)
			beforeDeath := r.read(0, test.pass(1), 0, 5)
			r.read(1, test.pass(1), 0, all)
			r.Restart(0)
			if diff := cmp.Diff(beforeDeath[3:], r.read(0, test.pass(0), test.startEpoch, all)); diff != "" {
				t.Error(diff)
			}
			// It had finished validating, so it gets the next pass of that.
			validated := len(r.read(0, ID{"validate/0", 0}, 0, 3)) + len(r.read(1, ID{"validate/0", 1}, 0, all))
			trained := len(r.read(0, test.pass(1), test.startEpoch, 3)) + len(r.read(1, test.pass(2), 0, all))
			if validated != whole || trained != whole {
				t.Errorf("the next passes have %d and %d leases in all, not %d", validated, trained, whole)
			}
			r.Depart(0)
			r.Depart(1)
			if len(r.iterations) > 0 {
				t.Errorf("%d iterations are kept", len(r.iterations))
			}
		})
	}
}

func TestAFeedThatWasReadOnceIsNotReadAgain(t *testing.T) {
	r := newRestartable(t, "a")
	r.read(0, ID{"first/0", 0}, 0, all)
	r.read(0, ID{"second/0", 0}, 0, 3)
	r.Restart(0)
	if again := r.read(0, ID{"first/0", 0}, 0, all); len(again) > 0 {
		t.Errorf("it gives %v", again)
	}
}

func TestFinishedIterationsAreForgottenUnlessAMemberWouldGoBackToThem(t *testing.T) {
	r := newRestartable(t, "a")
	r.read(0, ID{"first/0", 0}, 0, all)
	for iteration := range 5000 {
		r.read(0, ID{"train/0", iteration}, 0, 0)
	}
	if spent := r.restarts.Finished; len(spent) > 2100 || spent[0].Feed != "first/0" {
		t.Errorf("%d are kept, from %v on", len(spent), spent[0])
	}
}

func TestALoneMemberGetsTheEpochThatItAsksFor(t *testing.T) {
	r := newRestartable(t, "a")
	whole := len(r.read(0, ID{"train/0", 0}, 0, all))
	r.read(0, ID{"train/0", 1}, 0, 3)
	r.Restart(0)
	if got := r.read(0, ID{"train/0", 0}, 1, all); len(got) != whole || got[0].Epoch != 1 {
		t.Errorf("it gets %v", got)
	}
}

func TestAMemberInLockStepCannotRestartAlone(t *testing.T) {
	r := newRestartable(t, "a", "b")
	_, _ = r.Member(0).Join(t.Context(), ID{"train/0", 0}, FeedConfig{Tail: Pad})
	r.Restart(0)
	if _, err := r.Member(0).Join(t.Context(), ID{"train/0", 0}, FeedConfig{Tail: Pad}); err == nil ||
		!strings.Contains(err.Error(), "tony.am.retry-count") {
		t.Errorf("got %v", err)
	}
}
