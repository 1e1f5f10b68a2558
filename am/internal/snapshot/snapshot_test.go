package snapshot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// keep runs a keeper each of whose saves ends with the next error that is sent.
func keep(t *testing.T) (*Keeper, chan<- error) {
	keeper, outcomes := NewKeeper(1), make(chan error)
	go keeper.Run(t.Context(), func(ctx context.Context) (stamp control.Stamp, _ error) {
		keeper.Freeze(func(last control.Stamp) { stamp = last })
		select {
		case err := <-outcomes:
			return stamp, err
		case <-ctx.Done():
			return stamp, ctx.Err()
		}
	}, func(error) {})
	return keeper, outcomes
}

func TestAnAnswerWaitsForTheCheckpointThatHasItsLandmark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keeper, outcomes := keep(t)
		keeper.Landmark()
		synctest.Wait()
		keeper.Landmark() // too late for the save that is under way
		receipts := make(chan control.Receipt, 1)
		go func() { receipt, _ := keeper.Await(t.Context()); receipts <- receipt }()
		outcomes <- nil
		synctest.Wait()
		if len(receipts) > 0 {
			t.Fatal("the answer has not waited")
		}
		outcomes <- nil
		if receipt := <-receipts; receipt.Saved < receipt.Needs {
			t.Errorf("got %+v", receipt)
		}
	})
}

func TestStorageThatHangsOrFailsHoldsAnswersOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keeper, outcomes := keep(t)
		began := time.Now()
		for round := range 3 {
			keeper.Landmark()
			if receipt, _ := keeper.Await(t.Context()); receipt.Saved >= receipt.Needs || time.Since(began) != maxHold {
				t.Fatalf("got %+v after %s", receipt, time.Since(began))
			}
			if round == 1 {
				outcomes <- errors.New("quota exceeded")
			}
		}
		outcomes <- nil
		synctest.Wait()
		if receipt, _ := keeper.Await(t.Context()); receipt.Saved < receipt.Needs {
			t.Errorf("it has not caught up: %+v", receipt)
		}
	})
}

func TestDeedsAreSavedInTimeAndAnIdleJobWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keeper, outcomes := keep(t)
		keeper.Landmark()
		outcomes <- nil
		stamp := keeper.Stamp()
		outcomes <- nil
		synctest.Wait()
		if keeper.Receipt().Saved != stamp {
			t.Errorf("got %+v", keeper.Receipt())
		}
		select {
		case outcomes <- nil:
			t.Error("it has saved again")
		case <-time.After(time.Hour):
		}
	})
}

func TestTheNextAttemptGetsTheLastCheckpointWithItsListings(t *testing.T) {
	store, folder := storage.New(nil), t.TempDir()
	listing := func(path string) []*split.Listing {
		files := &storage.Files{}
		files.Add(storage.Info{Path: path, Size: 1})
		return []*split.Listing{split.NewListing(files)}
	}
	first := NewShelf(store, folder, 1)
	if err := errors.Join(first.Save(t.Context(), Checkpoint{Stamp: 1, Listings: listing("old")}),
		first.Save(t.Context(), Checkpoint{Stamp: 2, Listings: listing("new")})); err != nil {
		t.Fatal(err)
	}
	if kept, _ := filepath.Glob(filepath.Join(folder, "listing-*")); len(kept) != 1 {
		t.Errorf("it keeps %v", kept)
	}
	if got, err := NewShelf(store, folder, 3).Load(t.Context()); err != nil || got.Stamp != 2 ||
		got.Listings[0].At(0).Path != "new" {
		t.Errorf("got %+v, %v", got, err)
	}
	_ = os.WriteFile(filepath.Join(folder, "checkpoint-2"), []byte("{"), 0o600)
	if got, err := NewShelf(store, folder, 3).Load(t.Context()); err == nil {
		t.Errorf("a damaged checkpoint is passed over for %+v", got)
	}
}
