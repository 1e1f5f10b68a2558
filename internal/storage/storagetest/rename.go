package storagetest

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
)

func checkRenames(t *testing.T, store *storage.Store, root string) {
	ctx := t.Context()
	rename := func(from, to string) error {
		return store.Rename(ctx, storage.Join(root, from), storage.Join(root, to))
	}
	entriesOf := func(folder string) string {
		entries, err := store.List(ctx, storage.Join(root, folder))
		return RelativePaths(root, entries, err)
	}
	t.Run("a renamed file replaces its target", func(t *testing.T) {
		Populate(t, store, root, "files/new +%41é", "files/old")
		Must(t, rename("files/new +%41é", "files/old"))
		Must(t, rename("files/old", "files/old"))
		if got, err := store.ReadFile(ctx, storage.Join(root, "files/old")); string(got) != "files/new +%41é" ||
			entriesOf("files") != "[files/old]" {
			t.Errorf("got %q, %v in %s", got, err, entriesOf("files"))
		}
	})

	t.Run("a folder is renamed with all that is in it", func(t *testing.T) {
		Must(t, store.MakeFolder(ctx, storage.Join(root, "a/deep/empty")))
		Populate(t, store, root, "a/deep/file", "ab/file")
		Must(t, rename("a", "b"))
		if got := entriesOf(".") + entriesOf("b/deep"); got != "[ab/ b/ files/][b/deep/empty/ b/deep/file]" {
			t.Errorf("got %s", got)
		}
	})

	t.Run("a rename that would lose something is refused", func(t *testing.T) {
		for names, want := range map[[2]string]error{
			{"missing", "files/old"}: fs.ErrNotExist, {"files/old", "b"}: fs.ErrExist, {"ab", "b"}: fs.ErrExist,
			{"b", "files/old"}: fs.ErrExist, {"b", "b/deep/b"}: fs.ErrInvalid,
		} {
			if err := rename(names[0], names[1]); !errors.Is(err, want) {
				t.Errorf("%v: got %v", names, err)
			}
		}
		err := store.Rename(ctx, storage.Join(root, "b"), "s3://elsewhere/b")
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}

// CheckPermissions checks the modes of new files and folders in a [storage.Tree]. It expects the umask 022.
func CheckPermissions(t *testing.T, store *storage.Store, root string) {
	ctx, folder := t.Context(), storage.Join(root, "ordinary", "folder")
	Must(t, store.MakeFolder(ctx, folder))
	Must(t, store.Write(ctx, storage.Join(folder, "file"), func(io.Writer) error {
		entries, err := store.List(ctx, folder)
		if len(entries) != 1 || !strings.HasPrefix(entries[0].Name(), ".") || !entries[0].IsDraft() {
			t.Errorf("the draft is not hidden: %v", entries)
		}
		return err
	}))
	for name, want := range map[string]fs.FileMode{"..": 0o755, ".": 0o755, "file": 0o644} {
		system, inner, err := store.LocateTarget(ctx, storage.Join(folder, name))
		Must(t, err)
		info, err := system.(storage.Tree).FileSystem.Stat(ctx, inner)
		Must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}
