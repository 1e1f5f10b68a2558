package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestLocalConformance(t *testing.T) { checkConformance(t, nil, t.TempDir()) }

// checkConformance is what every backend must pass, in an empty folder.
func checkConformance(t *testing.T, access func() (Access, error), root string) {
	store := loopbackStore(t, access)
	checkFiles(t, store, root)
	checkFolders(t, store, root)
	checkPins(t, store, Join(root, "pinned"))
	checkRenames(t, store, Join(root, "renames"))
	checkWatching(t, store, Join(root, "watched"))
	if !IsLocal(root) {
		checkFaults(t, store, access, root)
	}
}

func noise(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

// populate writes files that hold their own names, and their folders.
func populate(t *testing.T, store *Store, root string, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, store.MakePrivateFolder(t.Context(), Join(root, name, "..")))
		must(t, store.WriteFile(t.Context(), Join(root, name), []byte(name)))
	}
}

// relative shows paths within root, with a slash after a folder's, or else the error.
func relative(root string, entries []Info, err error) string {
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, entry := range entries {
		name := strings.TrimPrefix(entry.Path, root+"/")
		if entry.IsDir {
			name += "/"
		}
		names = append(names, name)
	}
	return fmt.Sprint(names)
}

func checkPatterns(t *testing.T, store *Store, root string, wanted map[string]string) {
	t.Helper()
	for pattern, want := range wanted {
		files, err := store.Find(t.Context(), []string{Join(root, pattern)})
		if got := relative(root, files, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

func checkFiles(t *testing.T, store *Store, root string) {
	ctx := t.Context()
	t.Run("a file is replaced whole or not at all", func(t *testing.T) {
		name := Join(root, "a name with %20, # and ?")
		content := noise(1, 3<<20+17)
		must(t, store.WriteFile(ctx, name, []byte("old")))
		must(t, store.WriteFile(ctx, name, content))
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
		name, content := Join(root, "long"), noise(2, 2*partBytes+5)
		for _, size := range []int{len(content), partBytes} {
			// A source that ends too soon fails with io.EOF, which must not pass for the content's end.
			err := store.Write(ctx, name, func(w io.Writer) error { _, _ = w.Write(content[:size]); return io.EOF })
			if _, missing := store.Stat(ctx, name); !errors.Is(err, io.EOF) || !errors.Is(missing, fs.ErrNotExist) {
				t.Errorf("got %v, then %v", err, missing)
			}
			must(t, store.WriteFile(ctx, name, content[:size]))
			if got, err := store.ReadFile(ctx, name); !bytes.Equal(got, content[:size]) || err != nil {
				t.Errorf("got %d of %d bytes, %v", len(got), size, err)
			}
			must(t, store.RemoveAll(ctx, name))
		}
	})

	t.Run("a read starts at any offset and runs to the end", func(t *testing.T) {
		name := Join(root, "ranged")
		for _, size := range []int64{0, 1, 6 * firstExtraRange} {
			content := noise(3, int(size))
			must(t, store.WriteFile(ctx, name, content))
			for _, offset := range []int64{0, size / 3, max(size-1, 0), size, size + 1} {
				for _, expected := range []int64{0, 1, max(size-offset, 0), size + 7, math.MaxInt64} {
					file, err := store.OpenAt(ctx, name, offset, expected)
					must(t, err)
					if got, err := io.ReadAll(file); !bytes.Equal(got, content[min(offset, size):]) || err != nil {
						t.Errorf("of %d bytes, from %d, expecting %d: got %d, %v",
							size, offset, expected, len(got), err)
					}
					must(t, file.Close())
				}
			}
		}
		if _, err := store.OpenAt(ctx, name, -1, 0); err == nil {
			t.Error("a negative offset was taken")
		}
	})

	t.Run("a read never mixes two versions", func(t *testing.T) {
		name, old := Join(root, "versions"), noise(4, 1<<20)
		for _, replacement := range [][]byte{noise(5, len(old)), nil} {
			must(t, store.WriteFile(ctx, name, old))
			file, err := store.OpenAt(ctx, name, 0, 100)
			must(t, err)
			_, err = io.ReadFull(file, make([]byte, 100))
			must(t, err)
			must(t, store.WriteFile(ctx, name, replacement))
			rest, err := io.ReadAll(file)
			if !bytes.HasPrefix(old[100:], rest) || len(rest) < len(old)-100 && !errors.Is(err, ErrChanged) {
				t.Errorf("got %d bytes, %v", len(rest), err)
			}
			must(t, file.Close())
		}
	})

	t.Run("every character stands for itself", func(t *testing.T) {
		folder := Join(root, "odd +%2F")
		names := []string{"%41", "a b", "a&<b>='c';", "a+b", "star*{x}\\", "tab\t\x01", "é名"}
		populate(t, store, folder, names...)
		files, err := store.Find(ctx, []string{folder})
		if got := relative(folder, files, err); got != fmt.Sprint(names) {
			t.Fatalf("got %q", got)
		}
		for i, file := range files {
			content, err := store.ReadFile(ctx, file.Path)
			must(t, err)
			info, err := store.Stat(ctx, file.Path)
			if string(content) != names[i] || err != nil || info.Size != file.Size ||
				time.Since(info.ModTime).Abs() > time.Hour {
				t.Errorf("got %q, %v, %v", content, info, err)
			}
		}
		checkPatterns(t, store, folder, map[string]string{`star\*\{*`: "[star*{x}\\]", "a+*": "[a+b]", "é?": "[é名]"})
		must(t, store.RemoveAll(ctx, folder))
	})

	t.Run("appending creates a file, and then adds to it", func(t *testing.T) {
		name, content := Join(root, "grown"), noise(8, 200_000)
		versions, size := map[Version]bool{}, 0
		// HDFS has a checksum for every 512 bytes.
		for _, grown := range []int{0, 1, 511, 512, 513, 700, 70_000, len(content)} {
			must(t, store.Append(ctx, name, func(w io.Writer) error {
				_, err := w.Write(content[size:grown])
				return err
			}))
			size = grown
			file, err := store.Open(ctx, name)
			must(t, err)
			version := VersionOf(file)
			if got, err := io.ReadAll(file); !bytes.Equal(got, content[:size]) || err != nil || versions[version] ||
				version.Size != int64(size) {
				t.Errorf("got %d of %d bytes, %v, in version %v", len(got), size, err, version)
			}
			versions[version] = true
			must(t, file.Close())
		}
	})

	t.Run("Remove takes a file or an empty folder", func(t *testing.T) {
		folder := Join(root, "removed")
		populate(t, store, folder, "file")
		if err := store.Remove(ctx, folder); !errors.Is(err, syscall.ENOTEMPTY) {
			t.Errorf("got %v", err)
		}
		must(t, errors.Join(store.Remove(ctx, Join(folder, "file")), store.Remove(ctx, folder)))
		if err := store.Remove(ctx, folder); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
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
}

func checkFolders(t *testing.T, store *Store, root string) {
	ctx := t.Context()
	t.Run("folders are made, listed and removed", func(t *testing.T) {
		top := Join(root, "folders")
		populate(t, store, top, "a/b/file", "a/file", "a.csv", "ab/file")
		for range 2 {
			must(t, store.MakePrivateFolder(ctx, Join(top, "empty")))
		}
		list := func(folder string) string {
			entries, err := store.List(ctx, Join(top, folder))
			return relative(top, entries, err)
		}
		if got := list(".") + list("a") + list("empty"); got != "[a/ a.csv ab/ empty/][a/b/ a/file][]" {
			t.Errorf("got %s", got)
		}
		if _, err := store.List(ctx, Join(top, "missing")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
		if _, err := store.Open(ctx, Join(top, "a")); !errors.Is(err, ErrIsFolder) {
			t.Errorf("got %v", err)
		}
		if _, err := store.List(ctx, Join(top, "a.csv")); err == nil ||
			store.MakePrivateFolder(ctx, Join(top, "a.csv")) == nil {
			t.Error("a file passed for a folder")
		}
		must(t, store.RemoveAll(ctx, Join(top, "a")))
		must(t, store.RemoveAll(ctx, Join(top, "empty")))
		if got := list("."); got != "[a.csv ab/]" {
			t.Errorf("got %s", got)
		}
	})

	t.Run("a listing runs over pages", func(t *testing.T) {
		folder := Join(root, "many")
		populate(t, store, folder, "z/last")
		var group errgroup.Group
		group.SetLimit(8)
		var names []string
		for i := range pageSize + 3 { // HDFS has pages of this size too
			name := fmt.Sprintf("part-%04d", i)
			names = append(names, name)
			group.Go(func() error { return store.WriteFile(ctx, Join(folder, name), nil) })
		}
		must(t, group.Wait())
		entries, err := store.List(ctx, folder)
		if relative(folder, entries, err) != fmt.Sprint(slices.Concat(names, []string{"z/"})) {
			t.Errorf("listed %d entries, %v", len(entries), err)
		}
		checkPatterns(t, store, folder,
			map[string]string{".": fmt.Sprint(slices.Concat(names, []string{"z/last"})), "part-*": fmt.Sprint(names)})
		must(t, store.RemoveAll(ctx, folder))
		if _, err := store.Stat(ctx, folder); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("data files are found", func(t *testing.T) {
		data := Join(root, "data[1]")
		populate(t, store, data, "b/part-1", "b/part-0", "b/_SUCCESS", "b/.part-0.crc", "b/part-2._COPYING_",
			"b/_temporary/part-0",
			"a/day=1/part-0", "a.csv", "empty/_SUCCESS")
		checkPatterns(t, store, data, map[string]string{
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
		files, err := store.Find(ctx, []string{Join(data, "b/part-1"), Join(data, "b")})
		if got := relative(data, files, err); got != "[b/part-1 b/part-0 b/part-1]" {
			t.Errorf("got %s", got)
		}
	})
}

// checkFaults reads through a proxy. The other store reaches the server directly.
func checkFaults(t *testing.T, direct *Store, access func() (Access, error), root string) {
	name, content := Join(root, "faults"), noise(6, 12*faultBytes+11)
	open := func(ctx context.Context, t *testing.T, proxy *faultyProxy, silence time.Duration) io.Reader {
		must(t, direct.WriteFile(ctx, name, content))
		store := New(access)
		store.network = network{dial: proxy.dial, silence: silence}
		file, err := store.OpenAt(ctx, name, 5, 3*faultBytes)
		must(t, err)
		t.Cleanup(func() { must(t, errors.Join(file.Close(), store.Close())) })
		return file
	}

	t.Run("a read resumes after every cut", func(t *testing.T) {
		proxy := startFaultyProxy(t, cut, math.MaxInt)
		if got, err := io.ReadAll(open(t.Context(), t, proxy, time.Minute)); !bytes.Equal(got, content[5:]) ||
			err != nil || len(proxy.struck) <= retries {
			t.Errorf("got %d bytes after %d faults, %v", len(got), len(proxy.struck), err)
		}
	})

	t.Run("a read resumes after a stall", func(t *testing.T) {
		proxy := startFaultyProxy(t, stall, 1)
		if got, err := io.ReadAll(open(t.Context(), t, proxy, time.Second)); !bytes.Equal(got, content[5:]) ||
			err != nil || len(proxy.struck) != 1 {
			t.Errorf("got %d bytes after %d faults, %v", len(got), len(proxy.struck), err)
		}
	})

	t.Run("a stalled read is cancelled", func(t *testing.T) {
		proxy := startFaultyProxy(t, stall, 1)
		ctx, cancel := context.WithCancel(t.Context())
		file := open(ctx, t, proxy, time.Hour)
		go func() {
			<-proxy.struck
			time.AfterFunc(100*time.Millisecond, cancel) // the bytes before the stall have been read by then
		}()
		if _, err := io.ReadAll(file); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a read does not resume in another version", func(t *testing.T) {
		file := open(t.Context(), t, startFaultyProxy(t, cut, 1), time.Minute)
		_, err := io.ReadFull(file, make([]byte, 1))
		must(t, err)
		must(t, direct.WriteFile(t.Context(), name, noise(7, len(content))))
		if rest, err := io.ReadAll(file); !bytes.HasPrefix(content[6:], rest) || !errors.Is(err, ErrChanged) {
			t.Errorf("got %d bytes, %v", len(rest), err)
		}
	})
}
