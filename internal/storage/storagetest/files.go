package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

func checkFiles(t *testing.T, store *storage.Store, root string) {
	ctx := t.Context()
	t.Run("a file is replaced whole or not at all", func(t *testing.T) {
		name := storage.Join(root, "a name with %20, # and ?")
		content := RandomBytes(1, 3<<20+17)
		Must(t, store.WriteFile(ctx, name, []byte("old")))
		Must(t, store.WriteFile(ctx, name, content))
		broken := errors.New("broken")
		if err := store.Write(ctx, name, func(w io.Writer) error {
			_, _ = w.Write([]byte("x"))
			return broken
		}); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
		if got, err := store.ReadFile(ctx, name); !bytes.Equal(got, content) || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		if entries, err := store.List(ctx, root); len(entries) != 1 || entries[0].Path != name ||
			entries[0].Size != int64(len(content)) {
			t.Errorf("got %v, %v", entries, err)
		}
	})

	t.Run("a long write appears only when it is complete", func(t *testing.T) {
		name, content := storage.Join(root, "long"), RandomBytes(2, 2*bucket.PartBytes+5)
		for _, size := range []int{len(content), bucket.PartBytes} {
			// A source that ends too soon fails with io.EOF, which must not pass for the content's end.
			err := store.Write(ctx, name, func(w io.Writer) error { _, _ = w.Write(content[:size]); return io.EOF })
			if _, missing := store.Stat(ctx, name); !errors.Is(err, io.EOF) || !errors.Is(missing, fs.ErrNotExist) {
				t.Errorf("got %v, then %v", err, missing)
			}
			Must(t, store.WriteFile(ctx, name, content[:size]))
			if got, err := store.ReadFile(ctx, name); !bytes.Equal(got, content[:size]) || err != nil {
				t.Errorf("got %d of %d bytes, %v", len(got), size, err)
			}
			Must(t, store.RemoveAll(ctx, name))
		}
	})

	t.Run("a read starts at any offset and runs to the end", func(t *testing.T) {
		name := storage.Join(root, "ranged")
		for _, size := range []int64{0, 1, 6 * storage.FirstExtraRange} {
			content := RandomBytes(3, int(size))
			Must(t, store.WriteFile(ctx, name, content))
			for _, offset := range []int64{0, size / 3, max(size-1, 0), size, size + 1} {
				for _, expected := range []int64{0, 1, max(size-offset, 0), size + 7, math.MaxInt64} {
					file, err := store.OpenAt(ctx, name, offset, expected)
					Must(t, err)
					if got, err := io.ReadAll(file); !bytes.Equal(got, content[min(offset, size):]) || err != nil {
						t.Errorf("of %d bytes, from %d, expecting %d: got %d, %v",
							size, offset, expected, len(got), err)
					}
					Must(t, file.Close())
				}
			}
		}
		if _, err := store.OpenAt(ctx, name, -1, 0); err == nil {
			t.Error("a negative offset was taken")
		}
	})

	t.Run("a read never mixes two versions", func(t *testing.T) {
		name, old := storage.Join(root, "versions"), RandomBytes(4, 1<<20)
		for _, replacement := range [][]byte{RandomBytes(5, len(old)), nil} {
			Must(t, store.WriteFile(ctx, name, old))
			file, err := store.OpenAt(ctx, name, 0, 100)
			Must(t, err)
			_, err = io.ReadFull(file, make([]byte, 100))
			Must(t, err)
			Must(t, store.WriteFile(ctx, name, replacement))
			rest, err := io.ReadAll(file)
			if !bytes.HasPrefix(old[100:], rest) || len(rest) < len(old)-100 && !errors.Is(err, storage.ErrChanged) {
				t.Errorf("got %d bytes, %v", len(rest), err)
			}
			Must(t, file.Close())
		}
	})

	t.Run("every character stands for itself", func(t *testing.T) {
		folder := storage.Join(root, "odd +%2F")
		names := []string{"%41", "a b", "a&<b>='c';", "a+b", "star*{x}\\", "tab\t\x01", "é名"}
		Populate(t, store, folder, names...)
		files, err := list.Find(ctx, store, []string{folder})
		if got := RelativePaths(folder, files, err); got != fmt.Sprint(names) {
			t.Fatalf("got %q", got)
		}
		for i, file := range files {
			content, err := store.ReadFile(ctx, file.Path)
			Must(t, err)
			info, err := store.Stat(ctx, file.Path)
			if string(content) != names[i] || err != nil || info.Size != file.Size ||
				time.Since(info.ModTime).Abs() > time.Hour {
				t.Errorf("got %q, %v, %v", content, info, err)
			}
		}
		CheckPatterns(t, store, folder, map[string]string{`star\*\{*`: "[star*{x}\\]", "a+*": "[a+b]", "é?": "[é名]"})
		Must(t, store.RemoveAll(ctx, folder))
	})

	t.Run("appending creates a file, and then adds to it", func(t *testing.T) {
		name, content := storage.Join(root, "grown"), RandomBytes(8, 200_000)
		versions, size := map[storage.Version]bool{}, 0
		// HDFS has a checksum for every 512 bytes.
		for _, grown := range []int{0, 1, 511, 512, 513, 700, 70_000, len(content)} {
			Must(t, store.Append(ctx, name, func(w io.Writer) error {
				_, err := w.Write(content[size:grown])
				return err
			}))
			size = grown
			file, err := store.Open(ctx, name)
			Must(t, err)
			version := storage.VersionOf(file)
			if got, err := io.ReadAll(file); !bytes.Equal(got, content[:size]) || err != nil || versions[version] ||
				version.Size != int64(size) {
				t.Errorf("got %d of %d bytes, %v, in version %v", len(got), size, err, version)
			}
			versions[version] = true
			Must(t, file.Close())
		}
	})

	t.Run("Remove takes a file or an empty folder", func(t *testing.T) {
		folder := storage.Join(root, "removed")
		Populate(t, store, folder, "file")
		if err := store.Remove(ctx, folder); !errors.Is(err, syscall.ENOTEMPTY) {
			t.Errorf("got %v", err)
		}
		Must(t, errors.Join(store.Remove(ctx, storage.Join(folder, "file")), store.Remove(ctx, folder)))
		if err := store.Remove(ctx, folder); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a missing file is named", func(t *testing.T) {
		name := storage.Join(root, "missing")
		if _, err := store.Open(ctx, name); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), name) != 1 {
			t.Errorf("got %v", err)
		}
		Must(t, store.RemoveAll(ctx, name))
	})

	t.Run("of racing writers one wins for good", func(t *testing.T) {
		name := storage.Join(root, "cache", "entry", "file")
		Must(t, store.MakePrivateFolder(ctx, storage.Join(root, "cache")))
		const writers = 4
		var started, finished sync.WaitGroup
		started.Add(writers)
		var seen [writers]string
		for i := range writers {
			finished.Go(func() {
				err := store.WriteOnce(ctx, name, func(w io.Writer) error {
					started.Done()
					started.Wait()
					_, err := fmt.Fprint(w, i)
					return err
				})
				content, readErr := store.ReadFile(ctx, name)
				seen[i] = fmt.Sprint(string(content), err, readErr)
			})
		}
		finished.Wait()
		if seen != [writers]string{seen[0], seen[0], seen[0], seen[0]} || !strings.HasSuffix(seen[0], "<nil> <nil>") {
			t.Errorf("the writers saw %q", seen)
		}
		if entries, _ := store.List(ctx, storage.Join(root, "cache")); len(entries) != 1 {
			t.Errorf("drafts are left: %v", entries)
		}
	})
}
