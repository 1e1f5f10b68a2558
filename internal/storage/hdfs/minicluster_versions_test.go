//go:build jars

package hdfs

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func (w *warehouse) checkPinnedReads(t *testing.T) {
	ctx, store := t.Context(), w.storeWithout(t)
	t.Run("an open file grows for its one reader, and is refused to several", func(t *testing.T) {
		const name, block = "/growing", 8 << 10
		content := noise(30, 2*block+100)
		w.order(t, "leave-open", localFile(t, content[:1000]), name, block)
		shared := pinOf(t, store, "hdfs://"+name)
		alone, size := Pin{Version: shared.Version, MayGrow: true}, 1000
		for _, grown := range []int{2000, len(content)} {
			w.order(t, "flush-more", localFile(t, content[size:grown]), name)
			size = grown
			if got, err := readPinned(ctx, store, "hdfs://"+name, alone, 0); !bytes.Equal(got, content[:size]) ||
				err != nil {
				t.Errorf("got %d of %d bytes, %v", len(got), size, err)
			}
			_, err := readPinned(ctx, store, "hdfs://"+name, shared, 0)
			checkNames(t, err, "still being written")
		}
		w.order(t, "close", name)
		_, err := readPinned(ctx, store, "hdfs://"+name, alone, 0)
		checkNames(t, err, "has changed since it was listed")
		if got, err := readPinned(ctx, store, "hdfs://"+name, pinOf(t, store, "hdfs://"+name), 0); !bytes.Equal(got,
			content) || err != nil {
			t.Errorf("once closed: got %d bytes, %v", len(got), err)
		}
	})

	t.Run("a file is truncated and filled again under its reader", func(t *testing.T) {
		const name, block = "/rewritten", 4 << 20
		content := noise(31, block+5000)
		w.put(t, name, content, block)
		pin := pinOf(t, store, "hdfs://"+name)
		file, err := store.OpenPinned(ctx, "hdfs://"+name, pin, 0, 0)
		must(t, err)
		_, err = io.ReadFull(file, make([]byte, 1))
		must(t, err)
		w.order(t, "dfs -truncate -w", block+1000, name)
		w.order(t, "dfs -appendToFile", localFile(t, noise(32, 4000)), name)
		rest, err := io.ReadAll(file)
		t.Log("the new bytes were served:", !bytes.HasPrefix(content[1:], rest))
		if !errors.Is(err, ErrChanged) {
			t.Errorf("got %d bytes, %v", len(rest), err)
		}
		must(t, file.Close())
		_, err = readPinned(ctx, store, "hdfs://"+name, pin, 0)
		checkNames(t, err, "written or touched")
	})
}

func (w *warehouse) checkDefaultACLs(t *testing.T) {
	ctx, store := t.Context(), loopbackStore(t, w.access("fs.permissions.umask-mode=077"))
	entriesOf := func(name string) string {
		_, entries, _ := strings.Cut(w.order(t, "dfs -getfacl", name), "user::")
		return entries
	}
	w.order(t, "zone", "/acl-zone", "acl-key", 128)
	for _, folder := range []string{
		"/acl-zone", w.codedFolder(t, "/acl-coded", code{codec: "xor", data: 2, parity: 1, cell: 1 << 20}),
	} {
		w.order(t, "dfs -setfacl -m default:user:bob:rwx,default:other::r-x", folder)
		w.order(t, "dfs -put", localFile(t, []byte("rows")), folder+"/theirs")
		must(t, store.WriteFile(ctx, "hdfs://"+folder+"/written", []byte("rows")))
		for range 2 {
			must(t, store.Append(ctx, "hdfs://"+folder+"/appended", adding([]byte("rows"))))
		}
		w.order(t, "dfs -mkdir", folder+"/their-folder")
		must(t, store.MakeFolder(ctx, "hdfs://"+folder+"/implied/twice/made"))
		for _, name := range []string{"/implied", "/implied/twice/made"} {
			if got, want := entriesOf(folder+name), entriesOf(folder+"/their-folder"); got != want {
				t.Errorf("%s has %s, not %s", folder+name, got, want)
			}
		}
		for _, name := range []string{"/written", "/appended"} {
			if got, want := entriesOf(folder+name), entriesOf(folder+"/theirs"); got != want ||
				!strings.Contains(got, "mask::rw-") {
				t.Errorf("%s has %s, not %s", folder+name, got, want)
			}
		}
	}
}
