//go:build jars

package hdfs

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func (mini *miniCluster) checkPinnedReads(t *testing.T) {
	ctx, store := t.Context(), mini.storeWithout(t)
	t.Run("an open file grows for its one reader, and is refused to several", func(t *testing.T) {
		const name, block = "/growing", 8 << 10
		content := storagetest.RandomBytes(30, 2*block+100)
		mini.command(t, "leave-open", localFile(t, content[:1000]), name, block)
		shared := storagetest.PinOf(t, store, "hdfs://"+name)
		alone, size := storage.Pin{Version: shared.Version, MayGrow: true}, 1000
		for _, grown := range []int{2000, len(content)} {
			mini.command(t, "flush-more", localFile(t, content[size:grown]), name)
			size = grown
			got, err := storagetest.ReadPinned(ctx, store, "hdfs://"+name, alone, 0)
			if !bytes.Equal(got, content[:size]) || err != nil {
				t.Errorf("got %d of %d bytes, %v", len(got), size, err)
			}
			_, err = storagetest.ReadPinned(ctx, store, "hdfs://"+name, shared, 0)
			storagetest.WantError(t, err, "still being written")
		}
		mini.command(t, "close", name)
		_, err := storagetest.ReadPinned(ctx, store, "hdfs://"+name, alone, 0)
		storagetest.WantError(t, err, "has changed since it was listed")
		closed := storagetest.PinOf(t, store, "hdfs://"+name)
		got, err := storagetest.ReadPinned(ctx, store, "hdfs://"+name, closed, 0)
		if !bytes.Equal(got, content) || err != nil {
			t.Errorf("once closed: got %d bytes, %v", len(got), err)
		}
	})

	t.Run("a file is truncated and filled again under its reader", func(t *testing.T) {
		const name, block = "/rewritten", 4 << 20
		content := storagetest.RandomBytes(31, block+5000)
		mini.put(t, name, content, block)
		pin := storagetest.PinOf(t, store, "hdfs://"+name)
		file, err := store.OpenPinned(ctx, "hdfs://"+name, pin, 0, 0)
		storagetest.Must(t, err)
		_, err = io.ReadFull(file, make([]byte, 1))
		storagetest.Must(t, err)
		mini.command(t, "dfs -truncate -w", block+1000, name)
		mini.command(t, "dfs -appendToFile", localFile(t, storagetest.RandomBytes(32, 4000)), name)
		rest, err := io.ReadAll(file)
		t.Log("the new bytes were served:", !bytes.HasPrefix(content[1:], rest))
		if !errors.Is(err, storage.ErrChanged) {
			t.Errorf("got %d bytes, %v", len(rest), err)
		}
		storagetest.Must(t, file.Close())
		_, err = storagetest.ReadPinned(ctx, store, "hdfs://"+name, pin, 0)
		storagetest.WantError(t, err, "written or touched")
	})
}

func (mini *miniCluster) checkDefaultACLs(t *testing.T) {
	ctx, store := t.Context(), loopbackStore(t, mini.access("fs.permissions.umask-mode=077"))
	entriesOf := func(name string) string {
		_, entries, _ := strings.Cut(mini.command(t, "dfs -getfacl", name), "user::")
		return entries
	}
	mini.command(t, "zone", "/acl-zone", "acl-key", 128)
	for _, folder := range []string{
		"/acl-zone", mini.codedFolder(t, "/acl-coded", code{codec: "xor", data: 2, parity: 1, cell: 1 << 20}),
	} {
		mini.command(t, "dfs -setfacl -m default:user:bob:rwx,default:other::r-x", folder)
		mini.command(t, "dfs -put", localFile(t, []byte("rows")), folder+"/theirs")
		storagetest.Must(t, store.WriteFile(ctx, "hdfs://"+folder+"/written", []byte("rows")))
		for range 2 {
			storagetest.Must(t, store.Append(ctx, "hdfs://"+folder+"/appended", writing([]byte("rows"))))
		}
		mini.command(t, "dfs -mkdir", folder+"/their-folder")
		storagetest.Must(t, store.MakeFolder(ctx, "hdfs://"+folder+"/implied/twice/made"))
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
