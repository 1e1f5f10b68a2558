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
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const files = 12

// A failoverTest has a dispatcher that is replaced again and again, as a master's is.
type failoverTest struct {
	*testing.T
	*Dispatcher
	random  *rand.Rand
	state   []byte
	saved   int64
	entries []MemberEntry
}

func (s *failoverTest) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *failoverTest) save() {
	var err error
	s.saved, s.entries = s.DurableChanges(), nil
	s.state, err = s.Snapshot()
	s.check(err)
}

func (s *failoverTest) replace() {
	s.Close()
	s.Dispatcher = NewDispatcher(s.config)
	s.check(s.Restore(s.Context(), s.state, s.entries))
	s.save()
}

// call says whether the member has got an answer. A call that waits is cut off, and made again later.
func (s *failoverTest) call(member int, do func(context.Context, Source) error) bool {
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	var recorded, received LogEntry
	err := do(ctx, Record(s.Member(member), &recorded))
	if errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	s.check(err)
	synctest.Wait()
	if s.random.IntN(20) == 0 || s.DurableChanges() > s.saved {
		// The snapshot has the call's effect, and yet the call's entry is replayed after it.
		s.save()
	}
	isAnswered := s.random.IntN(8) > 0
	if sent, err := json.Marshal(recorded); isAnswered && recorded.ID.Key != "" {
		s.check(errors.Join(err, json.Unmarshal(sent, &received)))
		s.entries = append(s.entries, MemberEntry{member, received})
	}
	return isAnswered
}

// A reader takes a piece and then finishes it. One that quits leaves in the middle of its first.
type reader struct {
	hasJoined, hasEnded, mustWait, quits bool
	takes                                int
	held                                 *split.Piece
}

func (r *reader) step(s *failoverTest, member int, feed FeedConfig, finished map[string][]int) (isDone bool) {
	id := ID{Key: "key"}
	switch {
	case !r.hasJoined:
		r.hasJoined = s.call(member, func(ctx context.Context, source Source) error {
			_, err := source.Join(ctx, id, feed)
			return err
		})
	case r.hasEnded || r.quits && r.held != nil:
		var leave LeaveRequest
		if r.held != nil {
			leave.Begun = []split.Piece{{Cut: r.held.Cut, Skip: 1}}
		}
		return s.call(member, func(ctx context.Context, source Source) error { return source.Leave(ctx, id, leave) })
	case r.held != nil:
		if s.call(member, func(ctx context.Context, source Source) error {
			return source.Finish(ctx, id, []int{r.held.Number()})
		}) {
			finished[r.held.Path], r.held = append(finished[r.held.Path], r.held.Skip), nil
		}
	case r.mustWait:
		var grant Grant
		r.mustWait = !s.call(member, func(ctx context.Context, source Source) (err error) {
			grant, err = source.Await(ctx, id, Progress{})
			return err
		})
		r.hasEnded = grant.Ended && !r.mustWait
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

func TestEveryPieceIsFinishedOnceThoughDispatchersAreReplaced(t *testing.T) {
	for _, kind := range []string{"results", "ledger", "watch", "watch with results"} {
		for seed := range uint64(25) {
			t.Run(fmt.Sprint(kind, " ", seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { readThroughFailovers(t, kind, seed) })
			})
		}
	}
}

func readThroughFailovers(t *testing.T, kind string, seed uint64) {
	inbox, coordinator := t.TempDir(), split.NewCoordinator(nil, 0, nil, nil)
	s := &failoverTest{T: t, random: rand.New(rand.NewPCG(seed, 0))}
	var counts partcount.Tracker
	s.Dispatcher = NewDispatcher(Config{
		Store: local.NewStore(), Members: []string{"a", "b", "c"}, Job: "job", Stop: coordinator.Stop(),
		Warn: func(string) {}, OnPartCount: func(count partcount.Count) { counts.Add(count) },
	})
	defer func() { s.Close() }()
	s.save()
	feed := FeedConfig{Inputs: [][]string{{inbox}}, Watch: kind == "watch" || kind == "watch with results"}
	if kind == "ledger" {
		feed.Ledger = t.TempDir()
	} else if kind != "watch" {
		feed.Output = results.Output{Path: filepath.Join(t.TempDir(), "out"), Format: "csv", Mode: results.Refuse}
	}
	arrived := 0
	arrive := func() {
		file := filepath.Join(inbox, fmt.Sprint(arrived))
		s.check(errors.Join(os.WriteFile(file, []byte("1\n2\n"), 0o644),
			os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour))))
		s.check(os.Chtimes(inbox, time.Time{}, time.Now()))
		arrived++
	}
	for arrived < 3 || !feed.Watch && arrived < files {
		arrive()
	}

	readers, finished := []*reader{{quits: true}, {}, {}}, map[string][]int{}
	for busy := []int{0, 1, 2}; len(busy) > 0; {
		// The others would end before the quitter's piece is back.
		at := s.random.IntN(len(busy))
		if busy[0] == 0 && readers[busy[at]].takes > 1 {
			at = 0
		}
		if readers[busy[at]].step(s, busy[at], feed, finished) {
			busy = slices.Delete(busy, at, at+1)
		}
		if arrived < files && s.random.IntN(4) == 0 {
			arrive()
		} else if feed.Watch && len(finished) == files {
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
	if _, err := os.Stat(filepath.Join(feed.Output.Path, "_SUCCESS")); feed.Output.Path != "" && err != nil {
		t.Error(err)
	}
	if last := counts.All(); feed.Output.Path != "" && (len(last) != 1 || !last[0].IsComplete) {
		t.Errorf("the last part counts are %+v", last)
	}
}

// replace gives the fixture a dispatcher that has only the snapshot, as if all members had lost their log entries.
func (f *fixture) replace(state []byte) {
	f.Close()
	f.Dispatcher = NewDispatcher(f.config)
	f.t.Cleanup(f.Close)
	if err := f.Restore(f.t.Context(), state, nil); err != nil {
		f.t.Fatal(err)
	}
}

func TestAMemberThatDiesWithItsDispatcherComesBackToItsIterationAndRepeatsNothingFinished(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Ledger = f.t.TempDir()
		f.join(0, 1)("iteration 1")
		changes := f.DurableChanges()
		f.join(1, 1)("iteration 1")
		if f.DurableChanges() == changes {
			f.t.Error("a join is not a durable change")
		}
		f.take(1, 1)("took x")
		state, _ := f.Snapshot()
		if err := f.Member(1).Finish(f.t.Context(), ID{"key", 1}, []int{0}); err != nil {
			f.t.Fatal(err)
		}
		f.replace(state)
		f.Restart(1)
		f.join(1, 0)("iteration 1")
		if piece, err := f.Member(1).Take(f.t.Context(), ID{"key", 1}, 0); err != nil || piece.Number() != 1 {
			f.t.Errorf("got %+v, %v", piece, err)
		}
	})
}

func TestAnOutputThatHasGoneFailsItsMembersAndNotTheDispatcher(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.withOutput(results.Refuse)
		f.join(0, 0)("iteration 0")
		piece, _ := f.Member(0).Take(f.t.Context(), ID{Key: "key"}, 0)
		state, _ := f.Snapshot()
		_ = os.RemoveAll(f.feed.Output.Path)
		f.replace(state)
		f.take(0, 0)("cannot be carried on")
		f.later(func(ctx context.Context) (any, error) {
			return nil, f.Member(0).Leave(ctx, ID{Key: "key"}, LeaveRequest{Retracted: []split.Piece{*piece}})
		})("cannot be carried on")
	})
}

func TestStepsAndBadRowsAreReplayed(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Ledger, f.feed.InStep = f.t.TempDir(), true
		f.join(0, 0)("iteration 0")
		f.join(1, 0)("iteration 0")
		state, _ := f.Snapshot()
		id, entries := ID{Key: "key"}, make([]MemberEntry, 2)
		_, _ = Record(f.Member(0), &entries[0].LogEntry).
			Await(f.t.Context(), id, Progress{Step: 4, RowsOf: &split.Cut{Path: "x"}})
		_, _ = Record(f.Member(0), &entries[1].LogEntry).Skip(f.t.Context(), id, Skipped{Piece: 0, Rows: 3})
		next := NewDispatcher(f.config)
		defer next.Close()
		_ = next.Restore(f.t.Context(), state, entries)
		grant, _ := next.Member(1).Await(f.t.Context(), id, Progress{Step: 4})
		if total, err := next.Member(1).Skip(f.t.Context(), id, Skipped{Piece: 1, Rows: 1}); total != 4 ||
			grant.Steps != 5 || grant.Sample.Path != "x" {
			f.t.Errorf("got %+v and %d bad rows: %v", grant, total, err)
		}
	})
}
