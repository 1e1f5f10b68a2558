package storagetest

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

func checkFolders(t *testing.T, store *storage.Store, root string) {
	ctx := t.Context()
	t.Run("folders are made, listed and removed", func(t *testing.T) {
		top := storage.Join(root, "folders")
		Populate(t, store, top, "a/b/file", "a/file", "a.csv", "ab/file")
		for range 2 {
			Must(t, store.MakePrivateFolder(ctx, storage.Join(top, "empty")))
		}
		entriesOf := func(folder string) string {
			entries, err := store.List(ctx, storage.Join(top, folder))
			return RelativePaths(top, entries, err)
		}
		if got := entriesOf(".") + entriesOf("a") + entriesOf("empty"); got != "[a/ a.csv ab/ empty/][a/b/ a/file][]" {
			t.Errorf("got %s", got)
		}
		if _, err := store.List(ctx, storage.Join(top, "missing")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
		if _, err := store.Open(ctx, storage.Join(top, "a")); !errors.Is(err, storage.ErrIsFolder) {
			t.Errorf("got %v", err)
		}
		if _, err := store.List(ctx, storage.Join(top, "a.csv")); err == nil ||
			store.MakePrivateFolder(ctx, storage.Join(top, "a.csv")) == nil {
			t.Error("a file passed for a folder")
		}
		Must(t, store.RemoveAll(ctx, storage.Join(top, "a")))
		Must(t, store.RemoveAll(ctx, storage.Join(top, "empty")))
		if got := entriesOf("."); got != "[a.csv ab/]" {
			t.Errorf("got %s", got)
		}
	})

	t.Run("a listing runs over pages", func(t *testing.T) {
		folder := storage.Join(root, "many")
		Populate(t, store, folder, "z/last")
		var group errgroup.Group
		group.SetLimit(8)
		var names []string
		for i := range storage.PageSize + 3 { // HDFS has pages of this size too
			name := fmt.Sprintf("part-%04d", i)
			names = append(names, name)
			group.Go(func() error { return store.WriteFile(ctx, storage.Join(folder, name), nil) })
		}
		Must(t, group.Wait())
		entries, err := store.List(ctx, folder)
		if RelativePaths(folder, entries, err) != fmt.Sprint(slices.Concat(names, []string{"z/"})) {
			t.Errorf("listed %d entries, %v", len(entries), err)
		}
		CheckPatterns(t, store, folder,
			map[string]string{".": fmt.Sprint(slices.Concat(names, []string{"z/last"})), "part-*": fmt.Sprint(names)})
		Must(t, store.RemoveAll(ctx, folder))
		if _, err := store.Stat(ctx, folder); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("data files are found", func(t *testing.T) {
		data := storage.Join(root, "data[1]")
		Populate(t, store, data, "b/part-1", "b/part-0", "b/_SUCCESS", "b/.part-0.crc", "b/part-2._COPYING_",
			"b/_temporary/part-0",
			"a/day=1/part-0", "a.csv", "empty/_SUCCESS")
		CheckPatterns(t, store, data, map[string]string{
			".":                    "[a/day=1/part-0 a.csv b/part-0 b/part-1]",
			"**":                   "[a/day=1/part-0 a.csv b/part-0 b/part-1]",
			"a*":                   "[a/day=1/part-0 a.csv]",
			"b/*":                  "[b/part-0 b/part-1]",
			"?/part-[!0]":          "[b/part-1]",
			"*/day=1/part-0":       "[a/day=1/part-0]",
			"b/_SUCCESS":           "[b/_SUCCESS]",
			"b/_temporary":         "[b/_temporary/part-0]",
			"*/_SUCCESS":           "[b/_SUCCESS empty/_SUCCESS]",
			"**/_SUCCESS":          "[b/_SUCCESS empty/_SUCCESS]",
			"**/part-0":            "[a/day=1/part-0 b/part-0]",
			"**/**/*.csv":          "[a.csv]",
			"**/day=*":             "[a/day=1/part-0]",
			"{b,a,missing}":        "[a/day=1/part-0 b/part-0 b/part-1]",
			"{b,b/part-0,?/*-1}":   "[b/part-0 b/part-1]",
			"{a/*,{a.csv,b}}/*-0":  "[a/day=1/part-0 b/part-0]",
			"{missing/deep,b}/*-1": "[b/part-1]",
			"b/*.csv":              "matches no data files",
			"b/_*":                 "matches no data files",
			"empty":                "matches no data files",
			"c":                    "matches no data files",
			"**.csv":               "** must stand alone",
			"{a,b":                 "a { is not closed",
			"b/part-[0":            "close each [",
		})
		files, err := list.Find(ctx, store, []string{storage.Join(data, "b/part-1"), storage.Join(data, "b")})
		if got := RelativePaths(data, files, err); got != "[b/part-1 b/part-0 b/part-1]" {
			t.Errorf("got %s", got)
		}
	})
}
