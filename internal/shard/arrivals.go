package shard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

const pollInterval, forgetInterval = 200 * time.Millisecond, 24 * time.Hour

// watch delivers the pieces of the files that are there. With Watch set, it goes on with the files that arrive, until
// a stop.
func (p *pieces) watch(ctx context.Context, stop <-chan struct{}, deliver func(plan.Run)) error {
	table := partition.NewFilteredTable(p.paths(), p.Config.Filters)
	watcher := watch.New(p.config.Store, p.paths(), table.Judge, func(file storage.Info) bool {
		known, isKnown := p.ledger.Lookup(file.Path)
		return isKnown && known.Size == file.Size && known.Time == file.ModTime.UnixMilli()
	})
	var ending, forgotten time.Time
	if !p.Config.Watch {
		ending = time.Now()
	}
	for polls, lastWarning := 0, ""; ; polls++ {
		started := time.Now()
		files, failure := watcher.Poll(ctx)
		if err := p.admit(ctx, files, deliver); err != nil {
			return err
		}
		missing := watcher.Missing()
		switch {
		case list.IsRefusal(failure),
			failure != nil && (polls == 0 && len(watcher.Present()) == 0 || !p.Config.Watch || ctx.Err() != nil):
			return failure
		case failure != nil && failure.Error() != lastWarning:
			lastWarning = failure.Error()
			p.config.Warn("new files may be late: " + lastWarning)
		case polls == 0 && len(missing) > 0 && !p.Config.Watch:
			return fmt.Errorf("%s does not exist%s", missing[0], p.config.Store.SuggestLocal(missing[0]))
		case polls == 0 && len(missing) > 0:
			p.config.Warn(missing[0] + " does not exist; it will be watched once it does" +
				p.config.Store.SuggestLocal(missing[0]))
		case failure == nil && len(missing) == 0 && time.Since(forgotten) > forgetInterval:
			forgotten = time.Now()
			p.ledger.Forget(forgotten, watcher.Present())
		}
		if watcher.IsBehind() {
			continue
		}
		// A file that had arrived by the end counts only once it has been unchanged for a while, so that is awaited.
		if !ending.IsZero() && (!watcher.IsWaiting() || started.Sub(ending) > storage.RestTime) {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-stop:
			stop = nil
			ending = time.Now()
			watcher.ForceRescan()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// admit cuts new files into pieces, records them in the ledger, and only then delivers them.
func (p *pieces) admit(ctx context.Context, arrived []storage.Info, deliver func(plan.Run)) error {
	arrived = slices.DeleteFunc(arrived, func(file storage.Info) bool {
		err := checkName(file.Path)
		if err != nil {
			p.config.Warn("not read yet: " + err.Error())
		}
		return err != nil
	})
	if len(arrived) == 0 {
		return nil
	}
	files, replaced := make([]unit.Unit, len(arrived)), 0
	for i, file := range arrived {
		files[i] = unit.Listed(file)
		if _, isKnown := p.ledger.Lookup(file.Path); isKnown {
			replaced++
			if replaced == 1 {
				p.config.Warn(file.Path +
					" has been replaced or changed since it was taken on, so it is read again as a new file")
			}
		}
	}
	cutter := unit.Cutter{
		Store: p.config.Store, Shares: p.Members, Smallest: minStreamPieceBytes, ByRange: p.Config.ByRange,
	}
	cuts := cutter.Cut(ctx, unit.Slice(files), p.ledger.Next())
	if err := p.ledger.Admit(ctx, cuts); err != nil {
		return err
	}
	deliver(plan.Run{First: cuts[0].First, End: p.ledger.Next()})
	return nil
}

// FirstFiles waits until some files of a watch are complete. After a stop there may be none.
func (c *Coordinator) FirstFiles(
	ctx context.Context, paths []string, pruner list.Pruner,
) (files []unit.Unit, _ error) {
	watcher := watch.New(c.config.Store, paths, pruner, func(storage.Info) bool { return false })
	var stopped time.Time
	for {
		if stopped.IsZero() && c.stopping.Err() != nil {
			stopped = time.Now()
		}
		found, err := watcher.Poll(ctx)
		for _, file := range found {
			files = append(files, unit.Listed(file))
		}
		if len(files) > 0 || err != nil ||
			!stopped.IsZero() && (!watcher.IsWaiting() || time.Since(stopped) > storage.RestTime+pollInterval) {
			return files, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
}
