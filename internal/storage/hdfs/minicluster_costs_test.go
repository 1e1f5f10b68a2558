//go:build jars

package hdfs

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// A switchboard counts a store's connections to DataNodes and the bytes on them, and can cut a DataNode off.
type switchboard struct {
	store   *storage.Store
	traffic *atomic.Int64

	mu    sync.Mutex
	conns map[string][]net.Conn
	isCut map[string]bool
	// dials and refusals count the attempts to connect to DataNodes.
	dials, refusals int
}

func (mini *miniCluster) switchboard(t *testing.T) *switchboard {
	board := &switchboard{store: mini.storeWithout(t), conns: map[string][]net.Conn{}, isCut: map[string]bool{}}
	board.store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		board.mu.Lock()
		defer board.mu.Unlock()
		if board.isCut[address] {
			board.refusals++
			return nil, net.ErrClosed
		}
		if address != mini.nameNode {
			board.dials++
		}
		conn, err := storagetest.DialLoopback(ctx, network, address)
		if err == nil {
			board.conns[address] = append(board.conns[address], conn)
		}
		return conn, err
	}
	board.traffic = storagetest.CountTraffic(board.store)
	return board
}

// cut ends the connections to some DataNodes, and refuses new ones.
func (b *switchboard) cut(addresses ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, address := range addresses {
		b.isCut[address] = true
		for _, conn := range b.conns[address] {
			_ = conn.Close() // it may be closed already
		}
	}
}

// wantCost checks all that has been dialled, and what has been received since its last call. Checksums and headers add
// 1%. The nodes that are read from may each be dialled a second time, since a busy machine lets connections expire.
func (b *switchboard) wantCost(t *testing.T, nodes, maxBytes int) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	got := int(b.traffic.Swap(0))
	t.Logf("%d connections, %d refused, and %d bytes", b.dials, b.refusals, got)
	if b.dials > 2*nodes || b.refusals > len(b.isCut) || got > maxBytes+maxBytes/50+8<<10 {
		t.Errorf("want %d connections, %d refused, and %d bytes", nodes, len(b.isCut), maxBytes)
	}
}

func (mini *miniCluster) checkCosts(t *testing.T) {
	const cell, length = 1 << 20, 300 << 10
	content := storagetest.RandomBytes(60, 24*cell)
	coded := mini.codedFolder(t, "/costs", code{"rs", 6, 3, cell}) + "/file"
	mini.put(t, coded, content, 2*cell)
	readRanges := func(t *testing.T, file *storage.File) (bytes int) {
		for offset := len(content) - length; offset >= 0; offset -= length + 1 {
			storagetest.CheckRange(t, file, content, offset, length)
			bytes += length
		}
		return bytes
	}

	t.Run("ranges of an erasure-coded file share connections", func(t *testing.T) {
		board := mini.switchboard(t)
		board.wantCost(t, 12, readRanges(t, board.store.File("hdfs://"+coded, storage.Pin{})))
	})

	t.Run("a rebuilt stripe is fetched once, and a dead DataNode is dialled once", func(t *testing.T) {
		const name = "/costs/rs-6-3-1048576/one-group"
		mini.put(t, name, content, 4*cell)
		holders := mini.holders(t, name)
		for _, dead := range [][]string{nil, holders[:1], holders[1:4]} {
			board := mini.switchboard(t)
			board.cut(dead...)
			checkReads(t, board.store, name, content)
			board.wantCost(t, 6, len(content))
			checkReads(t, board.store, name, content)
			board.wantCost(t, 6, len(content))
			// Of the ranges that touch a lost unit, each costs as much from six others.
			bytes := readRanges(t, board.store.File("hdfs://"+name, storage.Pin{}))
			board.wantCost(t, 6, bytes+5*len(dead)*len(content)/6)
		}
	})

	t.Run("a dead DataNode of a replicated file is dialled once", func(t *testing.T) {
		const name, reads = "/costs/replicated", 20
		mini.put(t, name, content[:length], cell)
		for _, dead := range mini.holders(t, name) {
			board := mini.switchboard(t)
			board.cut(dead)
			for range reads {
				checkReads(t, board.store, name, content[:length])
			}
			board.wantCost(t, 1, reads*(length+2<<10))
		}
	})

	const name, block = "/costs/small-blocks", 64 << 10
	content = content[:48*block]
	mini.put(t, name, content, block)

	t.Run("a range of many blocks costs no call", func(t *testing.T) {
		store, calls := mini.countingStore(t)
		file := readOnce(t, store, name, content)
		calls.Store(0)
		storagetest.CheckRange(t, file, content, 5, 40*block)
		wantCalls(t, calls, 0)
	})

	t.Run("a file that has been located costs one call, or none if it may be replaced", func(t *testing.T) {
		store, calls := mini.countingStore(t)
		readOnce(t, store, name, content)
		pin := storagetest.PinOf(t, store, "hdfs://"+name)
		calls.Store(0)
		storagetest.CheckRange(t, store.File("hdfs://"+name, pin), content, block-5, 10)
		wantCalls(t, calls, 1)
		pin.MayBeReplaced = true
		storagetest.CheckRange(t, store.File("hdfs://"+name, pin), content, block-5, 10)
		wantCalls(t, calls, 0)
	})

	t.Run("readers that enter a file at once locate it once", func(t *testing.T) {
		store, calls := mini.countingStore(t)
		checkReads(t, store, name, content) // a store's first read asks for the cluster's settings
		pin := storagetest.PinOf(t, store, "hdfs://"+name)
		pin.MayBeReplaced = true
		calls.Store(0)
		var readers sync.WaitGroup
		for offset := range 20 {
			readers.Go(func() { storagetest.CheckRange(t, store.File("hdfs://"+name, pin), content, offset*block, 10) })
		}
		readers.Wait()
		wantCalls(t, calls, 2)
	})

	t.Run("a late block is truncated and filled again", func(t *testing.T) {
		store := mini.storeWithout(t)
		file, pin := readOnce(t, store, name, content), storagetest.PinOf(t, store, "hdfs://"+name)
		pin.MayBeReplaced = true
		other := mini.storeWithout(t)
		readOnce(t, other, name, content)
		mini.command(t, "dfs -truncate -w", len(content)-1000, name)
		mini.command(t, "dfs -appendToFile", localFile(t, storagetest.RandomBytes(61, 1000)), name)
		for _, file := range []*storage.File{file, other.File("hdfs://"+name, pin)} {
			_, err := file.ReaderAt(t.Context()).ReadAt(make([]byte, 12*block), 36*block)
			if !errors.Is(err, storage.ErrChanged) {
				t.Errorf("got %v", err)
			}
		}
	})
}
