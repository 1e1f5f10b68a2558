// Package nodecache keeps tasks from changing the files that a node caches for later jobs.
//
// A NodeManager puts each file or unpacked archive into a folder of its own, called an entry, and so does a local job's
// client. Tasks often run as the owner of that folder, so no file mode protects it. They get copies instead.
//
//	<entry>/<name>                    the original, to which no task gets a path
//	<entry>/__treadle__/index         what the original held when it arrived
//	<entry>/__treadle__/<n>/<name>    a mirror: folders of its own, with hard links to the original's files
//	<entry>/__treadle__/<n>.lock      held by the runner whose task has that mirror
//
// A runner does this for each link in its container. Start reading at [Copier.CopyOrMirror].
//
//	lock the entry ─► is the original as indexed? ─ yes ────────────────────┬─► small: copy it into the container
//	                    ├─ only modes or times differ ─► restore them ──────┤
//	                    └─ its content differs ────────► fetch it again ────┴─► large: lock a mirror, and reset it
//
// A task that writes to a mirror's file in place does change the original, through the hard link. The next runner finds
// that out from the index.
package nodecache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stateFolder  = "__treadle__"
	lockInterval = 10 * time.Millisecond
)

var errChanged = errors.New("the original has changed")

// A Fetch downloads or unpacks an original again, to the path target.
type Fetch func(target string) error

// An entry is the folder of one original.
type entry struct {
	folder, name string
	index        index
	// isSaved says that the index has not changed since it was loaded.
	isSaved bool
}

func entryOf(original string) *entry {
	return &entry{folder: filepath.Dir(original), name: filepath.Base(original)}
}

func (e *entry) original() string { return filepath.Join(e.folder, e.name) }

func (e *entry) state(name string) string { return filepath.Join(e.folder, stateFolder, name) }

// Restore fetches an original again if it has been changed.
func Restore(ctx context.Context, original string, fetch Fetch) error {
	return entryOf(original).withLock(ctx, fetch, func() error { return nil })
}

// withLock locks the entry, repairs its original if that has been changed, and calls work.
func (e *entry) withLock(ctx context.Context, fetch Fetch, work func() error) error {
	folder, err := os.Open(e.folder)
	if err != nil {
		return err
	}
	defer folder.Close() //nolint:errcheck // it holds only the lock
	if err := awaitLock(ctx, folder); err != nil {
		return err
	}
	// This check comes first: without an index it relies on the entry's ctime, which the next line would change.
	isIntact := e.isIntact()
	if err := os.MkdirAll(e.state(""), 0o700); err != nil {
		return err
	}
	if !isIntact && e.index != nil {
		isIntact = e.restoreAttributes() == nil
	}
	if !isIntact {
		if err := e.replace(fetch); err != nil {
			return err
		}
	}
	if e.index == nil {
		e.index, err = indexOf(e.folder, e.name)
		if err != nil {
			return err
		}
	}
	if err := work(); err != nil || e.isSaved {
		return err
	}
	return e.index.save(e.state(indexFile))
}

func awaitLock(ctx context.Context, file *os.File) error {
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		select {
		case <-time.After(lockInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// isIntact loads the index, if there is one, and compares the original with it.
func (e *entry) isIntact() bool {
	if _, err := os.Lstat(e.state("")); errors.Is(err, fs.ErrNotExist) {
		return e.isAsItArrived()
	}
	var err error
	e.index, err = loadIndex(e.state(indexFile))
	if err != nil {
		return false
	}
	e.isSaved = true
	var files statter
	defer files.close()
	for i := range e.index {
		file := &e.index[i]
		if !file.Type.IsRegular() {
			continue // folders and links are made from the index alone
		}
		before := file.Stamp
		if !file.verify(e.folder+"/"+file.Name, &files) {
			return false
		}
		e.isSaved = e.isSaved && file.Stamp == before
	}
	return true
}

// isAsItArrived checks an entry without an index, which another program's tasks may have used. An entry is filled
// under another name and then renamed, so nothing in an untouched one has a later ctime than the entry itself.
func (e *entry) isAsItArrived() bool {
	var files statter
	defer files.close()
	_, arrival, err := files.stat(e.folder)
	if err != nil {
		return false
	}
	return filepath.WalkDir(e.original(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		_, found, err := files.stat(path)
		if found.Changed > arrival.Changed {
			return errChanged
		}
		return err
	}) == nil
}

// restoreAttributes undoes a chmod or a touch, which would otherwise cost each job a fetch. It fails if
// a file's content has changed. The files become new ones, so running tasks keep the modes that they set.
func (e *entry) restoreAttributes() error {
	e.isSaved = false
	draft := e.state("restored")
	var files statter
	defer files.close()
	for i := range e.index {
		file := &e.index[i]
		path := filepath.Join(e.folder, file.Name)
		if !file.Type.IsRegular() || file.verify(path, &files) {
			continue
		}
		if err := os.RemoveAll(draft); err != nil {
			return err
		}
		if err := copyFile(file, path, draft); err != nil {
			return err
		}
		if err := os.Rename(draft, path); err != nil {
			return err
		}
		if !file.verify(path, &files) {
			return errChanged
		}
	}
	return nil
}

// replace fetches the original again. Running tasks keep the files that they have, since their mirrors link to those.
func (e *entry) replace(fetch Fetch) error {
	e.index, e.isSaved = nil, false
	fetched, damaged := e.state("fetched"), e.state("damaged")
	if err := errors.Join(removeAll(fetched), removeAll(damaged)); err != nil {
		return err
	}
	if err := fetch(fetched); err != nil {
		return errors.Join(err, removeAll(fetched))
	}
	if err := os.Rename(e.original(), damaged); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fetched, e.original()); err != nil {
		return err
	}
	return removeAll(damaged)
}

// removeAll also removes folders that a task has made read-only.
func removeAll(name string) error {
	_ = filepath.WalkDir(name, func(path string, found fs.DirEntry, err error) error {
		if err == nil && found.IsDir() {
			_ = os.Chmod(path, folderMode) // RemoveAll reports what this leaves in the way
		}
		return nil
	})
	return os.RemoveAll(name)
}
