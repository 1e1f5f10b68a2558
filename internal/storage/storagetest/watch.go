package storagetest

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

// A TestWatcher is a watcher whose clock the test moves forward.
type TestWatcher struct {
	*watch.Watcher
	t     *testing.T
	root  string
	ahead time.Duration
}

// NewWatcher watches paths below root. It takes files that are named "old" for old.
func NewWatcher(t *testing.T, store *storage.Store, root string, paths ...string) *TestWatcher {
	for i := range paths {
		paths[i] = storage.Join(root, paths[i])
	}
	isOld := func(file storage.Info) bool { return file.Name() == "old" }
	v := &TestWatcher{Watcher: watch.New(store, paths, nil, isOld), t: t, root: root}
	v.Now = func() time.Time { return time.Now().Add(v.ahead) }
	return v
}

// Expect polls for long enough that every complete file has rested, and compares the files that it gets.
func (v *TestWatcher) Expect(want string) {
	v.t.Helper()
	var found []storage.Info
	for polls := 0; polls < 2 || v.IsBehind(); polls++ {
		v.ahead += 2 * time.Second // the coarsest step of a folder's time
		files, err := v.Poll(v.t.Context())
		Must(v.t, err)
		found = append(found, files...)
	}
	slices.SortFunc(found, func(a, b storage.Info) int { return list.ComparePaths(a.Path, b.Path) })
	if got := RelativePaths(v.root, found, nil); got != want {
		v.t.Errorf("got %s, want %s", got, want)
	}
}

func checkWatching(t *testing.T, store *storage.Store, root string) {
	all, some := NewWatcher(t, store, root, "in"), NewWatcher(t, store, root, "in/day*/*.csv", "in/b", "in/*.tmp")
	all.Expect("[]")
	if len(all.Missing()) != 1 {
		t.Errorf("missing: %v", all.Missing())
	}
	Populate(t, store, root, "in/b", "in/a", "in/old", "in/_hidden/c", "in/.d", "in/e._COPYING_", "in/f.tmp",
		"in/day1/g.csv", "in/day1/h", "in/x/i.csv")
	all.Expect("[in/a in/b in/day1/g.csv in/day1/h in/x/i.csv]")
	some.Expect("[in/b in/day1/g.csv in/f.tmp]")
	all.Expect("[]")

	Must(t, store.Rename(t.Context(), storage.Join(root, "in/e._COPYING_"), storage.Join(root, "in/e")))
	Must(t, store.WriteFile(t.Context(), storage.Join(root, "in/a"), []byte("replaced")))
	Must(t, store.RemoveAll(t.Context(), storage.Join(root, "in/x")))
	Populate(t, store, root, "in/day2/j.csv")
	all.Expect("[in/a in/day2/j.csv in/e]")
	some.Expect("[in/day2/j.csv]")
	if present := all.Present(); !present[storage.Join(root, "in/day1/h")] ||
		present[storage.Join(root, "in/x/i.csv")] {
		t.Errorf("present: %v", present)
	}
	checkPartialListings(t, store, storage.Join(root, "large"))
	checkOpenFiles(t, store, storage.Join(root, "open"))
}

// checkPartialListings makes a folder count as large, and puts off its full listings for hours.
func checkPartialListings(t *testing.T, store *storage.Store, root string) {
	Populate(t, store, root, "m1", "m2")
	large := NewWatcher(t, store, root, ".")
	large.LargeFolder = 1
	large.DelayPerEntry, large.DelayPerKey = time.Hour, time.Hour
	large.Expect("[m1 m2]")

	// Only a full listing finds m1 again, so its absence shows that the files with later names have caused none.
	Must(t, store.WriteFile(t.Context(), storage.Join(root, "m1"), []byte("replaced")))
	Populate(t, store, root, "m3._COPYING_")
	large.Expect("[]")
	Must(t, store.Rename(t.Context(), storage.Join(root, "m3._COPYING_"), storage.Join(root, "m3")))
	large.Expect("[m3]")
	Populate(t, store, root, "m4")
	large.Expect("[m4]")
	large.ahead += 2 * time.Hour
	large.Expect("[m1]")

	Populate(t, store, root, "a")
	system, _, err := store.Locate(t.Context(), root)
	Must(t, err)
	if _, isFlat := system.(storage.FlatBackend); isFlat { // it cannot tell that a file with an early name has come
		large.Expect("[]")
		large.ForceRescan()
	}
	large.Expect("[a]")
}

func checkOpenFiles(t *testing.T, store *storage.Store, root string) {
	Must(t, store.MakeFolder(t.Context(), root))
	system, inner, err := store.LocateTarget(t.Context(), storage.Join(root, "slow"))
	Must(t, err)
	tree, isTree := system.(storage.Tree)
	if !isTree {
		return
	}
	open := NewWatcher(t, store, root, ".")
	file, err := tree.Create(t.Context(), inner)
	Must(t, err)
	if !storage.IsLocal(root) {
		// Appending leaves an HDFS file with a size, which a new one lacks until it is closed.
		_, err = io.WriteString(file, "0")
		Must(t, err)
		Must(t, file.Close())
		file, err = tree.OpenAppend(t.Context(), inner)
		Must(t, err)
	}
	_, err = io.WriteString(file, "1,2\n")
	Must(t, err)
	Must(t, store.WriteFile(t.Context(), storage.Join(root, "empty"), nil))
	open.Expect("[]")
	Must(t, file.Close())
	open.Expect("[slow]")
}
