package partition

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

func filtered(t *testing.T, text string, paths ...string) *Table {
	t.Helper()
	wanted, err := filter.Parse(text)
	storagetest.Must(t, err)
	return NewFilteredTable(paths, wanted)
}

func TestWhatFoldersLeaveOfAFilter(t *testing.T) {
	const all, none, null = "all", "none", "k=" + hiveNull
	for _, each := range []struct{ filter, folders, want string }{
		{`[("k", ">", 9)]`, "k=10", all},
		{`[("K", "=", 9)]`, "k=09", all},
		{`[("k", "=", 0.0001)]`, "k=1.0E-4", all},
		{`[("k", "=", 9007199254740993)]`, "k=9007199254740992", none},
		{`[("k", ">", 1e300)]`, "k=Infinity", all},
		{`[("k", ">", 1)]`, "k=NaN", none},
		{`[("k", "!=", 1)]`, "k=NaN", all},
		{`[("k", ">", 1)]`, "k=0x10", "k=0x10 is not a number"},
		{`[("k", ">", 1), ("k", "!=", "new")]`, "k=new", none},
		{`[[("k", ">", 1)], [("k", "=", "new")]]`, "k=new", all},
		{`[("k", "=", True)]`, "k=True", all},
		{`[("k", "=", True)]`, "k=1", "k=1 is not a bool"},
		{`[("k", "=", "a/b c")]`, "k=a%2Fb c", all},
		{`[("k", "<", "a9")]`, "k=a10", all},
		{`[("k", ">=", "09")]`, "k=10", all},
		{`[("k", "=", "9")]`, "k=10", none},
		{`[("k", "=", "0e1")]`, "k=000", none},
		{`[("k", ">=", "9")]`, "k=10", "give the number without quotes"},
		{`[("k", "not in", ["9", "10"])]`, "k=09", "give the number without quotes"},
		{`[("k", "in", ["9", "09"])]`, "k=09", all},
		{`[("k", ">", "2026-12-01T05:00")]`, "k=2026-12-01 10%3A00%3A00", all},
		{`[("k", "<", "2026-10-01")]`, "k=2026-9-1", all},
		{`[("k", ">=", "2026")]`, "k=2026-09-01", all},
		{`[("k", ">=", "2026-12-01")]`, "k=20260101", "written like 20260101"},
		{`[("k", ">=", "20260101")]`, "k=2026-12-01", `written like "2026-12-01"`},
		{`[("k", "!=", 1)]`, null, none},
		{`[("k", "not in", [1])]`, null, all},
		{`[("k", "in", [1, None])]`, null, all},
		{`[("k", "not in", [None])]`, null, none},
		{`[("k", "not in", [None])]`, "k=1", all},
		{`[("k", "not in", [1, 2])]`, "k=2", none},
		{`[("k", "in", [])]`, "k=1", none},
		{`[("k", "=", 1), ("x", "<", 2)]`, "k=1", "[[{x < [2]}]]"},
		{`[[("k", "=", 2), ("x", "<", 2)], [("j", "=", 3), ("y", "=", 4)]]`, "k=1/j=3", "[[{y = [4]}]]"},
		{`[[("x", "<", 2)], [("k", "=", 1)]]`, "k=1", all},
	} {
		table := filtered(t, each.filter, "/t")
		folders, _ := table.Folders("/t/" + each.folders + "/part")
		left, keepsAny, err := table.Narrow(folders)
		got := fmt.Sprint(left)
		switch {
		case err != nil:
			got = err.Error()
		case !keepsAny:
			got = none
		case left == nil:
			got = all
		}
		if got != each.want && (err == nil || len(each.want) <= len(none) || !strings.Contains(got, each.want)) {
			t.Errorf("%s in %s: got %s, want %s", each.filter, each.folders, got, each.want)
		}
	}
}

const lateInShopOne = `[("day", ">=", 10), ("shop", "=", 1)]`

// expectNothingPruned fails if a listing has looked into a folder that lateInShopOne rules out.
func expectNothingPruned(t *testing.T, store *storagetest.Recorder) {
	t.Helper()
	_, seen := store.Take()
	for _, name := range seen {
		if strings.Contains(name, "day=9/") || strings.Contains(name, "shop=2/") {
			t.Errorf("%s has been listed", name)
		}
	}
}

func TestPrunedFoldersAreNeverListed(t *testing.T) {
	storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
		store.Add("t/day=9/shop=1/a", "t/day=10/shop=1/b", "t/day=10/shop=1/more/c", "t/day=10/shop=2/d")
		for shop := range 2 * storage.ParallelRequests { // so many that a bucket would otherwise be listed at once
			store.Add(fmt.Sprintf("t/day=10/shop=%d/e", 100+shop))
		}
		for _, patterns := range []string{
			"t", "t/*", "t/day=*/shop=*", "t/**/[a-d]", "t/day={9,10}", "t/day=9 t/day=10", "t/day=9/shop=1/a t/*0/*",
		} {
			var paths []string
			for pattern := range strings.FieldsSeq(patterns) {
				paths = append(paths, storage.Join(store.Root, pattern))
			}
			files, err := filtered(t, lateInShopOne, paths...).List(t.Context(), store.Store)
			got := storagetest.RelativePaths(store.Root, files.All(), err)
			if got != "[t/day=10/shop=1/b t/day=10/shop=1/more/c]" {
				t.Errorf("%s: got %s", patterns, got)
			}
			expectNothingPruned(t, store)
		}
		_, err := filtered(t, `[("day", ">", 10)]`, store.Root).List(t.Context(), store.Store)
		storagetest.WantError(t, err, "filters leaves no file of "+store.Root, "day=9")
	})
}

func TestAWatchPrunesFoldersAsTheyArrive(t *testing.T) {
	storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
		table := filtered(t, lateInShopOne, store.Root)
		watcher := watch.New(store.Store, table.paths, table.Judge, func(storage.Info) bool { return false })
		now := time.Now()
		watcher.Now = func() time.Time { return now }
		poll := func() (files []storage.Info, err error) {
			for i := 0; i < 2 && err == nil; i++ { // a file on the disk has to rest first
				now = now.Add(time.Minute)
				var more []storage.Info
				more, err = watcher.Poll(t.Context())
				files = slices.Concat(files, more)
			}
			return files, err
		}
		for _, step := range []struct{ added, want string }{
			{"day=9/shop=1/a", "[]"},
			{"day=10/shop=1/b day=10/shop=2/c day=9/shop=1/d", "[day=10/shop=1/b]"},
			{"day=10/shop=1/a day=11/shop=1/more/e", "[day=10/shop=1/a day=11/shop=1/more/e]"},
		} {
			store.Add(strings.Fields(step.added)...)
			files, err := poll()
			if got := storagetest.RelativePaths(store.Root, files, err); got != step.want {
				t.Errorf("got %s, want %s", got, step.want)
			}
			expectNothingPruned(t, store)
		}
		store.Add("day=soon/shop=1/f")
		if _, err := poll(); !list.IsRefusal(err) {
			t.Errorf("got %v", err)
		}
	})
}
