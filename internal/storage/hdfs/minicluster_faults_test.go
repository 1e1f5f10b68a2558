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
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// readDuringFault injects a fault in the first block, once the reader has every block's locations and token.
func readDuringFault(t *testing.T, store *storage.Store, name string, content []byte, fault func()) {
	t.Helper()
	file, err := store.Open(t.Context(), "hdfs://"+name)
	storagetest.Must(t, err)
	_, err = io.ReadFull(file, make([]byte, 1))
	storagetest.Must(t, err)
	fault()
	if rest, err := io.ReadAll(file); !bytes.Equal(rest, content[1:]) || err != nil {
		t.Errorf("got %d of %d bytes, %v", len(rest), len(content)-1, err)
	}
	storagetest.Must(t, file.Close())
}

func (mini *miniCluster) checkReadFaults(t *testing.T) {
	const name, block = "/read", 16 << 20 // a block does not fit a socket's buffers
	content := storagetest.RandomBytes(10, 2*block+3)
	mini.put(t, name, content, block)

	t.Run("the DataNode that serves it stops", func(t *testing.T) {
		store := mini.storeWithout(t)
		var dialled atomic.Value
		store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dialled.Store(address)
			return storagetest.DialLoopback(ctx, network, address)
		}
		readDuringFault(t, store, name, content, func() { mini.command(t, "stop", dialled.Load()) })
		mini.command(t, "revive")
	})

	t.Run("its tokens expire", func(t *testing.T) {
		const lifetime = time.Second
		mini.command(t, "token-lifetime", lifetime.Milliseconds())
		defer mini.command(t, "token-lifetime", time.Hour.Milliseconds())
		readDuringFault(t, mini.storeWithout(t), name, content, func() { time.Sleep(lifetime + time.Millisecond) })
		if !strings.Contains(mini.logged(t), "is expired") {
			t.Error("no DataNode has refused a token")
		}
	})

	t.Run("its locations go stale", func(t *testing.T) {
		board := mini.switchboard(t)
		readDuringFault(t, board.store, name, content, func() {
			board.cut(mini.holders(t, name)...)
			mini.command(t, "replicate", name, 3)
		})
	})

	t.Run("a replica is corrupt", func(t *testing.T) {
		content := storagetest.RandomBytes(11, 3<<20)
		mini.put(t, "/corrupt", content, block)
		mini.corrupt(t, content[:64], 1)
		refusals := 0
		for _, holder := range mini.holders(t, "/corrupt") {
			got, err := readFrom(t.Context(), mini.storeWithout(t, holder), "/corrupt", 0)
			if err != nil {
				refusals++
			}
			if !bytes.HasPrefix(content, got) || err == nil && len(got) < len(content) {
				t.Errorf("without %s: got wrong bytes", holder)
			}
			checkReads(t, mini.storeWithout(t), "/corrupt", content)
		}
		if refusals != 1 {
			t.Errorf("%d replicas were refused", refusals)
		}
	})

	t.Run("an open file is read as far as it is flushed", func(t *testing.T) {
		mini.command(t, "leave-open", localFile(t, content[:1000]), "/open", block)
		checkReads(t, mini.storeWithout(t), "/open", content[:1000], 999)
		const small = 8 << 10
		grown := content[:2*small+1000]
		mini.command(t, "leave-open", localFile(t, grown), "/open-longer", small)
		checkReads(t, mini.storeWithout(t), "/open-longer", grown, small, 2*small, 2*small+999, len(grown),
			len(grown)+1)
	})

	t.Run("a connection garbles a packet and breaks", func(t *testing.T) {
		mini.checkGarbledRead(t, name, content)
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

func (mini *miniCluster) checkGarbledRead(t *testing.T, name string, content []byte) {
	t.Helper()
	store := mini.storeWithout(t)
	var isGarbled atomic.Bool
	store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := storagetest.DialLoopback(ctx, network, address)
		if err == nil && address != mini.nameNode && !isGarbled.Swap(true) {
			conn = &garblingConn{Conn: conn}
		}
		return conn, err
	}
	checkReads(t, store, name, content)
	if !isGarbled.Load() {
		t.Error("no connection was garbled")
	}
}

func (mini *miniCluster) draftIn(t *testing.T, store *storage.Store, folder string) string {
	t.Helper()
	entries, err := store.List(t.Context(), "hdfs://"+folder)
	storagetest.Must(t, err)
	for _, entry := range entries {
		if entry.IsDraft() {
			return folder + "/" + entry.Name()
		}
	}
	t.Fatal("nothing is being written")
	return ""
}

// writeDuringFault injects a fault after some bytes, and then has Hadoop read the file.
func (mini *miniCluster) writeDuringFault(
	t *testing.T, store *storage.Store, folder string, before, after int, fault func(draft string),
) {
	t.Helper()
	content := storagetest.RandomBytes(12, before+after)
	storagetest.Must(t, store.MakeFolder(t.Context(), "hdfs://"+folder))
	storagetest.Must(t, store.Write(t.Context(), "hdfs://"+folder+"/struck", func(file io.Writer) error {
		if _, err := file.Write(content[:before]); err != nil {
			return err
		}
		fault(mini.draftIn(t, store, folder))
		_, err := file.Write(content[before:])
		return err
	}))
	mini.command(t, "revive")
	mini.checkHadoopReads(t, folder+"/struck", content)
	checkReads(t, store, folder+"/struck", content, before)
}

func (mini *miniCluster) checkWriteSurvivesDataNode(t *testing.T, folder string, blockBytes, before int) {
	store := loopbackStore(t, mini.access(fmt.Sprint("dfs.blocksize=", blockBytes)))
	mini.writeDuringFault(t, store, folder, before, 3<<20, func(draft string) {
		mini.command(t, "stop", mini.holders(t, draft)[0])
	})
}

func (mini *miniCluster) checkWriteFaults(t *testing.T) {
	const block = 8 << 20
	for where, before := range map[string]int{
		"at the start": 10, "deep in a block": 5<<20 + 1, "early in a later block": block + 100,
	} {
		t.Run("a DataNode stops "+where, func(t *testing.T) {
			mini.checkWriteSurvivesDataNode(t, "/written", block, before)
		})
	}

	t.Run("a DataNode stops just before the close", func(t *testing.T) {
		mini.writeDuringFault(t, mini.storeWithout(t), "/written", 5<<20, 0, func(draft string) {
			mini.command(t, "stop", mini.holders(t, draft)[0])
		})
	})

	t.Run("a holder of the last block is down for an append", func(t *testing.T) {
		store, content := mini.storeWithout(t), storagetest.RandomBytes(13, 3000)
		storagetest.Must(t, store.WriteFile(t.Context(), "hdfs:///appended", content[:1000]))
		mini.command(t, "stop", mini.holders(t, "/appended")[0])
		storagetest.Must(t, store.Append(t.Context(), "hdfs:///appended", writing(content[1000:2000])))
		mini.command(t, "revive")
		storagetest.Must(t, store.Append(t.Context(), "hdfs:///appended", writing(content[2000:])))
		mini.checkHadoopReads(t, "/appended", content)
	})

	t.Run("of two first appends one fails", func(t *testing.T) {
		store := mini.storeWithout(t)
		storagetest.Must(t, store.MakeFolder(t.Context(), "hdfs:///raced"))
		storagetest.CheckFirstAppendsRace(t, store, "hdfs:///raced", 5)
	})

	t.Run("an append outdates the replicas that it leaves out", func(t *testing.T) {
		store, content := loopbackStore(t, mini.access("dfs.replication=3", "dfs.blocksize=16k")),
			storagetest.RandomBytes(15, 100*500)
		// Some replicas are reported late, so they miss the next append.
		for piece := range slices.Chunk(content, 500) {
			storagetest.Must(t, store.Append(t.Context(), "hdfs:///grown", writing(piece)))
		}
		mini.checkHadoopReads(t, "/grown", content)
		before := mini.command(t, "stamp", "/grown")
		storagetest.Must(t, store.Append(t.Context(), "hdfs:///grown", writing(nil)))
		storagetest.Must(t, store.Append(t.Context(), "hdfs:///grown", writing(content[:1])))
		if mini.command(t, "stamp", "/grown") == before {
			t.Errorf("the last block still has the generation stamp %s", before)
		}
	})

	t.Run("a DataNode that has failed is used again once it is the only one", func(t *testing.T) {
		var reachable atomic.Value
		store := loopbackStore(t, mini.access("dfs.replication=14"))
		store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != mini.nameNode && address != reachable.Load() {
				return nil, net.ErrClosed
			}
			return storagetest.DialLoopback(ctx, network, address)
		}
		mini.put(t, "/cornered", []byte("x"), block)
		for _, only := range mini.holders(t, "/cornered") {
			reachable.Store(only)
			storagetest.Must(t, store.WriteFile(t.Context(), "hdfs:///cornered", []byte(only)))
			mini.checkHadoopReads(t, "/cornered", []byte(only))
		}
	})

	t.Run("the NameNode restarts", func(t *testing.T) {
		store := loopbackStore(t, mini.access("dfs.blocksize=1m"))
		mini.writeDuringFault(t, store, "/written", 3<<19, 2<<20, func(string) { mini.command(t, "restart-namenode") })
	})
}

// A replyDroppingProxy lets the NameNode carry each call out, and disconnects in place of the first reply.
type replyDroppingProxy struct {
	nameNode string
	lost     sync.Map // by call id
	// meanwhile runs between a call's first reply and the hang-up, if it is set.
	meanwhile atomic.Pointer[func()]
}

func (p *replyDroppingProxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close() //nolint:errcheck // it is the fault
	server, err := storagetest.DialLoopback(ctx, "tcp", p.nameNode)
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

func (mini *miniCluster) checkLostReplies(t *testing.T) {
	ctx, proxy := t.Context(), &replyDroppingProxy{nameNode: mini.nameNode}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	storagetest.Must(t, err)
	defer listener.Close() //nolint:errcheck // it has served
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go proxy.serve(ctx, client)
		}
	}()
	store := loopbackStore(t, mini.access("fs.defaultFS=hdfs://"+listener.Addr().String(), "dfs.blocksize=1m"))
	content := storagetest.RandomBytes(14, 3<<20)

	storagetest.Must(t, store.MakeFolder(ctx, "hdfs:///lossy"))
	storagetest.Must(t, store.WriteFile(ctx, "hdfs:///lossy/first", content[:3<<19]))
	storagetest.Must(t, store.Append(ctx, "hdfs:///lossy/first", writing(content[3<<19:])))
	storagetest.Must(t, store.Rename(ctx, "hdfs:///lossy/first", "hdfs:///lossy/second"))
	mini.checkHadoopReads(t, "/lossy/second", content)
	storagetest.Must(t, store.Remove(ctx, "hdfs:///lossy/second"))

	t.Run("a restarted NameNode remembers a rename", func(t *testing.T) {
		system, _, err := store.LocateTarget(ctx, "hdfs:///")
		storagetest.Must(t, err)
		storagetest.Must(t, store.WriteFile(ctx, "hdfs:///lossy/before", content[:9]))
		proxy.meanwhile.Store(new(func() { mini.command(t, "restart-namenode") }))
		storagetest.Must(t, system.Move(ctx, "/lossy/before", "/lossy/after", storage.Info{}))
		mini.command(t, "revive")
		checkReads(t, store, "/lossy/after", content[:9])
	})
	if _, err := store.Stat(ctx, "hdfs:///lossy/before"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if _, wasLost := proxy.lost.Load(uint32(20)); !wasLost {
		t.Error("the proxy has lost few replies")
	}
}
