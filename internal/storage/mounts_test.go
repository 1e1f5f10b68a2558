package storage_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// viewOf has the table "all" as its default file system. In a setting, @ stands for a new local
// folder, in which one, two and rest each hold a file of their own name.
func viewOf(t *testing.T, settings ...string) (func() (storage.Access, error), string) {
	folder, conf := t.TempDir(), hadoopconf.Conf{"fs.defaultFS": "viewfs://all"}
	for _, name := range []string{"one", "two", "rest"} {
		storagetest.Must(t, os.Mkdir(filepath.Join(folder, name), 0o700))
		storagetest.Must(t, os.WriteFile(filepath.Join(folder, name, name), []byte(name), 0o600))
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.HasPrefix(key, "fs.") {
			key = "fs.viewfs.mounttable.all." + key
		}
		conf[key] = strings.ReplaceAll(value, "@", "file://"+folder)
	}
	return func() (storage.Access, error) { return storage.Access{Hadoop: conf}, nil }, folder
}

func TestAFolderSpansItsMounts(t *testing.T) {
	access, _ := viewOf(t, "link./data/a=@/one", "link./data/deep/b=@/two", "link./data/gone=@/missing",
		"linkFallback=@/rest")
	store := storage.New(local.Backend(), nil, access)
	for pattern, want := range map[string]string{
		"viewfs://all/":           "[data/a/one data/deep/b/two rest]",
		"viewfs://all/data":       "[data/a/one data/deep/b/two]",
		"viewfs://all/*/*/o*":     "[data/a/one]",
		"viewfs://all/**/two":     "[data/deep/b/two]",
		"viewfs://all/{rest,etc}": "[rest]",
	} {
		files, err := list.Find(t.Context(), store, []string{pattern})
		if got := storagetest.RelativePaths("viewfs://all", files, err); got != want {
			t.Errorf("%s: got %s", pattern, got)
		}
	}
	if content, err := store.ReadFile(t.Context(), "viewfs:///data/deep/b/two"); string(content) != "two" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestAMountPointStaysWhereItIs(t *testing.T) {
	access, folder := viewOf(t, "link./data/a=@/one", "link./data/b=@/two")
	ctx, store := t.Context(), storage.New(local.Backend(), nil, access)
	for i, err := range []error{
		store.RemoveAll(ctx, "viewfs:///data/a"),
		store.RemoveAll(ctx, "viewfs:///data"),
		store.Remove(ctx, "viewfs:///data/a"),
		store.Rename(ctx, "viewfs:///data/a", "viewfs:///data/b/moved"),
		store.Rename(ctx, "viewfs:///data/a/one", "viewfs:///data/moved"),
		store.WriteFile(ctx, "viewfs:///data/new", nil),
		store.MakeFolder(ctx, "viewfs:///new"),
	} {
		if !errors.Is(err, storage.ErrMountTable) {
			t.Errorf("%d: got %v", i, err)
		}
	}
	_, err := os.Stat(filepath.Join(folder, "one", "one"))
	storagetest.Must(t, err)
}

func TestARenameLeavesItsMountOnlyIfTheClusterAllowsIt(t *testing.T) {
	for strategy, want := range map[string][2]bool{
		"":                                  {false, false},
		"SAME_TARGET_URI_ACROSS_MOUNTPOINT": {true, false},
		"SAME_FILESYSTEM_ACROSS_MOUNTPOINT": {true, true},
	} {
		for i, point := range []string{"twin", "b"} {
			access, _ := viewOf(t, "link./a=@/one", "link./twin=@/one", "link./b=@/two",
				"fs.viewfs.rename.strategy="+strategy)
			err := storage.New(local.Backend(), nil, access).
				Rename(t.Context(), "viewfs:///a/one", "viewfs:///"+point+"/moved")
			if want[i] && err != nil || !want[i] && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%q, to %s: got %v", strategy, point, err)
			}
		}
	}
}

func TestALinkThatIsNotFollowedNeverGivesTheFallback(t *testing.T) {
	for _, link := range []string{
		"linkMerge./rest=@/one,@/two", "linkNfly../rest=@/one,@/two", "linkRegex.^/re(?<x>.*)=@/$x",
		"link./rest=viewfs://other/",
	} {
		access, _ := viewOf(t, link, "link./a=@/one", "linkFallback=@/rest")
		store := storage.New(local.Backend(), nil, access)
		key, _, _ := strings.Cut(link, "=")
		if _, err := store.ReadFile(t.Context(), "viewfs:///rest"); !errors.Is(err, errors.ErrUnsupported) ||
			!strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", link, err)
		}
		// Hadoop does not list a pattern's links either.
		if _, err := list.Find(t.Context(), store, []string{"viewfs:///"}); !errors.Is(err, errors.ErrUnsupported) &&
			!strings.HasPrefix(link, "linkRegex") {
			t.Errorf("%s: a search passed over it, with %v", link, err)
		}
		_, err := store.ReadFile(t.Context(), "viewfs:///a/one")
		storagetest.Must(t, err)
	}
}

func TestAPathOutsideTheTableNamesIt(t *testing.T) {
	access, _ := viewOf(t, "link./a=@/one")
	store := storage.New(local.Backend(), nil, access)
	if _, err := store.Stat(t.Context(), "viewfs:///b"); !errors.Is(err, fs.ErrNotExist) ||
		!strings.Contains(err.Error(), `mount table "all"`) {
		t.Errorf("got %v", err)
	}
	if _, err := store.Stat(t.Context(), "viewfs://other/a"); err == nil ||
		!strings.Contains(err.Error(), `"other" is not configured`) {
		t.Errorf("got %v", err)
	}
}
