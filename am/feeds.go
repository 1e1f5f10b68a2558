package am

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/remote"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// feeds are those that the job's tasks share.
type feeds struct {
	manifest *staging.Manifest
	store    *storage.Store
	warn     func(string)
	sharers  map[jobspec.TaskID]int
	current  atomic.Pointer[shares]
	// tallies cover the results of all tasks, shared or not, and outlast a restart of the gang.
	tallies partcount.Tracker
	// isDraining belongs to the loop.
	isDraining bool
}

// shares are those of one run of the gang.
type shares struct {
	splits *split.Coordinator
	pieces *backlog.Desk

	mu sync.Mutex
	// landmarks is how many of theirs the keeper knows of.
	landmarks int64
}

func newFeeds(manifest *staging.Manifest, store *storage.Store, warn func(string)) *feeds {
	f := &feeds{manifest: manifest, store: store, warn: warn, sharers: map[jobspec.TaskID]int{}}
	for index, task := range manifest.Spec.Sharers() {
		f.sharers[task] = index
	}
	return f
}

func (f *feeds) reset() *shares {
	spec := f.manifest.Spec
	var names []string
	for _, task := range spec.Sharers() {
		names = append(names, task.String())
	}
	fresh := &shares{splits: split.NewCoordinator(names, f.manifest.Seed, split.ListFrom(f.store), f.warn)}
	if spec.Type(jobspec.Worker).MaxRestarts+spec.Type(jobspec.Chief).MaxRestarts > 0 {
		fresh.splits.AllowRestarts()
	}
	if f.isDraining {
		fresh.splits.Drain()
	}
	fresh.pieces = backlog.NewDesk(backlog.Config{
		Store: f.store, Members: names, Job: f.manifest.ID, Seed: f.manifest.Seed, Stop: fresh.splits.Stop(),
		Warn: f.warn, Tally: func(tally partcount.Count) { f.tallies.Add(tally) },
	})
	if before := f.current.Swap(fresh); before != nil {
		go before.pieces.Close() // the loop must not wait for storage
	}
	return fresh
}

func (f *feeds) addTallies(tallies ...results.Tally) {
	for _, tally := range tallies {
		f.tallies.Add(tally)
	}
}

func (f *feeds) depart(task jobspec.TaskID) {
	if index, shares := f.sharers[task]; shares {
		f.current.Load().splits.Depart(index)
		f.current.Load().pieces.Depart(index)
	}
}

func (f *feeds) restart(task jobspec.TaskID) {
	if index, shares := f.sharers[task]; shares {
		f.current.Load().splits.Restart(index)
		f.current.Load().pieces.Restart(index)
	}
}

func (f *feeds) drain() {
	f.isDraining = true
	f.current.Load().splits.Drain()
}

func (s *shares) reportLandmarks(to *snapshot.Keeper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := s.splits.Landmarks() + s.pieces.Landmarks(); count > s.landmarks {
		s.landmarks = count
		to.Landmark()
	}
}

func (f *feeds) snapshot() (state snapshot.Checkpoint, err error) {
	current := f.current.Load()
	state.Splits, state.Listings, err = current.splits.Snapshot()
	if err == nil {
		state.Pieces, err = current.pieces.Snapshot()
	}
	state.Results = f.tallies.All()
	return state, err
}

func (f *feeds) restore(ctx context.Context, saved *snapshot.Checkpoint, testimonies []control.Testimony) error {
	type entry struct {
		control.Deed
		member int
	}
	var entries []entry
	for _, testimony := range testimonies {
		for _, each := range testimony.Deeds {
			if each.Stamp > saved.Stamp {
				entries = append(entries, entry{each, f.sharers[testimony.Task]})
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.Stamp, b.Stamp) })

	restored := f.reset()
	err := restored.splits.Restore(saved.Splits, saved.Listings)
	var pieces []backlog.MembersDeed
	for i := 0; i < len(entries) && err == nil; i++ {
		var done remote.LogEntry
		err = json.Unmarshal(entries[i].Content, &done)
		if done.Split != (split.Deed{}) {
			err = restored.splits.Redo(ctx, entries[i].member, done.Split)
		} else {
			pieces = append(pieces, backlog.MembersDeed{Member: entries[i].member, Deed: done.Piece})
		}
	}
	if err != nil {
		return err
	}
	return restored.pieces.Restore(ctx, saved.Pieces, pieces)
}
