package split

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A succession is a coordinator that is replaced again and again, as a master's is.
type succession struct {
	*rapid.T
	*Coordinator
	make     func() *Coordinator
	state    []byte
	listings []*Listing
	saved    int64
	deeds    []ownedDeed
}

type ownedDeed struct {
	member int
	Deed
}

func newSuccession(t *rapid.T, members int, files []Split, mayRestart bool) *succession {
	s := &succession{T: t, make: func() *Coordinator {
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

func (s *succession) check(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *succession) save() {
	var err error
	s.state, s.listings, err = s.Snapshot()
	s.saved, s.deeds = s.Landmarks(), nil
	s.check(err)
}

func (s *succession) replace() {
	s.Coordinator = s.make()
	s.check(s.Restore(s.state, s.listings))
	for _, each := range s.deeds {
		s.check(s.Redo(s.Context(), each.member, each.Deed))
	}
	s.save()
}

// call says whether the member has got an answer. A call that would wait is cut off, and made again later.
func (s *succession) call(member int, do func(context.Context, Source) error, mayWait bool) bool {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	if mayWait {
		cancel()
	}
	var done, received Deed
	err := do(ctx, Witness(s.Member(member), &done))
	if errors.Is(err, context.Canceled) {
		return false
	}
	s.check(err)
	fate := rapid.IntRange(0, 19).Draw(s.T, "fate")
	if fate == 1 || s.Landmarks() > s.saved {
		s.save() // with the deed's effect, and yet before the deed
	}
	if fate == 2 || fate == 3 {
		return false
	}
	sent, err := json.Marshal(done)
	s.check(errors.Join(err, json.Unmarshal(sent, &received)))
	s.deeds = slices.DeleteFunc(s.deeds, func(d ownedDeed) bool {
		return d.member == member && d.Slot() != "" && d.Slot() == done.Slot()
	})
	s.deeds = append(s.deeds, ownedDeed{member, received})
	return true
}

// run gives members turns until each has said that it is done.
func (s *succession) run(members int, turn func(member int) (isDone bool)) {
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

func TestEveryRecordIsClaimedOnceInEachEpochThoughCoordinatorsAreReplaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files, members := filesOf(rapid.SliceOfN(rapid.Int64Range(1, 1<<32), 1, 9).Draw(t, "sizes")...),
			rapid.IntRange(1, 4).Draw(t, "members")
		s, terms := newSuccession(t, members, files, members%2 == 0), Terms{
			Tail: Keep, Epochs: 2, Window: rapid.SampledFrom([]int{0, 1 << 20}).Draw(t, "window"),
		}
		claims, epochs := slices.Repeat([]int{-1}, members), map[int][]Split{}
		exhausted := make([]bool, members)
		s.run(members, func(member int) bool {
			var claim Claim
			isAnswered := s.call(member, func(ctx context.Context, source Source) (err error) {
				switch own := terms; {
				case claims[member] < 0:
					own.Chunkable = member%2 == 0
					_, err = source.Join(ctx, id, own)
				case exhausted[member]:
					err = source.Leave(ctx, id, "")
				default:
					claim, err = source.Acquire(ctx, id, claims[member])
				}
				return err
			}, false)
			if !isAnswered || exhausted[member] {
				return isAnswered
			}
			claims[member]++
			epochs[claim.Epoch], exhausted[member] = append(epochs[claim.Epoch], claim.Splits...), claim.Exhausted
			return false
		})
		for epoch := range terms.Epochs {
			checkPartition(t, files, epochs[epoch])
		}
	})
}

func TestMembersKeepInStepThoughCoordinatorsAreReplaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		own, tail := rapid.SliceOfN(rapid.IntRange(0, 9), 1, 4).
			Draw(t, "own steps"), rapid.SampledFrom([]Tail{Pad, Drop}).Draw(t, "tail")
		s, want := newSuccession(t, len(own), filesOf(5, 5), false),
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
					_, err := source.Join(ctx, id, Terms{Tail: tail, Epochs: epochs})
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
		s, terms := newSuccession(t, 1, filesOf(5, 5, 5, 5), true), Terms{Tail: Keep, Epochs: 1}
		do := func(call func(context.Context, Source) error) {
			for !s.call(0, call, false) {
				s.replace()
			}
		}
		join := func(ctx context.Context, source Source) error { _, err := source.Join(ctx, id, terms); return err }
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
		if claim, err := s.Member(0).Acquire(t.Context(), id, 0); claim.Number != 2 {
			t.Fatalf("got %+v, %v", claim, err)
		}
		s.Drain()
		s.save()
		s.replace()
		if claim, err := s.Member(0).Acquire(t.Context(), id, 1); !claim.Exhausted {
			t.Fatalf("after a stop: %+v, %v", claim, err)
		}
	})
}
