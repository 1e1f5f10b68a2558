//go:build jars

package hdfs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// countingStore reaches the NameNode through a proxy, which counts the replies.
func (mini *miniCluster) countingStore(t *testing.T) (_ *storage.Store, calls *atomic.Int64) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	storagetest.Must(t, err)
	t.Cleanup(func() { storagetest.Must(t, listener.Close()) })
	calls = new(atomic.Int64)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go countReplies(t.Context(), client, mini.nameNode, calls)
		}
	}()
	return loopbackStore(t, mini.access("fs.defaultFS=hdfs://"+listener.Addr().String())), calls
}

func countReplies(ctx context.Context, client net.Conn, nameNode string, count *atomic.Int64) {
	defer client.Close() //nolint:errcheck // it has served
	server, err := storagetest.DialLoopback(ctx, "tcp", nameNode)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for {
		var reply bytes.Buffer
		if _, err := rpc.ReadFrame(io.TeeReader(server, &reply)); err != nil {
			return
		}
		count.Add(1)
		_, _ = client.Write(reply.Bytes())
	}
}

// readOnce returns a File that has read a byte, and so knows its blocks.
func readOnce(t *testing.T, store *storage.Store, name string, content []byte) *storage.File {
	t.Helper()
	file := store.File("hdfs://"+name, storagetest.PinOf(t, store, "hdfs://"+name))
	storagetest.CheckRange(t, file, content, len(content)-1, 1)
	return file
}

func wantCalls(t *testing.T, calls *atomic.Int64, want int64) {
	t.Helper()
	if got := calls.Swap(0); got != want {
		t.Errorf("the NameNode had %d calls, want %d", got, want)
	}
}

func (mini *miniCluster) checkRanges(t *testing.T) {
	const block, length = 2 << 20, 400 << 10
	content := storagetest.RandomBytes(50, 3*block+5000)
	mini.command(t, "zone", "/range-zone", "range-key", 128)
	coded := mini.codedFolder(t, "/range-coded", code{"rs", 3, 2, 1 << 20})
	for kind, name := range map[string]string{
		"a replicated": "/ranged", "an encrypted": "/range-zone/file", "an erasure-coded": coded + "/file",
	} {
		t.Run("later ranges of "+kind+" file cost no call", func(t *testing.T) {
			mini.put(t, name, content, block)
			store, calls := mini.countingStore(t)
			checkReads(t, store, name, content) // a store's first read asks for the cluster's settings
			pin := storagetest.PinOf(t, store, "hdfs://"+name)
			file := store.File("hdfs://"+name, pin)
			calls.Store(0)
			storagetest.CheckRange(t, file, content, len(content)-1, 1)
			wantCalls(t, calls, 2)

			var readers sync.WaitGroup
			for offset := 0; offset < len(content); offset += length - 1 {
				readers.Go(func() { storagetest.CheckRange(t, file, content, offset, length) })
			}
			readers.Wait()
			stream, err := file.OpenAt(t.Context(), 3, 10)
			storagetest.Must(t, err)
			if got, err := io.ReadAll(stream); !bytes.Equal(got, content[3:]) || err != nil {
				t.Errorf("past what was expected: got %d bytes, %v", len(got), err)
			}
			storagetest.Must(t, stream.Close())
			wantCalls(t, calls, 0)
		})
	}

	t.Run("a lost cell is rebuilt within a range", func(t *testing.T) {
		const cell = 4 << 10
		name, content := mini.codedFolder(t, "/range-coded", code{"rs", 3, 2, cell})+"/file", content[:10*cell+5]
		mini.put(t, name, content, 2*cell)
		for _, lost := range mini.holders(t, name) {
			file := mini.storeWithout(t, lost).File("hdfs://"+name, storage.Pin{})
			for offset := 0; offset < len(content); offset += 3*cell/2 - 1 {
				for _, length := range []int{1, cell + 1, 4 * cell} {
					storagetest.CheckRange(t, file, content, offset, length)
				}
			}
		}
	})

	t.Run("a DataNode is asked for the range only", func(t *testing.T) {
		for _, name := range []string{"/ranged", coded + "/file"} {
			board := mini.switchboard(t)
			// A connection serves the next range only once all of its last has been received.
			for range 5 {
				storagetest.CheckRange(t, board.store.File("hdfs://"+name, storage.Pin{}), content, 1<<20-1000, length)
			}
			board.wantCost(t, 2, 5*length)
		}
	})

	t.Run("expired tokens are replaced once", func(t *testing.T) {
		const lifetime = time.Second
		store, calls := mini.countingStore(t)
		mini.command(t, "token-lifetime", lifetime.Milliseconds())
		files := []*storage.File{readOnce(t, store, "/ranged", content), readOnce(t, store, coded+"/file", content)}
		mini.command(t, "token-lifetime", time.Hour.Milliseconds())
		time.Sleep(lifetime + time.Millisecond)
		calls.Store(0)
		for _, file := range files {
			for offset := range 3 {
				storagetest.CheckRange(t, file, content, offset*block, length)
			}
			wantCalls(t, calls, 2)
		}
	})

	t.Run("a block that has moved is found", func(t *testing.T) {
		content, board := content[:length], mini.switchboard(t)
		mini.put(t, "/moved", content, block)
		file := readOnce(t, board.store, "/moved", content)
		board.cut(mini.holders(t, "/moved")...)
		mini.command(t, "replicate", "/moved", 3)
		storagetest.CheckRange(t, file, content, 1, 1000)
	})

	t.Run("a file that is gone is read until its blocks are", func(t *testing.T) {
		content, store := content[:length], mini.storeWithout(t)
		mini.put(t, "/replaced", content, block)
		mini.put(t, "/deleted", content, block)
		files := map[error]*storage.File{
			storage.ErrChanged: readOnce(t, store, "/replaced", content),
			fs.ErrNotExist:     readOnce(t, store, "/deleted", content),
		}
		mini.put(t, "/replaced", storagetest.RandomBytes(51, length), block)
		mini.command(t, "dfs -rm -skipTrash /deleted")
		for want, file := range files {
			got := make([]byte, 1000)
			for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
				_, err := file.ReaderAt(t.Context()).ReadAt(got, 0)
				if errors.Is(err, want) {
					break
				}
				if err != nil || !bytes.Equal(got, content[:len(got)]) || time.Now().After(deadline) {
					t.Fatalf("got %v, want the old bytes and then %v", err, want)
				}
			}
		}
	})

	t.Run("a block is truncated and filled again between two ranges", func(t *testing.T) {
		const name = "/refilled"
		content, store := content[:block+5000], mini.storeWithout(t)
		mini.put(t, name, content, block)
		file, unpinned := readOnce(t, store, name, content), store.File("hdfs://"+name, storage.Pin{})
		storagetest.CheckRange(t, unpinned, content, 0, 1)
		mini.command(t, "dfs -truncate -w", block+1000, name)
		mini.command(t, "dfs -appendToFile", localFile(t, storagetest.RandomBytes(52, 4000)), name)
		for _, file := range []*storage.File{file, unpinned} {
			_, err := file.OpenAt(t.Context(), block-100, 3000)
			if _, isChange := errors.AsType[*storage.ChangeError](err); !isChange {
				t.Errorf("got %v", err)
			}
		}
	})

	t.Run("a File follows a file that is being written", func(t *testing.T) {
		const name = "/range-open"
		mini.command(t, "leave-open", localFile(t, content[:1000]), name, block)
		file := mini.storeWithout(t).File("hdfs://"+name, storage.Pin{})
		storagetest.CheckRange(t, file, content[:1000], 500, 1000)
		mini.command(t, "flush-more", localFile(t, content[1000:2000]), name)
		storagetest.CheckRange(t, file, content[:2000], 500, 1000)
	})
}
