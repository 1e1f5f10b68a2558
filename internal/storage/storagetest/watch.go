package storagetest

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A vigil is a watcher whose clock the test moves on.
type vigil struct {
	*Watcher
	t     *testing.T
	root  string
	ahead time.Duration
}

func keepVigil(t *testing.T, store *Store, root string, paths ...string) *vigil {
	for i := range paths {
		paths[i] = Join(root, paths[i])
	}
	v := &vigil{Watcher: store.Watch(paths, func(file Info) bool { return file.Name() == "old" }), t: t, root: root}
	v.now = func() time.Time { return time.Now().Add(v.ahead) }
	return v
}

// expect looks for long enough that every complete file has rested.
func (v *vigil) expect(want string) {
	v.t.Helper()
	var found []Info
	for looks := 0; looks < 2 || v.IsBehind(); looks++ {
		v.ahead += coarseTick
		files, err := v.Look(v.t.Context())
		must(v.t, err)
		found = append(found, files...)
	}
	slices.SortFunc(found, func(a, b Info) int { return comparePaths(a.Path, b.Path) })
	if got := relative(v.root, found, nil); got != want {
		v.t.Errorf("got %s, want %s", got, want)
	}
}

func checkWatching(t *testing.T, store *Store, root string) {
	all, some := keepVigil(t, store, root, "in"), keepVigil(t, store, root, "in/day*/*.csv", "in/b", "in/*.tmp")
	all.expect("[]")
	if len(all.Missing()) != 1 {
		t.Errorf("missing: %v", all.Missing())
	}
	populate(t, store, root, "in/b", "in/a", "in/old", "in/_hidden/c", "in/.d", "in/e._COPYING_", "in/f.tmp",
		"in/day1/g.csv", "in/day1/h", "in/x/i.csv")
	all.expect("[in/a in/b in/day1/g.csv in/day1/h in/x/i.csv]")
	some.expect("[in/b in/day1/g.csv in/f.tmp]")
	all.expect("[]")

	must(t, store.Rename(t.Context(), Join(root, "in/e._COPYING_"), Join(root, "in/e")))
	must(t, store.WriteFile(t.Context(), Join(root, "in/a"), []byte("replaced")))
	must(t, store.RemoveAll(t.Context(), Join(root, "in/x")))
	populate(t, store, root, "in/day2/j.csv")
	all.expect("[in/a in/day2/j.csv in/e]")
	some.expect("[in/day2/j.csv]")
	if present := all.Present(); !present[Join(root, "in/day1/h")] || present[Join(root, "in/x/i.csv")] {
		t.Errorf("present: %v", present)
	}
	checkGlances(t, store, Join(root, "large"))
	checkOpenFiles(t, store, Join(root, "open"))
}

// checkGlances has a folder count as large, and puts off its full listings.
func checkGlances(t *testing.T, store *Store, root string) {
	populate(t, store, root, "m1", "m2")
	large := keepVigil(t, store, root, ".")
	large.expect("[m1 m2]")
	folder := large.folders[0]
	folder.page = 1
	putOff := func() time.Time {
		folder.nextListing = large.now().Add(time.Hour)
		return folder.nextListing
	}
	due := putOff()
	populate(t, store, root, "m3._COPYING_")
	large.expect("[]")
	must(t, store.Rename(t.Context(), Join(root, "m3._COPYING_"), Join(root, "m3")))
	large.expect("[m3]")
	if !folder.nextListing.Equal(due) {
		t.Error("a file with a later name took a full listing")
	}

	populate(t, store, root, "a")
	if strings.HasPrefix(root, "s3") || strings.HasPrefix(root, "gs") {
		large.expect("[]")
		large.Hurry()
	}
	large.expect("[a]")

	putOff()
	must(t, store.WriteFile(t.Context(), Join(root, "m1"), []byte("replaced")))
	populate(t, store, root, "m4")
	large.expect("[m4]")
	large.ahead += time.Hour
	large.expect("[m1]")
}

func checkOpenFiles(t *testing.T, store *Store, root string) {
	must(t, store.MakeFolder(t.Context(), root))
	system, inner, err := store.locateTarget(t.Context(), Join(root, "slow"))
	must(t, err)
	tree, isTree := system.(treeBackend)
	if !isTree {
		return
	}
	open := keepVigil(t, store, root, ".")
	file, err := tree.create(t.Context(), inner)
	must(t, err)
	if cluster, isHDFS := tree.fileSystem.(hdfsCluster); isHDFS {
		// Appending leaves it with a size, which a new file lacks until it is closed.
		_, err = io.WriteString(file, "0")
		must(t, err)
		must(t, file.Close())
		file, err = cluster.extend(t.Context(), inner)
		must(t, err)
	}
	_, err = io.WriteString(file, "1,2\n")
	must(t, err)
	must(t, store.WriteFile(t.Context(), Join(root, "empty"), nil))
	open.expect("[]")
	must(t, file.Close())
	open.expect("[slow]")
}

func TestALocalFileMustRest(t *testing.T) {
	root := t.TempDir()
	growing := filepath.Join(root, "growing")
	v := keepVigil(t, New(nil), root, ".")
	moment := time.Now().Add(time.Hour)
	v.now = func() time.Time { return moment }
	for size := 1; size < 4; size++ {
		must(t, os.WriteFile(growing, make([]byte, size), 0o644))
		must(t, os.Chtimes(growing, moment, moment))
		if files, err := v.Look(t.Context()); len(files) > 0 || err != nil {
			t.Fatalf("took a file that was just written: %v, %v", files, err)
		}
		moment = moment.Add(closedRest / 2)
	}
	moment = moment.Add(RestTime)
	if files, err := v.Look(t.Context()); len(files) != 1 || files[0].Size != 3 || err != nil {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestAFileThatIsWrittenInPlaceIsFoundAgain(t *testing.T) {
	root, store := t.TempDir(), New(nil)
	populate(t, store, root, "a")
	v := keepVigil(t, store, root, ".")
	v.expect("[a]")
	must(t, os.WriteFile(filepath.Join(root, "a"), []byte("more"), 0o644))
	v.expect("[a]")
}

func TestQuietFoldersAmongManyAreLookedAtLessOften(t *testing.T) {
	root, store := t.TempDir(), New(nil)
	for i := range 10 * fewFolders {
		folder := filepath.Join(root, strconv.Itoa(i))
		must(t, os.Mkdir(folder, 0o755))
		must(t, os.Chtimes(folder, time.Time{}, time.Now().Add(-24*time.Hour)))
	}
	populate(t, store, root, "1/a")
	v := keepVigil(t, store, root, ".")
	moment := time.Now().Add(time.Minute)
	v.now = func() time.Time { return moment }
	v.expect("[1/a]")
	populate(t, store, root, "1/b", "2/c", "new/d")
	for _, folder := range []string{".", "1"} { // the writes may have fallen within one tick
		must(t, os.Chtimes(filepath.Join(root, folder), moment, moment))
	}
	v.expect("[1/b new/d]")
	moment = moment.Add(11 * fewFolders * costOfFolder)
	v.expect("[2/c]")
}

func TestCoversAndIsWithin(t *testing.T) {
	for _, each := range []struct {
		pattern, file  string
		covers, within bool
	}{
		{"/in", "/in/out/part", true, true},
		{"/in", "/in/_out/part", false, true},
		{"/in", "/inbox/part", false, false},
		{"/.a/i*/*.csv", "/.a/in/part.csv", true, false},
		{"/in/*.tsv", "/in/part.csv", false, false},
		{"/in[1]", "file:///in[1]/part", true, true},
		{"hdfs:///in", "hdfs://cluster/in/part", true, true},
		{"hdfs:///in", "/in/part", false, false},
		{"s3a://one/in", "s3://one/in/part", true, true},
		{"s3://one/in", "s3://two/in/part", false, false},
	} {
		if covers, within := Covers(each.pattern, each.file),
			IsWithin(each.file, each.pattern); covers != each.covers || within != each.within {
			t.Errorf("%+v: got %v, %v", each, covers, within)
		}
	}
}
