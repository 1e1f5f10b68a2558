package storage_test

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestASequentialReaderAtGivesTheBytesAtAnyOffset(t *testing.T) {
	store, name := local.NewStore(), filepath.Join(t.TempDir(), "file")
	content := storagetest.RandomBytes(1, 3<<20)
	storagetest.Must(t, store.WriteFile(t.Context(), name, content))
	file := store.File(name, storage.Pin{}).SequentialReaderAt(t.Context())
	fetched := 0
	file.Progress = func(bytes int) { fetched += bytes }
	const length, end = 10, 3 << 20
	for _, step := range []struct{ offset, fetched int }{
		{0, length}, {length, length}, {1000, 1000 - length}, {5, length}, {2 << 20, length},
		{end - 4, 1<<20 - length}, {end + 1, 0}, {0, length},
	} {
		fetched = 0
		got := make([]byte, length)
		n, err := file.ReadAt(got, int64(step.offset))
		want := content[min(step.offset, end):min(step.offset+length, end)]
		if !bytes.Equal(got[:n], want) || fetched != step.fetched {
			t.Errorf("%+v: got %d bytes, and fetched %d", step, n, fetched)
		}
		if n == length && err != nil || n < length && !errors.Is(err, io.EOF) {
			t.Errorf("%+v: got %d bytes, %v", step, n, err)
		}
	}
	storagetest.Must(t, file.Close())
}
