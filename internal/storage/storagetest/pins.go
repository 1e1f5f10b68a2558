package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// ReadPinned reads a file from offset to its end, with a short first range.
func ReadPinned(ctx context.Context, store *storage.Store, name string, pin storage.Pin, offset int64) ([]byte, error) {
	file, err := store.OpenPinned(ctx, name, pin, offset, 10)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// PinOf lists a path, and pins its first file.
func PinOf(t *testing.T, store *storage.Store, path string) storage.Pin {
	t.Helper()
	files, err := list.Find(t.Context(), store, []string{path})
	Must(t, err)
	return storage.Pin{Version: files[0].Version()}
}

func checkPins(t *testing.T, store *storage.Store, folder string) {
	t.Run("a pinned read gets the listed version or fails", func(t *testing.T) {
		ctx, name, old := t.Context(), storage.Join(folder, "file"), RandomBytes(20, 1000)
		Must(t, store.MakeFolder(ctx, folder))
		for _, replacement := range [][]byte{RandomBytes(21, len(old)), RandomBytes(21, 2*len(old)), old[:100], nil} {
			Must(t, store.WriteFile(ctx, name, old))
			// A folder, a glob and a file are each listed in their own way.
			pins := []storage.Pin{
				PinOf(t, store, folder), PinOf(t, store, storage.Join(folder, "f*")), PinOf(t, store, name),
			}
			for _, pin := range pins {
				if got, err := ReadPinned(ctx, store, name, pin, 500); !bytes.Equal(got, old[500:]) || err != nil ||
					pin.ID == 0 {
					t.Errorf("with %v: got %d bytes, %v", pin, len(got), err)
				}
			}
			Must(t, store.WriteFile(ctx, name, replacement))
			for _, pin := range pins {
				pin.MayGrow = true
				if got, err := ReadPinned(ctx, store, name, pin, 500); len(got) > 0 ||
					!errors.Is(err, storage.ErrChanged) {
					t.Errorf("replaced by %d bytes: got %d, %v", len(replacement), len(got), err)
				}
			}
		}
		if got, err := ReadPinned(ctx, store, name, PinOf(t, store, name), 0); len(got) > 0 || err != nil {
			t.Errorf("an empty file gave %d bytes, %v", len(got), err)
		}
		Must(t, store.RemoveAll(ctx, folder))
	})
}
