package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLocalConformance(t *testing.T) { checkConformance(t, New(nil), t.TempDir()) }

// checkConformance is what every backend must pass.
func checkConformance(t *testing.T, store *Store, root string) {
	ctx := t.Context()
	t.Run("a file is replaced whole or not at all", func(t *testing.T) {
		name := Join(root, "a name with %20, # and ?")
		content := make([]byte, 3<<20+17)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		must(t, store.WriteFile(ctx, name, []byte("old")))
		must(t, store.WriteFile(ctx, name, content))
		broken := errors.New("broken")
		if err := store.Write(ctx, name, func(w io.Writer) error { _, _ = w.Write([]byte("x")); return broken }); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
		if got, err := store.ReadFile(ctx, name); !bytes.Equal(got, content) || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		if entries, err := store.List(ctx, root); len(entries) != 1 || entries[0].Path != name || entries[0].Size != int64(len(content)) {
			t.Errorf("got %v, %v", entries, err)
		}
	})

	t.Run("a read starts at any offset and runs to the end", func(t *testing.T) {
		name, content := Join(root, "digits"), "0123456789"
		must(t, store.WriteFile(ctx, name, []byte(content)))
		for _, offset := range []int64{0, 3, 9, 10, 11} {
			file, err := store.OpenAt(ctx, name, offset, 2)
			must(t, err)
			if got, err := io.ReadAll(file); string(got) != content[min(offset, 10):] || err != nil {
				t.Errorf("from %d: got %q, %v", offset, got, err)
			}
			must(t, file.Close())
		}
	})

	t.Run("a missing file is named", func(t *testing.T) {
		name := Join(root, "missing")
		if _, err := store.Open(ctx, name); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), name) != 1 {
			t.Errorf("got %v", err)
		}
		must(t, store.RemoveAll(ctx, name))
	})

	t.Run("of racing writers one wins for good", func(t *testing.T) {
		name := Join(root, "cache", "entry", "file")
		must(t, store.MakePrivateFolder(ctx, Join(root, "cache")))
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
		if entries, _ := store.List(ctx, Join(root, "cache")); len(entries) != 1 {
			t.Errorf("drafts are left: %v", entries)
		}
	})

	t.Run("data files are found", func(t *testing.T) {
		data := Join(root, "data[1]")
		for _, name := range []string{"b/part-1", "b/part-0", "b/_SUCCESS", "b/.part-0.crc", "b/part-2._COPYING_", "b/_temporary/x", "a/day=1/part-0", "empty/_SUCCESS"} {
			must(t, store.MakePrivateFolder(ctx, Join(data, name, "..")))
			must(t, store.WriteFile(ctx, Join(data, name), nil))
		}
		for pattern, want := range map[string]string{
			".":           "[a/day=1/part-0 b/part-0 b/part-1]",
			"b/*":         "[b/part-0 b/part-1]",
			"?/part-[!0]": "[b/part-1]",
			"b/_SUCCESS":  "[b/_SUCCESS]",
			"**/part-0":   "** is not supported",
			"b/*.csv":     "matches no data files",
			"empty":       "matches no data files",
			"c":           "matches no data files",
		} {
			files, err := store.Find(ctx, []string{Join(data, pattern)})
			var names []string
			for _, file := range files {
				names = append(names, strings.TrimPrefix(file.Path, data+"/"))
			}
			if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
				t.Errorf("%s: got %s, want %s", pattern, got, want)
			}
		}
	})
}

func TestResolve(t *testing.T) {
	for _, test := range [][3]string{
		{"/home/me", "data/../x", "/home/me/x"},
		{"/home/me", "file:///x", "/x"},
		{"/home/me", "hdfs:///x", "hdfs:///x"},
		{"/home/me", "12:30.csv", "/home/me/12:30.csv"},
		{"hdfs://nn:1/user/me", "x", "hdfs://nn:1/user/me/x"},
		{"hdfs://nn:1/user/me", "/x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs:///x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs://other/x", "hdfs://other/x"},
		{"hdfs://nn:1/user/me", "file:/x", "/x"},
	} {
		if got := Resolve(test[0], test[1]); got != test[2] {
			t.Errorf("%s from %s: got %s, want %s", test[1], test[0], got, test[2])
		}
	}
}

// A flakyBackend's reads break after a few bytes, and hand out rubbish as they do.
type flakyBackend struct {
	localBackend
	content   string
	goodBytes int64
}

func (flakyBackend) isTransient(error) bool { return true }

func (b flakyBackend) open(_ string, offset int64) (io.ReadCloser, error) {
	if rest := b.content[offset:]; int64(len(rest)) > b.goodBytes {
		return io.NopCloser(io.MultiReader(strings.NewReader(rest[:b.goodBytes]), rubbish{})), nil
	}
	return io.NopCloser(strings.NewReader(b.content[offset:])), nil
}

type rubbish struct{}

func (rubbish) Read(buffer []byte) (int, error) {
	return copy(buffer, "??"), fmt.Errorf("the connection broke: %w", io.EOF)
}

func TestAReadResumesAfterAFaultAndNeverTakesOneForTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(nil)
		store.clusters["flaky"] = flakyBackend{content: strings.Repeat("0123456789", 5), goodBytes: 3}
		if got, err := store.ReadFile(t.Context(), "hdfs://flaky/file"); string(got) != strings.Repeat("0123456789", 5) || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		store.clusters["dead"] = flakyBackend{content: "0123456789"}
		if _, err := store.ReadFile(t.Context(), "hdfs://dead/file"); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}
