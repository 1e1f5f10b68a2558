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
	"github.com/treadle-ml/treadle/internal/storage"
)

// A bench is a desk for the members a and b, over three small files. Its clock is the test's.
type bench struct {
	*Desk
	t     *testing.T
	terms Terms
	drain func()
	takes int
}

func onBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		folder, coordinator := t.TempDir(), split.NewCoordinator(nil, 0, nil, nil)
		for _, name := range []string{"x", "y", "z"} {
			file := filepath.Join(folder, name)
			if err := errors.Join(os.WriteFile(file, []byte("1\n"), 0o644),
				os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour))); err != nil {
				t.Fatal(err)
			}
		}
		desk := NewDesk(Config{
			Store:   storage.New(nil),
			Members: []string{"a", "b"},
			Job:     "job",
			Stop:    coordinator.Stop(),
			Warn:    func(string) {},
		})
		defer desk.Close()
		test(&bench{Desk: desk, t: t, terms: Terms{Inputs: [][]string{{folder}}}, drain: coordinator.Drain})
	})
}

func (b *bench) withOutput(mode string) {
	b.terms.Output = results.Output{Path: filepath.Join(b.t.TempDir(), "out"), Format: "csv", Mode: mode}
}

// later makes a call in the background, and returns a look at its answer so far.
func (b *bench) later(call func(context.Context) (any, error)) func(want string) {
	answers, answer := make(chan string, 1), "waiting"
	go func() {
		result, err := call(b.t.Context())
		answers <- fmt.Sprint(result, " ", err)
	}()
	return func(want string) {
		b.t.Helper()
		synctest.Wait()
		select {
		case answer = <-answers:
		default:
		}
		if !strings.Contains(answer, want) {
			b.t.Fatalf("got %q, want %q", answer, want)
		}
	}
}

func (b *bench) join(member, round int) func(string) {
	terms := b.terms
	return b.later(func(ctx context.Context) (any, error) {
		seat, err := b.Member(member).Join(ctx, ID{"key", round}, terms)
		return fmt.Sprint("round ", seat.Round), err
	})
}

func (b *bench) take(member, round int) func(string) {
	b.takes++
	return b.later(func(ctx context.Context) (any, error) {
		piece, err := b.Member(member).Take(ctx, ID{"key", round}, b.takes)
		if piece == nil {
			return "none", err
		}
		return "took " + filepath.Base(piece.Path), err
	})
}

func (b *bench) await(member, round int) func(string) {
	return b.later(func(ctx context.Context) (any, error) {
		verdict, err := b.Member(member).Await(ctx, ID{"key", round}, Progress{})
		return fmt.Sprint("ended ", verdict.Ended), err
	})
}

func (b *bench) leave(member, round int) {
	b.later(func(ctx context.Context) (any, error) {
		return "left", b.Member(member).Leave(ctx, ID{"key", round}, Farewell{})
	})("left <nil>")
}

func TestARepeatedCallGetsTheSamePiece(t *testing.T) {
	onBench(t, func(b *bench) {
		b.withOutput(results.Refuse)
		b.join(0, 0)("round 0 <nil>")
		b.take(0, 0)("took x")
		b.join(0, 0)("round 0 <nil>")
		b.takes--
		b.take(0, 0)("took x")
		b.take(0, 0)("took y")
	})
}

func TestAnOutputIsNotOverwrittenUnderASlowerPeer(t *testing.T) {
	onBench(t, func(b *bench) {
		b.withOutput(results.Overwrite)
		b.join(0, 0)("<nil>")
		b.join(1, 0)("<nil>")
		b.leave(0, 0)
		again := b.join(0, 1)
		time.Sleep(time.Hour)
		again("waiting")
		b.leave(1, 0)
		again("round 1 <nil>")
		second := b.join(0, 2)
		time.Sleep(ownPatience)
		second("still in use by an earlier iteration")
	})
}

func TestARestartedMemberGoesBackToItsRound(t *testing.T) {
	onBench(t, func(b *bench) {
		b.withOutput(results.Overwrite)
		b.join(0, 0)("<nil>")
		b.leave(0, 0)
		b.join(0, 1)("round 1 <nil>")
		b.take(0, 1)("took x")
		b.Restart(0)
		b.join(0, 0)("round 1 <nil>")
		b.take(0, 1)("took x")
		b.leave(0, 1)
		b.join(0, 1)("round 2 <nil>")
	})
}

func TestMembersMustAgreeAndLockStepCannotRestartAlone(t *testing.T) {
	onBench(t, func(b *bench) {
		b.terms.Watch = true
		b.join(0, 0)("<nil>")
		b.terms.InStep = true
		b.join(1, 0)("a and b share a feed but differ")
		b.join(0, 1)("<nil>")
		b.join(1, 1)("<nil>")
		b.Restart(1)
		b.join(1, 0)("b cannot start again by itself")
		b.await(0, 1)("b left the feed before step 0")
	})
}

func TestAStopGivesUpABacklogOnlyIfALedgerKeepsIt(t *testing.T) {
	for ledger, want := range map[string]string{"": "took y", t.TempDir(): "none"} {
		onBench(t, func(b *bench) {
			b.terms.Watch, b.terms.Ledger = true, ledger
			b.join(0, 0)("<nil>")
			b.drain()
			time.Sleep(drainTime - time.Second)
			b.take(0, 0)("took x")
			time.Sleep(2 * time.Second)
			b.take(0, 0)(want)
			b.await(0, 0)(fmt.Sprint("ended ", ledger != ""))
		})
	}
}

func TestOnlyAFewAbandonedWatchesAreKept(t *testing.T) {
	onBench(t, func(b *bench) {
		b.terms.Watch = true
		b.join(0, 0)("<nil>")
		for i := range 3 * idleBacklogs {
			id := ID{Key: fmt.Sprint(i)}
			_, err := b.Member(1).Join(b.t.Context(), id, b.terms)
			if err := errors.Join(err, b.Member(1).Leave(b.t.Context(), id, Farewell{})); err != nil {
				b.t.Fatal(err)
			}
		}
		b.take(0, 0)("took x")
		if len(b.latest) != idleBacklogs+1 {
			t.Errorf("%d are kept", len(b.latest))
		}
	})
}
