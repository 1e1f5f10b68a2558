package watch

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A local file is complete when it has not changed for closedRest and nobody has it open for
	// writing, or, where that cannot be known, for RestTime.
	closedRest = 300 * time.Millisecond
	// RestTime is the longest that a complete file is held back.
	RestTime = time.Second
	// checkingTime lets the first of very many files be read while the others are checked.
	checkingTime   = 250 * time.Millisecond
	longestRecheck = 30 * time.Second
)

// arrivals are the files that have been seen, and may not be complete.
type arrivals struct {
	waiting []*arrival
	byPath  map[string]*arrival
	// unchecked counts those that the last look had no time for.
	unchecked int
}

type arrival struct {
	Info
	// seen is when it was first seen as it is now.
	seen, nextCheck time.Time
}

// IsBehind says that the last look had no time for all the files that it found.
func (a *arrivals) IsBehind() bool { return a.unchecked > 0 }

// IsWaiting says that the last look found files that were not complete.
func (a *arrivals) IsWaiting() bool { return len(a.waiting) > 0 }

func (w *Watcher) await(file Info) {
	if w.byPath == nil {
		w.byPath = map[string]*arrival{}
	}
	if w.byPath[file.Path] == nil {
		w.byPath[file.Path] = &arrival{}
		w.waiting = append(w.waiting, w.byPath[file.Path])
	}
	*w.byPath[file.Path] = arrival{Info: file, seen: w.now()}
}

func (w *Watcher) takeComplete(ctx context.Context) (complete []Info, failure error) {
	slices.SortFunc(w.waiting, func(a, b *arrival) int { return comparePaths(a.Path, b.Path) })
	started := w.now()
	w.unchecked = 0
	w.waiting = slices.DeleteFunc(w.waiting, func(file *arrival) bool {
		now := w.now()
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
		err := w.store.do(ctx, "check", file.Path, func(system backend, inner string) (err error) {
			isComplete, err = file.check(ctx, system, inner, now)
			return err
		})
		if unlessMissing(err) != nil {
			failure = err
		} else if isComplete || err != nil {
			delete(w.byPath, file.Path)
			if isComplete && !w.isOld(file.Info) {
				complete = append(complete, file.Info)
			}
			return true
		}
		// A file that is being written must not be late. One that stays empty must not be costly.
		file.nextCheck = now
		if file.Size == 0 && len(w.byPath) > fewFolders {
			file.nextCheck = now.Add(min(now.Sub(file.seen)+RestTime, longestRecheck))
		}
		return false
	})
	if len(w.waiting) == 0 {
		w.waiting, w.byPath = nil, nil
	}
	return complete, failure
}

// check never takes an empty file for complete: it has no rows to lose, and may be about to get some.
func (a *arrival) check(ctx context.Context, system backend, inner string, now time.Time) (isComplete bool, err error) {
	tree, isTree := system.(treeBackend)
	if !isTree {
		return true, nil // an object appears whole
	}
	var rest time.Duration
	var isClosed bool
	if cluster, isHDFS := tree.fileSystem.(hdfsCluster); isHDFS {
		isClosed, err = cluster.NameNode.IsClosed(ctx, inner)
	} else {
		isClosed, rest = localWriters(inner)
	}
	if err != nil {
		return false, err
	}
	current, err := tree.stat(ctx, inner)
	if err != nil {
		return false, err
	}
	current.Path = a.Path
	if stampOf(current) != stampOf(a.Info) {
		a.seen = now
	}
	a.Info = current
	return isClosed && a.Size > 0 && !a.IsDir && (rest == 0 || max(now.Sub(a.seen), now.Sub(a.ModTime)) >= rest), nil
}

// localWriters asks for a read lease, which Linux refuses while a file is open for writing. It grants
// one only to the file's owner, and not on every file system.
func localWriters(name string) (mayBeClosed bool, rest time.Duration) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return true, RestTime
	}
	defer file.Close() //nolint:errcheck // it was only opened, and that ends the lease
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil || system.Type == unix.NFS_SUPER_MAGIC {
		return true, RestTime // NFS refuses leases as if there were a writer
	}
	switch _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return true, closedRest
	case errors.Is(err, unix.EAGAIN):
		return false, closedRest
	default:
		return true, RestTime
	}
}
