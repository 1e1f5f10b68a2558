package backlog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

const pollInterval, forgetInterval = 200 * time.Millisecond, 24 * time.Hour

// watch delivers the pieces of the files that are there. With Watch set, it goes on with the files that arrive, until
// a stop.
func (s *pieceSource) watch(ctx context.Context, stop <-chan struct{}, deliver func([]split.Piece)) error {
	if s.ledger == nil {
		return nil
	}
	watcher := watch.New(s.config.Store, s.paths(), func(file storage.Info) bool {
		known, isKnown := s.ledger.Lookup(file.Path)
		return isKnown && known.Size == file.Size && known.Time == file.ModTime.UnixMilli()
	})
	var ending, forgotten time.Time
	if !s.feed.Watch {
		ending = time.Now()
	}
	for polls, lastWarning := 0, ""; ; polls++ {
		started := time.Now()
		files, failure := watcher.Poll(ctx)
		if err := s.admit(ctx, files, deliver); err != nil {
			return err
		}
		missing := watcher.Missing()
		switch {
		case failure != nil && (polls == 0 && len(watcher.Present()) == 0 || !s.feed.Watch || ctx.Err() != nil):
			return failure
		case failure != nil && failure.Error() != lastWarning:
			lastWarning = failure.Error()
			s.config.Warn("new files may be late: " + lastWarning)
		case polls == 0 && len(missing) > 0 && !s.feed.Watch:
			return fmt.Errorf("%s does not exist%s", missing[0], s.config.Store.SuggestLocal(missing[0]))
		case polls == 0 && len(missing) > 0:
			s.config.Warn(missing[0] + " does not exist; it will be watched once it does" +
				s.config.Store.SuggestLocal(missing[0]))
		case failure == nil && len(missing) == 0 && time.Since(forgotten) > forgetInterval:
			forgotten = time.Now()
			s.ledger.Forget(forgotten, watcher.Present())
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
func (s *pieceSource) admit(ctx context.Context, arrived []storage.Info, deliver func([]split.Piece)) error {
	arrived = slices.DeleteFunc(arrived, func(file storage.Info) bool {
		err := checkName(file.Path)
		if err != nil {
			s.config.Warn("not read yet: " + err.Error())
		}
		return err != nil
	})
	if len(arrived) == 0 {
		return nil
	}
	files, replaced := make([]split.Split, len(arrived)), 0
	for i, file := range arrived {
		files[i] = split.Listed(file)
		if _, isKnown := s.ledger.Lookup(file.Path); isKnown {
			replaced++
			if replaced == 1 {
				s.config.Warn(file.Path +
					" has been replaced or changed since it was taken on, so it is read again as a new file")
			}
		}
	}
	cutter := split.Cutter{
		Store: s.config.Store, Shares: len(s.config.Members), Smallest: minStreamPieceBytes, ByRange: s.feed.ByRange,
	}
	cuts := cutter.Cut(ctx, split.Slice(files), s.ledger.Next())
	if err := s.ledger.Admit(ctx, cuts); err != nil {
		return err
	}
	deliver(piecesOf(cuts))
	return nil
}

// FirstFiles waits until some files of a watch are complete. After a stop there may be none.
func FirstFiles(
	ctx context.Context, store *storage.Store, paths []string, stop *split.Stop,
) (files []split.Split, _ error) {
	watcher := watch.New(store, paths, func(storage.Info) bool { return false })
	var stopped time.Time
	for {
		if stopped.IsZero() && stop.IsRequested() {
			stopped = time.Now()
		}
		found, err := watcher.Poll(ctx)
		for _, file := range found {
			files = append(files, split.Listed(file))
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
