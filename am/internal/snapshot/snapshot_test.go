package snapshot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

// runSnapshotter starts a snapshotter. Each of its saves ends with the next error that is sent on the channel.
func runSnapshotter(t *testing.T) (*Snapshotter, chan<- error) {
	snapshotter, outcomes := NewSnapshotter(1), make(chan error)
	go snapshotter.Run(t.Context(), func(ctx context.Context) (sequence control.SequenceNumber, _ error) {
		snapshotter.Freeze(func(last control.SequenceNumber) { sequence = last })
		select {
		case err := <-outcomes:
			return sequence, err
		case <-ctx.Done():
			return sequence, ctx.Err()
		}
	}, func(error) {})
	return snapshotter, outcomes
}

func TestAnAnswerWaitsForTheSnapshotThatHasItsDurableChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snapshotter, outcomes := runSnapshotter(t)
		snapshotter.NoteDurableChange()
		synctest.Wait()
		snapshotter.NoteDurableChange() // too late for the save that is under way
		receipts := make(chan control.Receipt, 1)
		go func() { receipt, _ := snapshotter.Await(t.Context()); receipts <- receipt }()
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
		snapshotter, outcomes := runSnapshotter(t)
		began := time.Now()
		for i := range 3 {
			snapshotter.NoteDurableChange()
			receipt, _ := snapshotter.Await(t.Context())
			if receipt.Saved >= receipt.Needs || time.Since(began) != maxHold {
				t.Fatalf("got %+v after %s", receipt, time.Since(began))
			}
			if i == 1 {
				outcomes <- errors.New("quota exceeded")
			}
		}
		outcomes <- nil
		synctest.Wait()
		if receipt, _ := snapshotter.Await(t.Context()); receipt.Saved < receipt.Needs {
			t.Errorf("it has not caught up: %+v", receipt)
		}
	})
}

func TestLogEntriesAreSavedInTimeAndAnIdleJobWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snapshotter, outcomes := runSnapshotter(t)
		snapshotter.NoteDurableChange()
		outcomes <- nil
		sequence := snapshotter.NextSequence()
		outcomes <- nil
		synctest.Wait()
		if snapshotter.Receipt().Saved != sequence {
			t.Errorf("got %+v", snapshotter.Receipt())
		}
		select {
		case outcomes <- nil:
			t.Error("it has saved again")
		case <-time.After(time.Hour):
		}
	})
}

func TestTheNextAttemptGetsTheLastSnapshotWithItsListings(t *testing.T) {
	files, folder := local.NewStore(), t.TempDir()
	listing := func(path string) []*unit.Listing {
		files := &list.Files{}
		files.Add(storage.Info{Path: path, Size: 1})
		return []*unit.Listing{unit.NewListing(files)}
	}
	first := NewStore(files, folder, 1)
	if err := errors.Join(first.Save(t.Context(), Snapshot{Sequence: 1, Listings: listing("old")}),
		first.Save(t.Context(), Snapshot{Sequence: 2, Listings: listing("new")})); err != nil {
		t.Fatal(err)
	}
	if kept, _ := filepath.Glob(filepath.Join(folder, "listing-*")); len(kept) != 1 {
		t.Errorf("it keeps %v", kept)
	}
	if got, err := NewStore(files, folder, 3).Load(t.Context()); err != nil || got.Sequence != 2 ||
		got.Listings[0].At(0).Path != "new" {
		t.Errorf("got %+v, %v", got, err)
	}
	_ = os.WriteFile(filepath.Join(folder, "snapshot-2"), []byte("{"), 0o600)
	if got, err := NewStore(files, folder, 3).Load(t.Context()); err == nil {
		t.Errorf("a damaged snapshot is passed over for %+v", got)
	}
}
