package watch

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const (
	// Each entry of a large folder puts off its next full listing. Only in a bucket does an arrival need that.
	costOfEntry, costOfKey = 5 * time.Millisecond, 500 * time.Microsecond
	// A bucket charges for each request.
	bucketInterval = 500 * time.Millisecond
	// A change within one tick of a folder's time leaves that time as it is.
	fineTick, coarseTick = 20 * time.Millisecond, 2 * time.Second
)

// A watchedFolder is listed when its time has changed. One of more than a page is listed in full only
// now and then, and in between it gets a glance, which finds the usual arrivals for much less. In a
// bucket it stands for all keys below it, and may have changed at any time.
type watchedFolder struct {
	*selection
	path, relative string
	entries        map[string]stamp
	below          map[string]*watchedFolder
	// last is the greatest name that is data.
	last   string
	isGone bool

	// changed is the folder's time, which was first seen at noticed.
	changed, noticed time.Time
	// isGlanced and isListed say what has been done since.
	isGlanced, isListed   bool
	nextLook, nextListing time.Time
	// soonest is when it could be listed again, for a change that a glance has not explained.
	soonest time.Time
}

type stamp struct {
	size, nanoseconds int64
	isDir             bool
}

func stampOf(entry Info) stamp {
	if entry.IsDir {
		return stamp{isDir: true}
	}
	return stamp{size: entry.Size, nanoseconds: entry.ModTime.UnixNano()}
}

// A listing has the entries that may be new, with their names as their paths.
type listing struct {
	entries []Info
	// isGone, unless it is nil, tells which of the known names no longer exist.
	isGone func(name string) bool
}

// listingAfter is for all the entries whose names follow a name.
func listingAfter(after string, entries []Info) listing {
	listed := make(map[string]bool, len(entries))
	for _, entry := range entries {
		listed[entry.Path] = true
	}
	return listing{entries, func(name string) bool { return name > after && !listed[name] }}
}

func (f *watchedFolder) refresh(
	ctx context.Context, system backend, inner string, now func() time.Time,
) (listing, error) {
	if bucket, isFlat := system.(bucketBackend); isFlat {
		return f.refreshKeys(ctx, bucket, inner, now)
	}
	tree, isTree := system.(treeBackend)
	if !isTree { // a mount table's folders have no time
		var entries []Info
		f.nextLook = now().Add(sweepInterval)
		err := system.scan(ctx, inner, "", gather(&entries))
		return listingAfter("", entries), err
	}
	status, err := tree.fileSystem.stat(ctx, inner)
	if err != nil {
		return listing{}, err
	}
	tick := fineTick
	if status.ModTime().Nanosecond() == 0 {
		tick = coarseTick
	}
	if !status.ModTime().Equal(f.changed) {
		f.changed, f.noticed, f.isGlanced, f.isListed = status.ModTime(), now(), false, false
		if len(f.entries) > f.page {
			time.Sleep(fineTick) // which spares a second glance
		}
	}
	started := now()
	isSure := started.Sub(f.noticed) >= tick || started.Sub(f.changed) > quietFolder
	switch {
	case f.isListed:
		return listing{}, nil
	case !started.Before(f.nextListing):
		var entries []Info
		err := tree.scan(ctx, inner, "", gather(&entries))
		if err == nil {
			f.isListed, f.isGlanced, f.last = isSure, isSure, ""
			f.putOffListing(len(entries), costOfEntry, started, now())
		}
		return listingAfter("", entries), err
	case f.isGlanced:
		return listing{}, nil
	}
	found, explains, err := f.glance(ctx, tree, inner, status)
	f.isGlanced = isSure && err == nil
	if err == nil && !explains {
		f.nextListing = f.soonest
		if !started.Before(f.soonest) {
			return f.refresh(ctx, system, inner, now)
		}
	}
	return found, err
}

func (f *watchedFolder) putOffListing(entries int, costOfEach time.Duration, started, ended time.Time) {
	f.nextListing, f.soonest = ended, ended
	if entries > f.page {
		f.nextListing, f.soonest = ended.Add(time.Duration(entries)*costOfEach), ended.Add(ended.Sub(started))
	}
}

// glance also says whether what it has found accounts for the folder's change.
func (f *watchedFolder) glance(
	ctx context.Context, tree treeBackend, inner string, status fs.FileInfo,
) (_ listing, explains bool, _ error) {
	cluster, isHDFS := tree.fileSystem.(hdfsCluster)
	if !isHDFS {
		return f.glanceAtNames(inner)
	}
	var entries []Info
	err := cluster.NameNode.ListAfter(ctx, inner, f.last, func(entry namenode.Status) error {
		_, isKnown := f.entries[entry.Name()]
		entries, explains = append(entries, describe(entry.Name(), entry)), explains || !isKnown
		return nil
	})
	count := len(entries)
	for name := range f.entries {
		if name <= f.last {
			count++
		}
	}
	return listingAfter(f.last, entries), explains && count == status.(namenode.Status).Children(), err
}

// glanceAtNames asks the local disk about new names only.
func (f *watchedFolder) glanceAtNames(folder string) (_ listing, explains bool, _ error) {
	opened, err := os.Open(folder)
	if err != nil {
		return listing{}, false, err
	}
	defer opened.Close() //nolint:errcheck // it was only read
	names, err := opened.Readdirnames(0)
	var found listing
	missing := len(f.entries)
	for _, name := range names {
		if _, isKnown := f.entries[name]; isKnown {
			missing--
		} else if status, err := os.Stat(filepath.Join(folder, name)); err == nil {
			found.entries = append(found.entries, describe(name, status))
		}
	}
	if missing > 0 {
		present := make([]Info, len(names))
		for i, name := range names {
			present[i].Path = name
		}
		found.isGone = listingAfter("", present).isGone
	}
	return found, len(found.entries)+missing > 0, err
}

func (f *watchedFolder) refreshKeys(
	ctx context.Context, bucket bucketBackend, inner string, now func() time.Time,
) (listing, error) {
	started, below := now(), keysBelow(inner)
	f.nextLook = started.Add(bucketInterval)
	query, after := listQuery{prefix: below, limit: pageSize}, ""
	if len(f.globs) == 1 && len(f.globs[0]) > 0 {
		query.prefix += f.globs[0][0].prefix()
	}
	if started.Before(f.nextListing) && f.last != "" {
		query.after, after = below+f.last, f.last
	}
	var entries []Info
	err := bucket.eachPage(ctx, query, func(objects []Info) (bool, error) {
		for _, object := range objects {
			object.Path = strings.TrimPrefix(object.Path, below)
			if object.Path > after && !strings.HasSuffix(object.Path, "/") &&
				!strings.HasSuffix(object.Path, folderSuffix) {
				entries = append(entries, object)
			}
		}
		return true, nil
	})
	if err == nil && after == "" {
		f.last = ""
		f.putOffListing(len(entries), costOfKey, started, now())
	}
	return listingAfter(after, entries), err
}

// absorb returns the entries that are new or have changed.
func (f *watchedFolder) absorb(found listing) (fresh []Info) {
	if f.entries == nil {
		f.entries, f.below = make(map[string]stamp, len(found.entries)), map[string]*watchedFolder{}
	}
	for _, entry := range found.entries {
		if known, isKnown := f.entries[entry.Path]; !isKnown || known != stampOf(entry) {
			f.remove(entry.Path)
			f.entries[entry.Path], fresh = stampOf(entry), append(fresh, entry)
		}
		if entry.Path > f.last && glob(nil).mayPass(entry.Path) {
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

// forget is for a folder that has been removed.
func (f *watchedFolder) forget() {
	f.isGone = true
	for _, below := range f.below {
		below.forget()
	}
}
