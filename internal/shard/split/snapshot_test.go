package split

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A failoverTest has a coordinator that is replaced again and again, as a master's is.
type failoverTest struct {
	*rapid.T
	*Coordinator
	make     func() *Coordinator
	state    []byte
	listings []*Listing
	saved    int64
	entries  []memberEntry
}

type memberEntry struct {
	member int
	LogEntry
}

func newFailoverTest(t *rapid.T, members int, files []Split, mayRestart bool) *failoverTest {
	s := &failoverTest{T: t, make: func() *Coordinator {
		c := NewCoordinator(make([]string, members), 7, func(context.Context, [][]string) (*Listing, error) {
			return listingOf(files), nil
		}, func(string) {})
		if mayRestart {
			c.AllowRestarts()
		}
		return c
	}}
	s.Coordinator = s.make()
	s.save()
	return s
}

func (s *failoverTest) check(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *failoverTest) save() {
	var err error
	s.state, s.listings, err = s.Snapshot()
	s.saved, s.entries = s.DurableChanges(), nil
	s.check(err)
}

func (s *failoverTest) replace() {
	s.Coordinator = s.make()
	s.check(s.Restore(s.state, s.listings))
	for _, each := range s.entries {
		s.check(s.Replay(s.Context(), each.member, each.LogEntry))
	}
	s.save()
}

// call says whether the member has got an answer. A call that would wait is cut off, and made again later.
func (s *failoverTest) call(member int, do func(context.Context, Source) error, mayWait bool) bool {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	if mayWait {
		cancel()
	}
	var recorded, received LogEntry
	err := do(ctx, Record(s.Member(member), &recorded))
	if errors.Is(err, context.Canceled) {
		return false
	}
	s.check(err)
	outcome := rapid.IntRange(0, 19).Draw(s.T, "outcome")
	if outcome == 1 || s.DurableChanges() > s.saved {
		// The snapshot has the call's effect, and yet the call's entry is replayed after it.
		s.save()
	}
	if outcome == 2 || outcome == 3 {
		return false
	}
	sent, err := json.Marshal(recorded)
	s.check(errors.Join(err, json.Unmarshal(sent, &received)))
	s.entries = slices.DeleteFunc(s.entries, func(d memberEntry) bool {
		return d.member == member && d.CompactionKey() != "" && d.CompactionKey() == recorded.CompactionKey()
	})
	s.entries = append(s.entries, memberEntry{member, received})
	return true
}

// run gives members turns until each has said that it is done.
func (s *failoverTest) run(members int, turn func(member int) (isDone bool)) {
	var busy []int
	for member := range members {
		busy = append(busy, member)
	}
	for turns := 0; len(busy) > 0; turns++ {
		if turns > 100_000 {
			s.Fatal("the members wait for each other")
		}
		if at := (turns + rapid.IntRange(0, 3).Draw(s.T, "member")) % len(busy); turn(busy[at]) {
			busy = slices.Delete(busy, at, at+1)
		}
		if rapid.IntRange(0, 9).Draw(s.T, "crash") == 1 {
			s.replace()
		}
	}
}

func TestEveryRecordIsLeasedOnceInEachEpochThoughCoordinatorsAreReplaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files, members := filesOf(rapid.SliceOfN(rapid.Int64Range(1, 1<<32), 1, 9).Draw(t, "sizes")...),
			rapid.IntRange(1, 4).Draw(t, "members")
		s, config := newFailoverTest(t, members, files, members%2 == 0), FeedConfig{
			Tail: Keep, Epochs: 2, Window: rapid.SampledFrom([]int{0, 1 << 20}).Draw(t, "window"),
		}
		leases, epochs := slices.Repeat([]int{-1}, members), map[int][]Split{}
		exhausted := make([]bool, members)
		s.run(members, func(member int) bool {
			var lease Lease
			isAnswered := s.call(member, func(ctx context.Context, source Source) (err error) {
				switch own := config; {
				case leases[member] < 0:
					own.Chunkable = member%2 == 0
					_, err = source.Join(ctx, id, own)
				case exhausted[member]:
					err = source.Leave(ctx, id, "")
				default:
					lease, err = source.Acquire(ctx, id, leases[member])
				}
				return err
			}, false)
			if !isAnswered || exhausted[member] {
				return isAnswered
			}
			leases[member]++
			epochs[lease.Epoch], exhausted[member] = append(epochs[lease.Epoch], lease.Splits...), lease.Exhausted
			return false
		})
		for epoch := range config.Epochs {
			checkPartition(t, files, epochs[epoch])
		}
	})
}

func TestMembersKeepInStepThoughCoordinatorsAreReplaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		own, tail := rapid.SliceOfN(rapid.IntRange(0, 9), 1, 4).
			Draw(t, "own steps"), rapid.SampledFrom([]Tail{Pad, Drop}).Draw(t, "tail")
		s, want := newFailoverTest(t, len(own), filesOf(5, 5), false),
			map[Tail]int{Pad: slices.Max(own), Drop: slices.Min(own)}[tail]
		at, hasJoined := make([]Progress, len(own)), make([]bool, len(own))
		const epochs = 3
		s.run(len(own), func(member int) bool {
			var grant Grant
			progress := &at[member]
			progress.HasRows = progress.Step < own[member]
			switch {
			case !hasJoined[member]:
				hasJoined[member] = s.call(member, func(ctx context.Context, source Source) error {
					_, err := source.Join(ctx, id, FeedConfig{Tail: tail, Epochs: epochs})
					return err
				}, false)
			case progress.Epoch == epochs:
				return s.call(member, func(ctx context.Context, source Source) error {
					return source.Leave(ctx, id, "")
				}, false)
			case !s.call(member, func(ctx context.Context, source Source) (err error) {
				grant, err = source.Advance(ctx, id, *progress)
				return err
			}, true):
			case progress.Step < grant.Steps:
				progress.Step = grant.Steps
			case progress.Step != want:
				t.Fatalf("member %d has taken %d steps, and not %d", member, progress.Step, want)
			default:
				*progress = Progress{Epoch: progress.Epoch + 1}
			}
			return false
		})
	})
}

func TestARestartAfterAReplacementGetsOnlyWhatWasNotFinished(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, config := newFailoverTest(t, 1, filesOf(5, 5, 5, 5), true), FeedConfig{Tail: Keep, Epochs: 1}
		do := func(call func(context.Context, Source) error) {
			for !s.call(0, call, false) {
				s.replace()
			}
		}
		join := func(ctx context.Context, source Source) error { _, err := source.Join(ctx, id, config); return err }
		do(join)
		for n := range 3 {
			do(func(ctx context.Context, source Source) error { _, err := source.Acquire(ctx, id, n); return err })
		}
		do(func(ctx context.Context, source Source) error { return source.Finish(ctx, id, 2) })
		do(func(ctx context.Context, source Source) error {
			_, err := source.Skip(ctx, id, Skipped{Rows: 3})
			return err
		})
		s.replace()
		if total := s.iterations[id].Skipped[0].Total; total != 3 {
			t.Fatalf("%d bad rows are known", total)
		}
		s.Restart(0)
		s.save()
		do(join)
		s.replace()
		if lease, err := s.Member(0).Acquire(t.Context(), id, 0); lease.Number != 2 {
			t.Fatalf("got %+v, %v", lease, err)
		}
		s.Drain()
		s.save()
		s.replace()
		if lease, err := s.Member(0).Acquire(t.Context(), id, 1); !lease.Exhausted {
			t.Fatalf("after a stop: %+v, %v", lease, err)
		}
	})
}
