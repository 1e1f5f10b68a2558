package backlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

// A fixture is a dispatcher for the members a and b, over three small files. It runs on synctest's clock.
type fixture struct {
	*Dispatcher
	t     *testing.T
	feed  FeedConfig
	drain func()
	takes int
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		folder, coordinator := t.TempDir(), split.NewCoordinator(nil, 0, nil, nil)
		for _, name := range []string{"x", "y", "z"} {
			file := filepath.Join(folder, name)
			if err := errors.Join(os.WriteFile(file, []byte("1\n"), 0o644),
				os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour))); err != nil {
				t.Fatal(err)
			}
		}
		dispatcher := NewDispatcher(Config{
			Store:   local.NewStore(),
			Members: []string{"a", "b"},
			Job:     "job",
			Stop:    coordinator.Stop(),
			Warn:    func(string) {},
		})
		defer dispatcher.Close()
		feed := FeedConfig{Inputs: [][]string{{folder}}}
		test(&fixture{Dispatcher: dispatcher, t: t, feed: feed, drain: coordinator.Drain})
	})
}

func (f *fixture) withOutput(mode string) {
	f.feed.Output = results.Output{Path: filepath.Join(f.t.TempDir(), "out"), Format: "csv", Mode: mode}
}

// later makes a call in the background. It returns a function that checks the answer so far.
func (f *fixture) later(call func(context.Context) (any, error)) func(want string) {
	answers, answer := make(chan string, 1), "waiting"
	go func() {
		result, err := call(f.t.Context())
		answers <- fmt.Sprint(result, " ", err)
	}()
	return func(want string) {
		f.t.Helper()
		synctest.Wait()
		select {
		case answer = <-answers:
		default:
		}
		if !strings.Contains(answer, want) {
			f.t.Fatalf("got %q, want %q", answer, want)
		}
	}
}

func (f *fixture) join(member, number int) func(string) {
	feed := f.feed
	return f.later(func(ctx context.Context) (any, error) {
		joined, err := f.Member(member).Join(ctx, ID{"key", number}, feed)
		return fmt.Sprint("iteration ", joined.Iteration), err
	})
}

func (f *fixture) take(member, number int) func(string) {
	f.takes++
	return f.later(func(ctx context.Context) (any, error) {
		piece, err := f.Member(member).Take(ctx, ID{"key", number}, f.takes)
		if piece == nil {
			return "none", err
		}
		return "took " + filepath.Base(piece.Path), err
	})
}

func (f *fixture) await(member, number int) func(string) {
	return f.later(func(ctx context.Context) (any, error) {
		grant, err := f.Member(member).Await(ctx, ID{"key", number}, Progress{})
		return fmt.Sprint("ended ", grant.Ended), err
	})
}

func (f *fixture) leave(member, number int) {
	f.later(func(ctx context.Context) (any, error) {
		return "left", f.Member(member).Leave(ctx, ID{"key", number}, LeaveRequest{})
	})("left <nil>")
}

func TestARepeatedCallGetsTheSamePiece(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.withOutput(results.Refuse)
		f.join(0, 0)("iteration 0 <nil>")
		f.take(0, 0)("took x")
		f.join(0, 0)("iteration 0 <nil>")
		f.takes--
		f.take(0, 0)("took x")
		f.take(0, 0)("took y")
	})
}

func TestAnOutputIsNotOverwrittenUnderASlowerPeer(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.withOutput(results.Overwrite)
		f.join(0, 0)("<nil>")
		f.join(1, 0)("<nil>")
		f.leave(0, 0)
		again := f.join(0, 1)
		time.Sleep(time.Hour)
		again("waiting")
		f.leave(1, 0)
		again("iteration 1 <nil>")
		second := f.join(0, 2)
		time.Sleep(ownIterationTimeout)
		second("still in use by an earlier iteration")
	})
}

func TestARestartedMemberGoesBackToItsIteration(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.withOutput(results.Overwrite)
		f.join(0, 0)("<nil>")
		f.leave(0, 0)
		f.join(0, 1)("iteration 1 <nil>")
		f.take(0, 1)("took x")
		f.Restart(0)
		f.join(0, 0)("iteration 1 <nil>")
		f.take(0, 1)("took x")
		f.leave(0, 1)
		f.join(0, 1)("iteration 2 <nil>")
	})
}

func TestMembersMustAgreeAndLockStepCannotRestartAlone(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Watch = true
		f.join(0, 0)("<nil>")
		f.feed.InStep = true
		f.join(1, 0)("a and b share a feed but differ")
		f.join(0, 1)("<nil>")
		f.join(1, 1)("<nil>")
		f.Restart(1)
		f.join(1, 0)("b cannot start again by itself")
		f.await(0, 1)("b left the feed before step 0")
	})
}

func TestAStopGivesUpABacklogOnlyIfALedgerKeepsIt(t *testing.T) {
	for ledger, want := range map[string]string{"": "took y", t.TempDir(): "none"} {
		withFixture(t, func(f *fixture) {
			f.feed.Watch, f.feed.Ledger = true, ledger
			f.join(0, 0)("<nil>")
			f.drain()
			time.Sleep(drainTime - time.Second)
			f.take(0, 0)("took x")
			time.Sleep(2 * time.Second)
			f.take(0, 0)(want)
			f.await(0, 0)(fmt.Sprint("ended ", ledger != ""))
		})
	}
}

func TestOnlyAFewAbandonedWatchesAreKept(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Watch = true
		f.join(0, 0)("<nil>")
		for i := range 3 * maxIdleBacklogs {
			id := ID{Key: fmt.Sprint(i)}
			_, err := f.Member(1).Join(f.t.Context(), id, f.feed)
			if err := errors.Join(err, f.Member(1).Leave(f.t.Context(), id, LeaveRequest{})); err != nil {
				f.t.Fatal(err)
			}
		}
		f.take(0, 0)("took x")
		if len(f.latest) != maxIdleBacklogs+1 {
			t.Errorf("%d are kept", len(f.latest))
		}
	})
}
