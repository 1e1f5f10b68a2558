package am

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
)

// feeds is the master's state of the feeds that the job's tasks share.
type feeds struct {
	coordinator *shard.Coordinator
	sharerIndex map[jobspec.TaskID]int
	// partCounts covers the results of all tasks, shared or not, and outlasts a restart of the gang.
	partCounts partcount.Tracker
	// isDraining is set by a stop. Only the event loop uses it.
	isDraining bool

	mu sync.Mutex
	// durableChanges is how many of the coordinator's durable changes the snapshotter has been told of.
	durableChanges int64
}

func newFeeds(manifest *jobmanifest.Manifest, store *storage.Store, warn func(string)) *feeds {
	f := &feeds{sharerIndex: map[jobspec.TaskID]int{}}
	var names []string
	for index, task := range manifest.Spec.Sharers() {
		f.sharerIndex[task] = index
		names = append(names, task.String())
	}
	f.coordinator = shard.New(shard.Config{
		Store: store, Tasks: names, Job: manifest.ID, Seed: manifest.Seed, Warn: warn,
		OnPartCount: func(count partcount.Count) { f.partCounts.Add(count) },
	})
	return f
}

func (f *feeds) addPartCounts(counts ...partcount.Count) {
	for _, count := range counts {
		f.partCounts.Add(count)
	}
}

func (f *feeds) depart(task jobspec.TaskID, hasFailed bool) {
	if index, isSharer := f.sharerIndex[task]; isSharer {
		f.coordinator.Depart(index, hasFailed)
	}
}

func (f *feeds) restart(task jobspec.TaskID) {
	if index, isSharer := f.sharerIndex[task]; isSharer {
		f.coordinator.Restart(index)
	}
}

func (f *feeds) drain() {
	f.isDraining = true
	f.coordinator.Drain()
}

// reportDurableChanges asks for a snapshot if the feeds have made a durable change since the last call.
func (f *feeds) reportDurableChanges(to *snapshot.Snapshotter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if count := f.coordinator.DurableChanges(); count > f.durableChanges {
		f.durableChanges = count
		to.NoteDurableChange()
	}
}

func (f *feeds) snapshot() (state snapshot.Snapshot, err error) {
	state.Feeds, state.Listings, err = f.coordinator.Snapshot()
	state.PartCounts = f.partCounts.All()
	return state, err
}

// restore loads the feeds from a snapshot, and replays the runners' later log entries in their order.
func (f *feeds) restore(ctx context.Context, saved *snapshot.Snapshot, states []control.ResyncState) error {
	type numberedEntry struct {
		shard.TaskEntry
		sequence control.SequenceNumber
	}
	var numbered []numberedEntry
	for _, state := range states {
		for _, each := range state.Entries {
			if each.Sequence <= saved.Sequence {
				continue
			}
			entry := shard.TaskEntry{Task: f.sharerIndex[state.Task]}
			if err := json.Unmarshal(each.Content, &entry.LogEntry); err != nil {
				return err
			}
			numbered = append(numbered, numberedEntry{entry, each.Sequence})
		}
	}
	slices.SortFunc(numbered, func(a, b numberedEntry) int { return cmp.Compare(a.sequence, b.sequence) })
	entries := make([]shard.TaskEntry, len(numbered))
	for i, each := range numbered {
		entries[i] = each.TaskEntry
	}
	return f.coordinator.Restore(ctx, saved.Feeds, saved.Listings, entries)
}
