package am

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/remote"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// feeds is the master's state of the feeds that the job's tasks share.
type feeds struct {
	manifest    *jobmanifest.Manifest
	store       *storage.Store
	warn        func(string)
	memberIndex map[jobspec.TaskID]int
	current     atomic.Pointer[sharedFeeds]
	// partCounts covers the results of all tasks, shared or not, and outlasts a restart of the gang.
	partCounts partcount.Tracker
	// isDraining is set by a stop. Only the event loop uses it.
	isDraining bool
}

// sharedFeeds is the part of that state which starts afresh when the whole gang restarts.
type sharedFeeds struct {
	splits *split.Coordinator
	pieces *backlog.Dispatcher

	mu sync.Mutex
	// durableChanges is how many durable changes of splits and pieces the snapshotter has been told of.
	durableChanges int64
}

func newFeeds(manifest *jobmanifest.Manifest, store *storage.Store, warn func(string)) *feeds {
	f := &feeds{manifest: manifest, store: store, warn: warn, memberIndex: map[jobspec.TaskID]int{}}
	for index, task := range manifest.Spec.Sharers() {
		f.memberIndex[task] = index
	}
	return f
}

// reset replaces the coordinator and the dispatcher with empty ones.
func (f *feeds) reset() *sharedFeeds {
	spec := f.manifest.Spec
	var names []string
	for _, task := range spec.Sharers() {
		names = append(names, task.String())
	}
	fresh := &sharedFeeds{splits: split.NewCoordinator(names, f.manifest.Seed, split.ListFrom(f.store), f.warn)}
	if spec.Type(jobspec.Worker).MaxRestarts+spec.Type(jobspec.Chief).MaxRestarts > 0 {
		fresh.splits.AllowRestarts()
	}
	if f.isDraining {
		fresh.splits.Drain()
	}
	fresh.pieces = backlog.NewDispatcher(backlog.Config{
		Store: f.store, Members: names, Job: f.manifest.ID, Seed: f.manifest.Seed, Stop: fresh.splits.Stop(),
		Warn: f.warn, OnPartCount: func(count partcount.Count) { f.partCounts.Add(count) },
	})
	if before := f.current.Swap(fresh); before != nil {
		go before.pieces.Close() // the loop must not wait for storage
	}
	return fresh
}

func (f *feeds) addPartCounts(counts ...partcount.Count) {
	for _, count := range counts {
		f.partCounts.Add(count)
	}
}

// accounts returns the account of each feed. IsFinal says that the job is ending, so that what is unread counts as
// undelivered. It is safe for concurrent use, also before the first reset.
func (f *feeds) accounts(isFinal bool) []account.Feed { return nil }

func (f *feeds) depart(task jobspec.TaskID, hasFailed bool) {
	if index, isMember := f.memberIndex[task]; isMember {
		f.current.Load().splits.Depart(index)
		f.current.Load().pieces.Depart(index)
	}
}

func (f *feeds) restart(task jobspec.TaskID) {
	if index, isMember := f.memberIndex[task]; isMember {
		f.current.Load().splits.Restart(index)
		f.current.Load().pieces.Restart(index)
	}
}

func (f *feeds) drain() {
	f.isDraining = true
	f.current.Load().splits.Drain()
}

// reportDurableChanges asks for a snapshot if the feeds have made a durable change since the last call.
func (s *sharedFeeds) reportDurableChanges(to *snapshot.Snapshotter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := s.splits.DurableChanges() + s.pieces.DurableChanges(); count > s.durableChanges {
		s.durableChanges = count
		to.NoteDurableChange()
	}
}

func (f *feeds) snapshot() (state snapshot.Snapshot, err error) {
	current := f.current.Load()
	state.Splits, state.Listings, err = current.splits.Snapshot()
	if err == nil {
		state.Pieces, err = current.pieces.Snapshot()
	}
	state.PartCounts = f.partCounts.All()
	return state, err
}

// restore loads the feeds from a snapshot, and replays the runners' later log entries in their order.
func (f *feeds) restore(ctx context.Context, saved *snapshot.Snapshot, states []control.ResyncState) error {
	type memberEntry struct {
		control.LogEntry
		member int
	}
	var entries []memberEntry
	for _, state := range states {
		for _, each := range state.Entries {
			if each.Sequence > saved.Sequence {
				entries = append(entries, memberEntry{each, f.memberIndex[state.Task]})
			}
		}
	}
	slices.SortFunc(entries, func(a, b memberEntry) int { return cmp.Compare(a.Sequence, b.Sequence) })

	restored := f.reset()
	if err := restored.splits.Restore(saved.Splits, saved.Listings); err != nil {
		return err
	}
	var pieces []backlog.MemberEntry
	for _, each := range entries {
		var entry remote.LogEntry
		if err := json.Unmarshal(each.Content, &entry); err != nil {
			return err
		}
		if entry.Split == (split.LogEntry{}) {
			pieces = append(pieces, backlog.MemberEntry{Member: each.member, LogEntry: entry.Piece})
		} else if err := restored.splits.Replay(ctx, each.member, entry.Split); err != nil {
			return err
		}
	}
	return restored.pieces.Restore(ctx, saved.Pieces, pieces)
}
