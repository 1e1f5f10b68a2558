package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// Of more folders than fewFolders, one that has been quiet for so long is looked at less often.
	fewFolders, quietFolder = 32, 10 * time.Minute
	// costOfFolder is how much longer each further folder makes that wait.
	costOfFolder = 10 * time.Millisecond
	// A sweep lists the folders that have not changed, for a file that was written in place. Each entry puts it off.
	sweepInterval, costOfSweep = time.Second, 10 * time.Millisecond
)

// draftSuffixes are what tools call a file until they have finished it.
var draftSuffixes = []string{".tmp", ".part", ".partial", ".filepart", ".inprogress", ".crdownload", "~"}

// A Watcher finds the files that arrive under some paths, once they are complete. It is for one goroutine.
type Watcher struct {
	store *Store
	isOld func(Info) bool
	now   func() time.Time
	// missing are the paths that lead nowhere yet.
	missing   []string
	folders   []*watchedFolder
	nextSweep time.Time
	arrivals
}

// A selection is what one path stands for.
type selection struct {
	base  string
	globs []glob
	// page is how many entries one request lists.
	page int
}

// Watch takes paths as Find does. Files for which isOld holds cost no more than their listing.
func (s *Store) Watch(paths []string, isOld func(Info) bool) *Watcher {
	return &Watcher{store: s, isOld: isOld, now: time.Now, missing: slices.Clone(paths)}
}

// Look returns the files that are new since the last look, or have been replaced, in name order. A
// failure in one folder does not withhold the others' files, and the next look tries it again.
func (w *Watcher) Look(ctx context.Context) ([]Info, error) {
	failures := []error{w.resolve(ctx)}
	isSweep := !w.now().Before(w.nextSweep)
	for i := 0; i < len(w.folders) && isSweep; i++ {
		w.folders[i].isListed = false
	}
	for i := 0; i < len(w.folders) && ctx.Err() == nil; i++ { // a listing may add folders
		if folder := w.folders[i]; !folder.isGone && !w.now().Before(folder.nextLook) {
			failures = append(failures, w.lookInto(ctx, folder))
		}
	}
	w.folders = slices.DeleteFunc(w.folders, func(folder *watchedFolder) bool { return folder.isGone })
	if isSweep {
		w.nextSweep = w.now().Add(sweepInterval)
		for _, folder := range w.folders {
			w.nextSweep = w.nextSweep.Add(time.Duration(len(folder.entries)) * costOfSweep)
		}
	}
	complete, err := w.takeComplete(ctx)
	return complete, errors.Join(append(failures, err, ctx.Err())...)
}

// Hurry makes the next look list every folder, whatever that costs.
func (w *Watcher) Hurry() {
	w.nextSweep = time.Time{}
	for _, folder := range w.folders {
		folder.nextLook, folder.nextListing = time.Time{}, time.Time{}
	}
}

// Missing gives the paths that did not exist at the last look.
func (w *Watcher) Missing() []string { return w.missing }

// Present gives the paths of all that was there at the last look.
func (w *Watcher) Present() map[string]bool {
	present := map[string]bool{}
	for _, folder := range w.folders {
		for name := range folder.entries {
			present[child(folder.path, name)] = true
		}
	}
	return present
}

func (w *Watcher) resolve(ctx context.Context) (failure error) {
	w.missing = slices.DeleteFunc(w.missing, func(name string) bool {
		root, err := w.rootOf(ctx, name)
		if err == nil {
			w.folders = append(w.folders, root)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failure = errors.Join(failure, err)
		}
		return err == nil
	})
	return failure
}

func (w *Watcher) rootOf(ctx context.Context, name string) (*watchedFolder, error) {
	system, _, err := w.store.locate(ctx, name)
	if err != nil {
		return nil, err
	}
	base, pattern, err := (&search{store: w.store, system: system}).literalPart(ctx, name)
	if err != nil {
		return nil, err
	}
	selected := &selection{base: base.Path, globs: []glob{nil}, page: pageSize}
	if !base.IsDir {
		selected.base, selected.globs = Join(base.Path, ".."), []glob{{{text: base.Name()}}}
	} else if pattern != "" {
		selected.globs, err = parseGlobs(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return &watchedFolder{selection: selected, path: selected.base}, nil
}

func (w *Watcher) lookInto(ctx context.Context, folder *watchedFolder) error {
	var found listing
	err := w.store.do(ctx, "list", folder.path, func(system backend, inner string) (err error) {
		found, err = folder.refresh(ctx, system, inner, w.now)
		return err
	})
	if unlessMissing(err) != nil {
		return err
	}
	if err != nil {
		found, folder.changed = listingAfter("", nil), time.Time{}
	}
	if len(w.folders) > fewFolders && folder.relative != "" && w.now().Sub(folder.changed) > quietFolder {
		folder.nextLook = w.now().Add(time.Duration(len(w.folders)) * costOfFolder)
	}
	var failures []error
	for _, entry := range folder.absorb(found) {
		failures = append(failures, w.consider(folder, entry))
	}
	return errors.Join(failures...)
}

// consider takes an entry that is new or has changed.
func (w *Watcher) consider(in *watchedFolder, entry Info) (err error) {
	name := entry.Path
	relative := path.Join(in.relative, name)
	if entry.IsDir {
		if !slices.ContainsFunc(in.globs, func(g glob) bool { return slices.Contains(g.reach(relative), true) }) {
			return nil
		}
		if strings.Count(relative, "/") == maxDepth {
			return fmt.Errorf("%s is more than %d folders deep; does a link form a loop?",
				child(in.path, name), maxDepth)
		}
		below := &watchedFolder{selection: in.selection, path: child(in.path, name), relative: relative}
		in.below[name], w.folders = below, append(w.folders, below)
		return nil
	}
	isDraft := slices.ContainsFunc(draftSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	wanted := slices.ContainsFunc(in.globs, func(g glob) bool {
		// A pattern that spells out such a suffix means it.
		return g.selects(relative) && (!isDraft || len(g) > 0 && strings.HasSuffix(g[len(g)-1].text, path.Ext(name)))
	})
	if !wanted {
		return nil
	}
	entry.Path, err = address(in.path, name)
	if err == nil && !w.isOld(entry) {
		w.await(entry)
	}
	return err
}
