package watch

import (
	"context"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

const (
	// checkingTime bounds the checks of one poll, so that the first of very many files can be read while the
	// others are checked.
	checkingTime   = 250 * time.Millisecond
	longestRecheck = 30 * time.Second
)

// arrivals are the files that have been seen, and may not be complete.
type arrivals struct {
	waiting []*arrival
	byPath  map[string]*arrival
	// unchecked counts those that the last poll had no time for.
	unchecked int
}

type arrival struct {
	storage.Info
	// seen is when it was first seen as it is now.
	seen, nextCheck time.Time
}

// IsBehind says that the last poll had no time for all the files that it found.
func (a *arrivals) IsBehind() bool { return a.unchecked > 0 }

// IsWaiting says that the last poll found files that were not complete.
func (a *arrivals) IsWaiting() bool { return len(a.waiting) > 0 }

func (w *Watcher) addArrival(file storage.Info) {
	if w.byPath == nil {
		w.byPath = map[string]*arrival{}
	}
	if w.byPath[file.Path] == nil {
		w.byPath[file.Path] = &arrival{}
		w.waiting = append(w.waiting, w.byPath[file.Path])
	}
	*w.byPath[file.Path] = arrival{Info: file, seen: w.Now()}
}

func (w *Watcher) takeComplete(ctx context.Context) (complete []storage.Info, failure error) {
	slices.SortFunc(w.waiting, func(a, b *arrival) int { return list.ComparePaths(a.Path, b.Path) })
	started := w.Now()
	w.unchecked = 0
	w.waiting = slices.DeleteFunc(w.waiting, func(file *arrival) bool {
		now := w.Now()
		if now.Before(file.nextCheck) {
			return false
		}
		if now.Sub(started) > checkingTime {
			if file.nextCheck.IsZero() {
				w.unchecked++
			}
			return false
		}
		isComplete := false
		err := w.store.Do(ctx, "check", file.Path, func(system storage.Backend, inner string) (err error) {
			isComplete, err = file.check(ctx, system, inner, now)
			return err
		})
		if storage.IgnoreMissing(err) != nil {
			failure = err
		} else if isComplete || err != nil {
			delete(w.byPath, file.Path)
			if isComplete && !w.isOld(file.Info) {
				complete = append(complete, file.Info)
			}
			return true
		}
		// A file that is being written is checked at every poll. Among many files, an empty one is checked less often.
		file.nextCheck = now
		if file.Size == 0 && len(w.byPath) > fewFolders {
			file.nextCheck = now.Add(min(now.Sub(file.seen)+storage.RestTime, longestRecheck))
		}
		return false
	})
	if len(w.waiting) == 0 {
		w.waiting, w.byPath = nil, nil
	}
	return complete, failure
}

// check says whether a file is complete. An empty file never is: it has no rows to lose, and may be about to get
// some.
func (a *arrival) check(
	ctx context.Context, system storage.Backend, inner string, now time.Time,
) (isComplete bool, err error) {
	tree, isTree := system.(storage.Tree)
	if !isTree {
		return true, nil // an object appears whole
	}
	isClosed, rest, err := tree.IsClosed(ctx, inner)
	if err != nil {
		return false, err
	}
	current, err := tree.Stat(ctx, inner)
	if err != nil {
		return false, err
	}
	current.Path = a.Path
	if stateOf(current) != stateOf(a.Info) {
		a.seen = now
	}
	a.Info = current
	return isClosed && a.Size > 0 && !a.IsDir && (rest == 0 || max(now.Sub(a.seen), now.Sub(a.ModTime)) >= rest), nil
}
