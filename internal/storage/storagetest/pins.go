package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func readPinned(ctx context.Context, store *Store, name string, pin Pin, offset int64) ([]byte, error) {
	file, err := store.OpenPinned(ctx, name, pin, offset, 10)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

func pinOf(t *testing.T, store *Store, path string) Pin {
	t.Helper()
	files, err := store.Find(t.Context(), []string{path})
	must(t, err)
	return Pin{Version: files[0].Version()}
}

func checkPins(t *testing.T, store *Store, folder string) {
	t.Run("a pinned read gets the listed version or fails", func(t *testing.T) {
		ctx, name, old := t.Context(), Join(folder, "file"), noise(20, 1000)
		must(t, store.MakeFolder(ctx, folder))
		for _, replacement := range [][]byte{noise(21, len(old)), noise(21, 2*len(old)), old[:100], nil} {
			must(t, store.WriteFile(ctx, name, old))
			// A folder, a glob and a file are each listed in their own way.
			pins := []Pin{pinOf(t, store, folder), pinOf(t, store, Join(folder, "f*")), pinOf(t, store, name)}
			for _, pin := range pins {
				if got, err := readPinned(ctx, store, name, pin, 500); !bytes.Equal(got, old[500:]) || err != nil ||
					pin.ID == 0 {
					t.Errorf("with %v: got %d bytes, %v", pin, len(got), err)
				}
			}
			must(t, store.WriteFile(ctx, name, replacement))
			for _, pin := range pins {
				pin.MayGrow = true
				if got, err := readPinned(ctx, store, name, pin, 500); len(got) > 0 || !errors.Is(err, ErrChanged) {
					t.Errorf("replaced by %d bytes: got %d, %v", len(replacement), len(got), err)
				}
			}
		}
		if got, err := readPinned(ctx, store, name, pinOf(t, store, name), 0); len(got) > 0 || err != nil {
			t.Errorf("an empty file gave %d bytes, %v", len(got), err)
		}
		must(t, store.RemoveAll(ctx, folder))
	})
}

func TestACopyOnAnotherNodeNeedsTheListedSizeAndTime(t *testing.T) {
	store, folder := New(nil), t.TempDir()
	original, copied := filepath.Join(folder, "original"), filepath.Join(folder, "copy")
	written := time.Unix(1e9, 123)
	must(t, errors.Join(os.WriteFile(original, []byte("rows"), 0o600), os.Chtimes(original, written, written),
		os.WriteFile(copied, []byte("rows"), 0o600)))
	pin := pinOf(t, store, original)
	pin.Host++
	_, err := readPinned(t.Context(), store, copied, pin, 0)
	wantError(t, err, "different copies")
	for _, kept := range []time.Time{written, written.Truncate(time.Second)} {
		must(t, os.Chtimes(copied, kept, kept))
		if got, err := readPinned(t.Context(), store, copied, pin, 0); string(got) != "rows" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAHardLinkMakesNoNewVersion(t *testing.T) {
	store, folder := New(nil), t.TempDir()
	name := filepath.Join(folder, "rows")
	must(t, os.WriteFile(name, []byte("rows"), 0o600))
	for _, link := range []string{"first", "second"} {
		pin := pinOf(t, store, name)
		// A ctime moves in ticks of some milliseconds.
		for before := statusTimeOf(t, name); statusTimeOf(t, name) == before; {
			must(t, errors.Join(os.RemoveAll(name+link), os.Link(name, name+link)))
		}
		if got, err := readPinned(t.Context(), store, name, pin, 0); string(got) != "rows" || err != nil {
			t.Errorf("after the %s link: got %q, %v", link, got, err)
		}
	}
}

func statusTimeOf(t *testing.T, name string) unix.Timespec {
	t.Helper()
	var status unix.Stat_t
	must(t, unix.Stat(name, &status))
	return status.Ctim
}
