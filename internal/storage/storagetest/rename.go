package storagetest

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func checkRenames(t *testing.T, store *Store, root string) {
	ctx := t.Context()
	rename := func(from, to string) error { return store.Rename(ctx, Join(root, from), Join(root, to)) }
	list := func(folder string) string {
		entries, err := store.List(ctx, Join(root, folder))
		return relative(root, entries, err)
	}
	t.Run("a renamed file replaces its target", func(t *testing.T) {
		populate(t, store, root, "files/new +%41é", "files/old")
		must(t, rename("files/new +%41é", "files/old"))
		must(t, rename("files/old", "files/old"))
		if got, err := store.ReadFile(ctx, Join(root, "files/old")); string(got) != "files/new +%41é" ||
			list("files") != "[files/old]" {
			t.Errorf("got %q, %v in %s", got, err, list("files"))
		}
	})

	t.Run("a folder is renamed with all that is in it", func(t *testing.T) {
		must(t, store.MakeFolder(ctx, Join(root, "a/deep/empty")))
		populate(t, store, root, "a/deep/file", "ab/file")
		must(t, rename("a", "b"))
		if got := list(".") + list("b/deep"); got != "[ab/ b/ files/][b/deep/empty/ b/deep/file]" {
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
		if err := store.Rename(ctx, Join(root, "b"), "s3://elsewhere/b"); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}

// checkPermissions expects the umask 022.
func checkPermissions(t *testing.T, store *Store, root string) {
	ctx, folder := t.Context(), Join(root, "ordinary", "folder")
	must(t, store.MakeFolder(ctx, folder))
	must(t, store.Write(ctx, Join(folder, "file"), func(io.Writer) error {
		entries, err := store.List(ctx, folder)
		if len(entries) != 1 || !strings.HasPrefix(entries[0].Name(), ".") || !entries[0].IsDraft() {
			t.Errorf("the draft is not hidden: %v", entries)
		}
		return err
	}))
	for name, want := range map[string]fs.FileMode{"..": 0o755, ".": 0o755, "file": 0o644} {
		system, inner, err := store.locateTarget(ctx, Join(folder, name))
		must(t, err)
		info, err := system.(treeBackend).fileSystem.stat(ctx, inner)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestLocalPermissionsFollowTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	checkPermissions(t, New(nil), t.TempDir())
}

func TestHadoopsUmaskIsOctalOrSymbolic(t *testing.T) {
	for setting, want := range map[string]fs.FileMode{
		"": 0o022, "077": 0o077, "2": 0o002, "u=rwx,g=rwx,o=": 0o007, "a=rx,u=rwx": 0o022,
	} {
		if got := parseUmask(setting); got != want {
			t.Errorf("%q: got %o", setting, got)
		}
	}
}
