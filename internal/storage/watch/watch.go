// Package watch finds the files that arrive under some paths, and reports each once it is complete. It polls, since
// HDFS and buckets tell an ordinary user of no changes. Start reading at [Watcher.Poll].
//
//	path ──exists──► watched folder ──new or changed entry──► arrival ──closed and at rest──► reported
//	                 (folder.go)                              (arrivals.go)
//
// Polling stays cheap in three ways. A folder is listed only when its time has changed, or at an occasional rescan. A
// large folder gets partial listings between its full ones. Among many folders, the quiet ones are polled less often.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

const (
	// With more than fewFolders folders, one that has not changed for quietFolder is polled less often.
	fewFolders  = 32
	quietFolder = 10 * time.Minute
	// delayPerFolder is how much each watched folder adds to the time between polls of a quiet one.
	delayPerFolder = 10 * time.Millisecond
	// delayPerBucketFolder is the same in a bucket, where it applies however few the folders are.
	delayPerBucketFolder = 100 * time.Millisecond
	// A rescan lists even the folders that have not changed, to find a file that was written in place. Each known
	// entry makes the time between rescans longer.
	rescanInterval      = time.Second
	rescanDelayPerEntry = 10 * time.Millisecond
)

// temporarySuffixes are what tools call a file until they have finished it.
var temporarySuffixes = []string{".tmp", ".part", ".partial", ".filepart", ".inprogress", ".crdownload", "~"}

// A Watcher finds the files that arrive under some paths, once they are complete. It is for one goroutine.
type Watcher struct {
	// Tuning may be changed before the first poll.
	Tuning

	store  *storage.Store
	screen *list.Screen
	isOld  func(storage.Info) bool
	// missing are the paths that lead nowhere yet.
	missing    []string
	folders    []*watchedFolder
	nextRescan time.Time
	// unscreened are the paths of the arrivals that may yet turn out to belong to a table.
	unscreened []string
	arrivals
}

// Tuning has a watcher's clock, and says how it treats large folders.
type Tuning struct {
	Now func() time.Time
	// LargeFolder is the number of entries above which a folder is not listed in full at every change.
	LargeFolder int
	// DelayPerEntry is how long each entry of a large folder puts off the next full listing. DelayPerKey is the same
	// for a bucket. It is shorter, because there only a full listing finds a new file with an early name.
	DelayPerEntry, DelayPerKey time.Duration
}

// New returns a watcher of paths, which it reads as [list.Screen.Find] does. The pruner may be nil. It skips the files
// for which isOld holds, so those cost no more than their listing.
func New(store *storage.Store, paths []string, pruner list.Pruner, isOld func(storage.Info) bool) *Watcher {
	tuning := Tuning{
		Now:           time.Now,
		LargeFolder:   storage.PageSize,
		DelayPerEntry: 5 * time.Millisecond,
		DelayPerKey:   500 * time.Microsecond,
	}
	return &Watcher{
		Tuning: tuning, store: store, screen: list.NewScreen(store, pruner), isOld: isOld, missing: slices.Clone(paths),
	}
}

// Poll returns the files that are new or replaced since the last poll, in name order. A failure in one folder does
// not hold back the other folders' files, and the next poll tries that folder again. But after a refusal there are no
// files, and the watcher is of no more use.
func (w *Watcher) Poll(ctx context.Context) ([]storage.Info, error) {
	failures := []error{w.resolve(ctx)}
	isRescan := !w.Now().Before(w.nextRescan)
	for i := 0; i < len(w.folders) && isRescan; i++ {
		w.folders[i].isListed = false
	}
	for i := 0; i < len(w.folders) && ctx.Err() == nil; i++ { // a listing may add folders
		if folder := w.folders[i]; !folder.isGone && !w.Now().Before(folder.nextPoll) {
			failures = append(failures, w.pollFolder(ctx, folder))
		}
	}
	w.folders = slices.DeleteFunc(w.folders, func(folder *watchedFolder) bool { return folder.isGone })
	if isRescan {
		w.nextRescan = w.Now().Add(rescanInterval)
		for _, folder := range w.folders {
			w.nextRescan = w.nextRescan.Add(time.Duration(len(folder.entries)) * rescanDelayPerEntry)
		}
	}
	unscreened := w.screen.RefuseTables(ctx, slices.Values(w.unscreened))
	failures = append(failures, unscreened)
	if at := slices.IndexFunc(failures, list.IsRefusal); at >= 0 {
		return nil, failures[at]
	}
	if unscreened != nil {
		return nil, errors.Join(failures...)
	}
	w.unscreened = nil
	complete, err := w.takeComplete(ctx)
	return complete, errors.Join(append(failures, err, ctx.Err())...)
}

// ForceRescan makes the next poll list every folder in full, whatever that costs.
func (w *Watcher) ForceRescan() {
	w.nextRescan = time.Time{}
	for _, folder := range w.folders {
		folder.nextPoll, folder.nextListing = time.Time{}, time.Time{}
	}
}

// Missing gives the paths that did not exist at the last poll.
func (w *Watcher) Missing() []string { return w.missing }

// Present returns the paths of all entries that existed at the last poll.
func (w *Watcher) Present() map[string]bool {
	present := map[string]bool{}
	for _, folder := range w.folders {
		for name := range folder.entries {
			present[storage.Child(folder.path, name)] = true
		}
	}
	return present
}

func (w *Watcher) resolve(ctx context.Context) (failure error) {
	w.missing = slices.DeleteFunc(w.missing, func(name string) bool {
		selection, err := list.Select(ctx, w.store, name)
		if err == nil {
			failure = errors.Join(failure, w.addFolder(&watchedFolder{selection: selection, path: selection.Base}))
		} else if !errors.Is(err, fs.ErrNotExist) {
			failure = errors.Join(failure, err)
		}
		return err == nil
	})
	return failure
}

// addFolder watches a folder from now on, unless it is unwanted.
func (w *Watcher) addFolder(folder *watchedFolder) error {
	verdict, err := w.screen.Judge(folder.path)
	if verdict != list.Unwanted {
		folder.isUndecided = verdict == list.Undecided
		w.folders = append(w.folders, folder)
	}
	return err
}

func (w *Watcher) pollFolder(ctx context.Context, folder *watchedFolder) error {
	var found listing
	err := w.store.Do(ctx, "list", folder.path, func(system storage.Backend, inner string) (err error) {
		found, err = folder.refresh(ctx, system, inner, w.Tuning)
		return err
	})
	if storage.IgnoreMissing(err) != nil {
		return err
	}
	if err != nil {
		found = listingAfter("", nil)
		folder.changed = time.Time{}
	}
	fresh := folder.update(found)
	if folder.isInBucket {
		folder.noteChanges(fresh, w.Now())
	}
	switch isQuiet := folder.relative != "" && w.Now().Sub(folder.changed) > quietFolder; {
	case isQuiet && folder.isInBucket:
		folder.nextPoll = w.Now().Add(bucketInterval + time.Duration(len(w.folders))*delayPerBucketFolder)
	case isQuiet && len(w.folders) > fewFolders:
		folder.nextPoll = w.Now().Add(time.Duration(len(w.folders)) * delayPerFolder)
	}
	if len(fresh) > 0 { // a folder's first listing is a full one
		w.screen.NoteListing(folder.path, folder.prefix(), folder.isInBucket && !folder.isUndecided)
	}
	var failures []error
	for _, entry := range fresh {
		w.screen.NoteEntry(folder.path, entry)
		failures = append(failures, w.addEntry(folder, entry))
	}
	return errors.Join(failures...)
}

// addEntry takes an entry that is new or has changed. If it is selected, a folder is watched from now on, and a
// file becomes an arrival.
func (w *Watcher) addEntry(in *watchedFolder, entry storage.Info) (err error) {
	name := entry.Path
	relative := path.Join(in.relative, name)
	if entry.IsDir {
		if !in.selection.MayHaveFilesIn(relative) {
			return nil
		}
		if err := list.CheckDepth(storage.Child(in.path, name), relative); err != nil {
			return err
		}
		below := &watchedFolder{selection: in.selection, relative: relative}
		below.path, err = list.EntryPath(in.path, name)
		if err != nil {
			return err
		}
		in.below[name] = below
		return w.addFolder(below)
	}
	isTemporary := slices.ContainsFunc(temporarySuffixes, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
	// A pattern that spells out such a suffix asks for those files.
	if !in.selection.Has(relative) || isTemporary && !in.selection.HasByExtension(relative) {
		return nil
	}
	entry.Path, err = list.EntryPath(in.path, name)
	if err == nil && !w.isOld(entry) {
		w.addArrival(entry)
		w.unscreened = append(w.unscreened, entry.Path)
	}
	return err
}
