//go:build jars

package hdfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// readAround lets a fault strike in the first block, once the reader has every block's locations and token.
func readAround(t *testing.T, store *Store, name string, content []byte, fault func()) {
	t.Helper()
	file, err := store.Open(t.Context(), "hdfs://"+name)
	must(t, err)
	_, err = io.ReadFull(file, make([]byte, 1))
	must(t, err)
	fault()
	if rest, err := io.ReadAll(file); !bytes.Equal(rest, content[1:]) || err != nil {
		t.Errorf("got %d of %d bytes, %v", len(rest), len(content)-1, err)
	}
	must(t, file.Close())
}

func (w *warehouse) checkReadFaults(t *testing.T) {
	const name, block = "/read", 16 << 20 // a block does not fit a socket's buffers
	content := noise(10, 2*block+3)
	w.put(t, name, content, block)

	t.Run("the DataNode that serves it stops", func(t *testing.T) {
		store := w.storeWithout(t)
		var dialled atomic.Value
		store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dialled.Store(address)
			return dialLoopback(ctx, network, address)
		}
		readAround(t, store, name, content, func() { w.order(t, "stop", dialled.Load()) })
		w.order(t, "revive")
	})

	t.Run("its tokens expire", func(t *testing.T) {
		const lifetime = time.Second
		w.order(t, "token-lifetime", lifetime.Milliseconds())
		defer w.order(t, "token-lifetime", time.Hour.Milliseconds())
		readAround(t, w.storeWithout(t), name, content, func() { time.Sleep(lifetime + time.Millisecond) })
		if !strings.Contains(w.logged(t), "is expired") {
			t.Error("no DataNode has refused a token")
		}
	})

	t.Run("its locations go stale", func(t *testing.T) {
		store := w.storeWithout(t)
		var gone sync.Map
		store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if _, isGone := gone.Load(address); isGone {
				return nil, net.ErrClosed
			}
			return dialLoopback(ctx, network, address)
		}
		readAround(t, store, name, content, func() {
			for _, holder := range w.holders(t, name) {
				gone.Store(holder, true)
			}
			w.order(t, "replicate", name, 3)
		})
	})

	t.Run("a replica is corrupt", func(t *testing.T) {
		content := noise(11, 3<<20)
		w.put(t, "/corrupt", content, block)
		w.corrupt(t, content[:64], 1)
		refusals := 0
		for _, holder := range w.holders(t, "/corrupt") {
			got, err := readFrom(t.Context(), w.storeWithout(t, holder), "/corrupt", 0)
			if err != nil {
				refusals++
			}
			if !bytes.HasPrefix(content, got) || err == nil && len(got) < len(content) {
				t.Errorf("without %s: got wrong bytes", holder)
			}
			checkReads(t, w.storeWithout(t), "/corrupt", content) // the library now tries the other first
		}
		if refusals != 1 {
			t.Errorf("%d replicas were refused", refusals)
		}
	})

	t.Run("an open file is read as far as it is flushed", func(t *testing.T) {
		w.order(t, "leave-open", localFile(t, content[:1000]), "/open", block)
		checkReads(t, w.storeWithout(t), "/open", content[:1000], 999)
		const small = 8 << 10
		grown := content[:2*small+1000]
		w.order(t, "leave-open", localFile(t, grown), "/open-longer", small)
		checkReads(t, w.storeWithout(t), "/open-longer", grown, small, 2*small, 2*small+999, len(grown), len(grown)+1)
	})

	t.Run("a connection garbles a packet and breaks", func(t *testing.T) {
		w.checkGarbledRead(t, name, content)
	})
}

// A garblingConn changes a byte of a block's first packet, and breaks before the packet's end.
type garblingConn struct {
	net.Conn
	passed int
}

func (c *garblingConn) Read(into []byte) (int, error) {
	const garbled, broken = 3000, 6000
	if c.passed == broken {
		return 0, syscall.ECONNRESET
	}
	n, err := c.Conn.Read(into[:min(len(into), broken-c.passed)])
	if at := garbled - c.passed; 0 <= at && at < n {
		into[at] ^= 1
	}
	c.passed += n
	return n, err
}

func (w *warehouse) checkGarbledRead(t *testing.T, name string, content []byte) {
	t.Helper()
	store := w.storeWithout(t)
	var hasStruck atomic.Bool
	store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialLoopback(ctx, network, address)
		if err == nil && address != w.nameNode && !hasStruck.Swap(true) {
			conn = &garblingConn{Conn: conn}
		}
		return conn, err
	}
	checkReads(t, store, name, content)
	if !hasStruck.Load() {
		t.Error("no connection was garbled")
	}
}

func (w *warehouse) draftIn(t *testing.T, store *Store, folder string) string {
	t.Helper()
	entries, err := store.List(t.Context(), "hdfs://"+folder)
	must(t, err)
	for _, entry := range entries {
		if entry.IsDraft() {
			return folder + "/" + entry.Name()
		}
	}
	t.Fatal("nothing is being written")
	return ""
}

// writeAround lets a fault strike after some bytes, and has Hadoop read the file.
func (w *warehouse) writeAround(
	t *testing.T, store *Store, folder string, before, after int, fault func(draft string),
) {
	t.Helper()
	content := noise(12, before+after)
	must(t, store.MakeFolder(t.Context(), "hdfs://"+folder))
	must(t, store.Write(t.Context(), "hdfs://"+folder+"/struck", func(file io.Writer) error {
		if _, err := file.Write(content[:before]); err != nil {
			return err
		}
		fault(w.draftIn(t, store, folder))
		_, err := file.Write(content[before:])
		return err
	}))
	w.order(t, "revive")
	w.checkHadoopReads(t, folder+"/struck", content)
	checkReads(t, store, folder+"/struck", content, before)
}

func (w *warehouse) checkWriteOutlastsDataNode(t *testing.T, folder string, blockBytes, before int) {
	store := loopbackStore(t, w.access(fmt.Sprint("dfs.blocksize=", blockBytes)))
	w.writeAround(t, store, folder, before, 3<<20, func(draft string) { w.order(t, "stop", w.holders(t, draft)[0]) })
}

func (w *warehouse) checkWriteFaults(t *testing.T) {
	const block = 8 << 20
	for where, before := range map[string]int{
		"at the start": 10, "deep in a block": 5<<20 + 1, "early in a later block": block + 100,
	} {
		t.Run("a DataNode stops "+where, func(t *testing.T) {
			w.checkWriteOutlastsDataNode(t, "/written", block, before)
		})
	}

	t.Run("a DataNode stops just before the close", func(t *testing.T) {
		w.writeAround(t, w.storeWithout(t), "/written", 5<<20, 0, func(draft string) {
			w.order(t, "stop", w.holders(t, draft)[0])
		})
	})

	t.Run("a holder of the last block is down for an append", func(t *testing.T) {
		store, content := w.storeWithout(t), noise(13, 3000)
		must(t, store.WriteFile(t.Context(), "hdfs:///appended", content[:1000]))
		w.order(t, "stop", w.holders(t, "/appended")[0])
		must(t, store.Append(t.Context(), "hdfs:///appended", adding(content[1000:2000])))
		w.order(t, "revive")
		must(t, store.Append(t.Context(), "hdfs:///appended", adding(content[2000:])))
		w.checkHadoopReads(t, "/appended", content)
	})

	t.Run("of two first appends one fails", func(t *testing.T) {
		store := w.storeWithout(t)
		must(t, store.MakeFolder(t.Context(), "hdfs:///raced"))
		checkFirstAppendsRace(t, store, "hdfs:///raced", 5)
	})

	t.Run("an append outdates the replicas that it leaves out", func(t *testing.T) {
		store, content := loopbackStore(t, w.access("dfs.replication=3", "dfs.blocksize=16k")), noise(15, 100*500)
		// Some replicas are reported late, so they miss the next append.
		for piece := range slices.Chunk(content, 500) {
			must(t, store.Append(t.Context(), "hdfs:///grown", adding(piece)))
		}
		w.checkHadoopReads(t, "/grown", content)
		before := w.order(t, "stamp", "/grown")
		must(t, store.Append(t.Context(), "hdfs:///grown", adding(nil)))
		must(t, store.Append(t.Context(), "hdfs:///grown", adding(content[:1])))
		if w.order(t, "stamp", "/grown") == before {
			t.Errorf("the last block still has the generation stamp %s", before)
		}
	})

	t.Run("a DataNode that has failed is used again once it is the only one", func(t *testing.T) {
		var reachable atomic.Value
		store := loopbackStore(t, w.access("dfs.replication=14"))
		store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != w.nameNode && address != reachable.Load() {
				return nil, net.ErrClosed
			}
			return dialLoopback(ctx, network, address)
		}
		w.put(t, "/cornered", []byte("x"), block)
		for _, only := range w.holders(t, "/cornered") {
			reachable.Store(only)
			must(t, store.WriteFile(t.Context(), "hdfs:///cornered", []byte(only)))
			w.checkHadoopReads(t, "/cornered", []byte(only))
		}
	})

	t.Run("the NameNode restarts", func(t *testing.T) {
		store := loopbackStore(t, w.access("dfs.blocksize=1m"))
		w.writeAround(t, store, "/written", 3<<19, 2<<20, func(string) { w.order(t, "restart-namenode") })
	})
}

// A forgetfulProxy lets the NameNode carry each call out, and hangs up in place of the first reply.
type forgetfulProxy struct {
	nameNode string
	lost     sync.Map // by call id
	// meanwhile runs between a call's first reply and the hang-up, if it is set.
	meanwhile atomic.Pointer[func()]
}

func (p *forgetfulProxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close() //nolint:errcheck // it is the fault
	server, err := dialLoopback(ctx, "tcp", p.nameNode)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for {
		var reply bytes.Buffer
		var header wire.ResponseHeader
		frame, err := rpc.ReadFrame(io.TeeReader(server, &reply))
		if err != nil || frame.Next(&header) != nil {
			return
		}
		if isLogin := int32(header.GetCallId()) < 0; !isLogin {
			if _, wasLost := p.lost.LoadOrStore(header.GetCallId(), true); !wasLost {
				if action := p.meanwhile.Swap(nil); action != nil {
					(*action)()
				}
				return
			}
		}
		_, _ = client.Write(reply.Bytes())
	}
}

func (w *warehouse) checkLostReplies(t *testing.T) {
	ctx, proxy := t.Context(), &forgetfulProxy{nameNode: w.nameNode}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close() //nolint:errcheck // it has served
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go proxy.serve(ctx, client)
		}
	}()
	store := loopbackStore(t, w.access("fs.defaultFS=hdfs://"+listener.Addr().String(), "dfs.blocksize=1m"))
	content := noise(14, 3<<20)

	must(t, store.MakeFolder(ctx, "hdfs:///lossy"))
	must(t, store.WriteFile(ctx, "hdfs:///lossy/first", content[:3<<19]))
	must(t, store.Append(ctx, "hdfs:///lossy/first", adding(content[3<<19:])))
	must(t, store.Rename(ctx, "hdfs:///lossy/first", "hdfs:///lossy/second"))
	w.checkHadoopReads(t, "/lossy/second", content)
	must(t, store.Remove(ctx, "hdfs:///lossy/second"))

	t.Run("a restarted NameNode remembers a rename", func(t *testing.T) {
		system, _, err := store.locateTarget(ctx, "hdfs:///")
		must(t, err)
		must(t, store.WriteFile(ctx, "hdfs:///lossy/before", content[:9]))
		proxy.meanwhile.Store(new(func() { w.order(t, "restart-namenode") }))
		must(t, system.move(ctx, "/lossy/before", "/lossy/after", Info{}))
		w.order(t, "revive")
		checkReads(t, store, "/lossy/after", content[:9])
	})
	if _, err := store.Stat(ctx, "hdfs:///lossy/before"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if _, wasLost := proxy.lost.Load(uint32(20)); !wasLost {
		t.Error("the proxy has lost few replies")
	}
}
