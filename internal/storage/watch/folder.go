package watch

import (
	"context"
	"io/fs"
	"path"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

const (
	// bucketInterval is the time between polls of a bucket, which charges for each request.
	bucketInterval = 500 * time.Millisecond
	// A folder's time moves in ticks, so a second change within one tick leaves the time as it is.
	fineTick, coarseTick = 20 * time.Millisecond, 2 * time.Second
)

// A watchedFolder is listed when its time has changed. A large folder is listed in full only now and then. In
// between it gets partial listings, which find the usual arrivals for much less. In a bucket, a watchedFolder
// may have changed at any time. It stands for all keys below it, unless some of its subfolders may be unwanted.
type watchedFolder struct {
	selection      *list.Selection
	path, relative string
	entries        map[string]entryState
	below          map[string]*watchedFolder
	// last is the greatest name that is data.
	last   string
	isGone bool
	// isUndecided is the pruner's verdict. isInBucket is known after the first poll.
	isUndecided, isInBucket bool

	// changed is the folder's time, which was first seen at noticed.
	changed, noticed time.Time
	// isPartlyListed and isListed say which listings have been made since that change.
	isPartlyListed, isListed bool
	nextPoll, nextListing    time.Time
	// earliestListing is the earliest time for a full listing after a change that a partial listing has not
	// explained.
	earliestListing time.Time
}

type entryState struct {
	size, nanoseconds int64
	isDir             bool
}

func stateOf(entry storage.Info) entryState {
	if entry.IsDir {
		return entryState{isDir: true}
	}
	return entryState{size: entry.Size, nanoseconds: entry.ModTime.UnixNano()}
}

// A listing has the entries that may be new, with their names as their paths.
type listing struct {
	entries []storage.Info
	// isGone, unless it is nil, tells which of the known names no longer exist.
	isGone func(name string) bool
}

// listingAfter makes a listing of entries that are all of the folder's entries after a name.
func listingAfter(after string, entries []storage.Info) listing {
	listed := make(map[string]bool, len(entries))
	for _, entry := range entries {
		listed[entry.Path] = true
	}
	return listing{entries, func(name string) bool { return name > after && !listed[name] }}
}

// refresh makes the listing that is due, if any: a full one, or a partial one.
func (f *watchedFolder) refresh(
	ctx context.Context, system storage.Backend, inner string, tuning Tuning,
) (listing, error) {
	if bucket, isFlat := system.(storage.FlatBackend); isFlat {
		f.isInBucket = true
		return f.refreshKeys(ctx, bucket, inner, tuning)
	}
	tree, isTree := system.(storage.Tree)
	if !isTree { // a mount table's folders have no time
		f.nextPoll = tuning.Now().Add(rescanInterval)
		entries, err := listAll(ctx, system, inner)
		return listingAfter("", entries), err
	}
	status, err := tree.FileSystem.Stat(ctx, inner)
	if err != nil {
		return listing{}, err
	}
	tick := fineTick
	if status.ModTime().Nanosecond() == 0 {
		tick = coarseTick
	}
	if !status.ModTime().Equal(f.changed) {
		f.changed, f.noticed = status.ModTime(), tuning.Now()
		f.isPartlyListed, f.isListed = false, false
		if len(f.entries) > tuning.LargeFolder {
			time.Sleep(fineTick) // once the tick has passed, one partial listing is enough
		}
	}
	started := tuning.Now()
	// Until the tick has passed, the folder could change again without getting a new time.
	isSure := started.Sub(f.noticed) >= tick || started.Sub(f.changed) > quietFolder
	switch {
	case f.isListed:
		return listing{}, nil
	case !started.Before(f.nextListing):
		entries, err := listAll(ctx, tree, inner)
		if err == nil {
			f.isListed, f.isPartlyListed = isSure, isSure
			f.last = ""
			f.scheduleListing(len(entries), tuning.DelayPerEntry, started, tuning)
		}
		return listingAfter("", entries), err
	case f.isPartlyListed:
		return listing{}, nil
	}
	found, explains, err := f.listPartly(ctx, tree, inner, status)
	f.isPartlyListed = isSure && err == nil
	if err == nil && !explains {
		f.nextListing = f.earliestListing
		if !started.Before(f.earliestListing) {
			return f.refresh(ctx, system, inner, tuning)
		}
	}
	return found, err
}

func (f *watchedFolder) scheduleListing(entries int, delayPerEntry time.Duration, started time.Time, tuning Tuning) {
	ended := tuning.Now()
	f.nextListing, f.earliestListing = ended, ended
	if entries > tuning.LargeFolder {
		f.nextListing = ended.Add(time.Duration(entries) * delayPerEntry)
		f.earliestListing = ended.Add(ended.Sub(started))
	}
}

func listAll(ctx context.Context, system storage.Backend, folder string) (entries []storage.Info, _ error) {
	err := system.Scan(ctx, folder, "", func(entry storage.Info) error {
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// listPartly looks for new entries in the cheapest way that the file system has. It also says whether what it has
// found explains why the folder's time changed. If not, a full listing is needed.
func (f *watchedFolder) listPartly(
	ctx context.Context, tree storage.Tree, inner string, status fs.FileInfo,
) (_ listing, explains bool, _ error) {
	switch lister := tree.FileSystem.(type) {
	case storage.SortedLister:
		return f.listLaterNames(ctx, lister, inner, status)
	case storage.NameLister:
		names, err := lister.ListNames(ctx, inner)
		if err != nil {
			return listing{}, false, err
		}
		found, explains := f.describeNewNames(ctx, tree, inner, names)
		return found, explains, nil
	}
	return listing{}, false, nil
}

// listLaterNames lists the entries that sort after the last known data file, which is where files usually arrive.
func (f *watchedFolder) listLaterNames(
	ctx context.Context, lister storage.SortedLister, inner string, status fs.FileInfo,
) (_ listing, explains bool, _ error) {
	var entries []storage.Info
	hasNew := false
	err := lister.ListAfter(ctx, inner, f.last, func(entry fs.FileInfo) error {
		_, isKnown := f.entries[entry.Name()]
		hasNew = hasNew || !isKnown
		entries = append(entries, storage.Describe(entry.Name(), entry))
		return nil
	})
	count := len(entries)
	for name := range f.entries {
		if name <= f.last {
			count++
		}
	}
	return listingAfter(f.last, entries), hasNew && count == lister.CountEntries(status), err
}

// describeNewNames takes all of the folder's names, and asks the file system only about those that are new.
func (f *watchedFolder) describeNewNames(
	ctx context.Context, tree storage.Tree, inner string, names []string,
) (found listing, explains bool) {
	missing := len(f.entries)
	for _, name := range names {
		if _, isKnown := f.entries[name]; isKnown {
			missing--
		} else if status, err := tree.FileSystem.Stat(ctx, path.Join(inner, name)); err == nil {
			found.entries = append(found.entries, storage.Describe(name, status))
		}
	}
	if missing > 0 {
		present := make([]storage.Info, len(names))
		for i, name := range names {
			present[i].Path = name
		}
		found.isGone = listingAfter("", present).isGone
	}
	return found, len(found.entries)+missing > 0
}

// refreshKeys is refresh for a bucket. Between full listings, it lists only the keys after the last known data file.
func (f *watchedFolder) refreshKeys(
	ctx context.Context, bucket storage.FlatBackend, inner string, tuning Tuning,
) (listing, error) {
	started := tuning.Now()
	f.nextPoll = started.Add(bucketInterval)
	prefix, after := f.prefix(), ""
	var entries []storage.Info
	collect := func(entry storage.Info) error {
		entries = append(entries, entry)
		return nil
	}
	var err error
	switch isDue := !started.Before(f.nextListing); {
	case f.isUndecided && !isDue: // a listing of one level cannot start in the middle
		return listing{}, nil
	case f.isUndecided:
		err = bucket.Scan(ctx, inner, prefix, collect)
	default:
		if !isDue {
			after = f.last
		}
		err = bucket.WalkAfter(ctx, inner, prefix, after, collect)
	}
	if err == nil && after == "" {
		f.last = ""
		f.scheduleListing(len(entries), tuning.DelayPerKey, started, tuning)
	}
	return listingAfter(after, entries), err
}

// prefix is what all the entries that are listed start with.
func (f *watchedFolder) prefix() string {
	if f.isInBucket && f.relative == "" {
		return f.selection.Prefix()
	}
	return ""
}

// noteChanges gives a bucket's folder the time that it does not have itself.
func (f *watchedFolder) noteChanges(fresh []storage.Info, now time.Time) {
	for _, entry := range fresh {
		if entry.IsDir {
			f.changed = now
		} else if entry.ModTime.After(f.changed) {
			f.changed = entry.ModTime
		}
	}
}

// update applies a listing, and returns the entries that are new or have changed.
func (f *watchedFolder) update(found listing) (fresh []storage.Info) {
	if f.entries == nil {
		f.entries, f.below = make(map[string]entryState, len(found.entries)), map[string]*watchedFolder{}
	}
	for _, entry := range found.entries {
		if known, isKnown := f.entries[entry.Path]; !isKnown || known != stateOf(entry) {
			f.remove(entry.Path)
			f.entries[entry.Path] = stateOf(entry)
			fresh = append(fresh, entry)
		}
		if entry.Path > f.last && list.IsData(entry.Path) {
			f.last = entry.Path
		}
	}
	if found.isGone != nil {
		for name := range f.entries {
			if found.isGone(name) {
				f.remove(name)
			}
		}
	}
	return fresh
}

func (f *watchedFolder) remove(name string) {
	if below := f.below[name]; below != nil {
		below.forget()
	}
	delete(f.entries, name)
	delete(f.below, name)
}

// forget stops watching a folder that has been removed, and those below it.
func (f *watchedFolder) forget() {
	f.isGone = true
	for _, below := range f.below {
		below.forget()
	}
}
