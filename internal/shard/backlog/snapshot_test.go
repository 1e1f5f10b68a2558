package backlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

const files = 12

// A succession is a desk that is replaced again and again, as a master's is.
type succession struct {
	*testing.T
	*Desk
	random *rand.Rand
	state  []byte
	saved  int64
	deeds  []MembersDeed
}

func (s *succession) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *succession) save() {
	var err error
	s.saved, s.deeds = s.Landmarks(), nil
	s.state, err = s.Snapshot()
	s.check(err)
}

func (s *succession) replace() {
	s.Close()
	s.Desk = NewDesk(s.config)
	s.check(s.Restore(s.Context(), s.state, s.deeds))
	s.save()
}

// call says whether the member has got an answer. A call that waits is cut off, and made again later.
func (s *succession) call(member int, do func(context.Context, Source) error) bool {
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	var done, received Deed
	err := do(ctx, Witness(s.Member(member), &done))
	if errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	s.check(err)
	synctest.Wait()
	if s.random.IntN(20) == 0 || s.Landmarks() > s.saved {
		s.save() // with the deed's effect, and yet before the deed
	}
	isAnswered := s.random.IntN(8) > 0
	if sent, err := json.Marshal(done); isAnswered && done.ID.Key != "" {
		s.check(errors.Join(err, json.Unmarshal(sent, &received)))
		s.deeds = append(s.deeds, MembersDeed{member, received})
	}
	return isAnswered
}

// A reader takes a piece and then finishes it. One that quits leaves in the middle of its first.
type reader struct {
	hasJoined, hasEnded, mustWait, quits bool
	takes                                int
	held                                 *split.Piece
}

func (r *reader) turn(s *succession, member int, terms Terms, finished map[string][]int) (isDone bool) {
	id := ID{Key: "key"}
	switch {
	case !r.hasJoined:
		r.hasJoined = s.call(member, func(ctx context.Context, source Source) error {
			_, err := source.Join(ctx, id, terms)
			return err
		})
	case r.hasEnded || r.quits && r.held != nil:
		var farewell Farewell
		if r.held != nil {
			farewell.Begun = []split.Piece{{Cut: r.held.Cut, Skip: 1}}
		}
		return s.call(member, func(ctx context.Context, source Source) error { return source.Leave(ctx, id, farewell) })
	case r.held != nil:
		if s.call(member, func(ctx context.Context, source Source) error {
			return source.Finish(ctx, id, []int{r.held.Number()})
		}) {
			finished[r.held.Path], r.held = append(finished[r.held.Path], r.held.Skip), nil
		}
	case r.mustWait:
		var verdict Verdict
		r.mustWait = !s.call(member, func(ctx context.Context, source Source) (err error) {
			verdict, err = source.Await(ctx, id, Progress{})
			return err
		})
		r.hasEnded = verdict.Ended && !r.mustWait
	default:
		var piece *split.Piece
		if s.call(member, func(ctx context.Context, source Source) (err error) {
			piece, err = source.Take(ctx, id, r.takes)
			return err
		}) {
			r.takes, r.held, r.mustWait = r.takes+1, piece, piece == nil
		}
	}
	return false
}

func TestEveryPieceIsFinishedOnceThoughDesksAreReplaced(t *testing.T) {
	for _, kind := range []string{"results", "ledger", "watch", "watch with results"} {
		for seed := range uint64(25) {
			t.Run(fmt.Sprint(kind, " ", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { readThroughSuccession(t, kind, seed) })
			})
		}
	}
}

func readThroughSuccession(t *testing.T, kind string, seed uint64) {
	inbox, coordinator := t.TempDir(), split.NewCoordinator(nil, 0, nil, nil)
	s := &succession{T: t, random: rand.New(rand.NewPCG(seed, 0))}
	var tallies partcount.Tracker
	s.Desk = NewDesk(Config{
		Store: storage.New(nil), Members: []string{"a", "b", "c"}, Job: "job", Stop: coordinator.Stop(),
		Warn: func(string) {}, Tally: func(tally partcount.Count) { tallies.Add(tally) },
	})
	defer func() { s.Close() }()
	s.save()
	terms := Terms{Inputs: [][]string{{inbox}}, Watch: kind == "watch" || kind == "watch with results"}
	if kind == "ledger" {
		terms.Ledger = t.TempDir()
	} else if kind != "watch" {
		terms.Output = results.Output{Path: filepath.Join(t.TempDir(), "out"), Format: "csv", Mode: results.Refuse}
	}
	arrived := 0
	arrive := func() {
		file := filepath.Join(inbox, fmt.Sprint(arrived))
		s.check(errors.Join(os.WriteFile(file, []byte("1\n2\n"), 0o644),
			os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour))))
		s.check(os.Chtimes(inbox, time.Time{}, time.Now()))
		arrived++
	}
	for arrived < 3 || !terms.Watch && arrived < files {
		arrive()
	}

	readers, finished := []*reader{{quits: true}, {}, {}}, map[string][]int{}
	for busy := []int{0, 1, 2}; len(busy) > 0; {
		// The others would end before the quitter's piece is back.
		at := s.random.IntN(len(busy))
		if busy[0] == 0 && readers[busy[at]].takes > 1 {
			at = 0
		}
		if readers[busy[at]].turn(s, busy[at], terms, finished) {
			busy = slices.Delete(busy, at, at+1)
		}
		if arrived < files && s.random.IntN(4) == 0 {
			arrive()
		} else if terms.Watch && len(finished) == files {
			coordinator.Drain()
		}
		if s.random.IntN(6) == 0 {
			s.replace()
		}
	}
	for path, skips := range finished {
		if len(skips) != 1 || skips[0] == 1 && path != readers[0].held.Path {
			t.Errorf("%s was read from the rows %v", path, skips)
		}
	}
	if len(finished) != files || finished[readers[0].held.Path][0] != 1 {
		t.Errorf("these were finished, from these rows: %v", finished)
	}
	if _, err := os.Stat(filepath.Join(terms.Output.Path, "_SUCCESS")); terms.Output.Path != "" && err != nil {
		t.Error(err)
	}
	if last := tallies.All(); terms.Output.Path != "" && (len(last) != 1 || !last[0].IsComplete) {
		t.Errorf("the last tallies are %+v", last)
	}
}

// replace gives the bench a desk that has the snapshot alone, as if all members had lost their deeds.
func (b *bench) replace(state []byte) {
	b.Close()
	b.Desk = NewDesk(b.config)
	b.t.Cleanup(b.Close)
	if err := b.Restore(b.t.Context(), state, nil); err != nil {
		b.t.Fatal(err)
	}
}

func TestAMemberThatDiesWithItsDeskComesBackToItsRoundAndRepeatsNothingFinished(t *testing.T) {
	onBench(t, func(b *bench) {
		b.terms.Ledger = b.t.TempDir()
		b.join(0, 1)("round 1")
		landmarks := b.Landmarks()
		b.join(1, 1)("round 1")
		if b.Landmarks() == landmarks {
			b.t.Error("a join is no landmark")
		}
		b.take(1, 1)("took x")
		state, _ := b.Snapshot()
		if err := b.Member(1).Finish(b.t.Context(), ID{"key", 1}, []int{0}); err != nil {
			b.t.Fatal(err)
		}
		b.replace(state)
		b.Restart(1)
		b.join(1, 0)("round 1")
		if piece, err := b.Member(1).Take(b.t.Context(), ID{"key", 1}, 0); err != nil || piece.Number() != 1 {
			b.t.Errorf("got %+v, %v", piece, err)
		}
	})
}

func TestAnOutputThatHasGoneFailsItsMembersAndNotTheDesk(t *testing.T) {
	onBench(t, func(b *bench) {
		b.withOutput(results.Refuse)
		b.join(0, 0)("round 0")
		piece, _ := b.Member(0).Take(b.t.Context(), ID{Key: "key"}, 0)
		state, _ := b.Snapshot()
		_ = os.RemoveAll(b.terms.Output.Path)
		b.replace(state)
		b.take(0, 0)("cannot be carried on")
		b.later(func(ctx context.Context) (any, error) {
			return nil, b.Member(0).Leave(ctx, ID{Key: "key"}, Farewell{Retracted: []split.Piece{*piece}})
		})("cannot be carried on")
	})
}

func TestStepsAndBadRowsAreRedone(t *testing.T) {
	onBench(t, func(b *bench) {
		b.terms.Ledger, b.terms.InStep = b.t.TempDir(), true
		b.join(0, 0)("round 0")
		b.join(1, 0)("round 0")
		state, _ := b.Snapshot()
		id, deeds := ID{Key: "key"}, make([]MembersDeed, 2)
		_, _ = Witness(b.Member(0), &deeds[0].Deed).
			Await(b.t.Context(), id, Progress{Step: 4, RowsOf: &split.Cut{Path: "x"}})
		_, _ = Witness(b.Member(0), &deeds[1].Deed).Skip(b.t.Context(), id, Skipped{Piece: 0, Rows: 3})
		next := NewDesk(b.config)
		defer next.Close()
		_ = next.Restore(b.t.Context(), state, deeds)
		verdict, _ := next.Member(1).Await(b.t.Context(), id, Progress{Step: 4})
		if total, err := next.Member(1).Skip(b.t.Context(), id, Skipped{Piece: 1, Rows: 1}); total != 4 ||
			verdict.Steps != 5 || verdict.Sample.Path != "x" {
			b.t.Errorf("got %+v and %d bad rows: %v", verdict, total, err)
		}
	})
}
