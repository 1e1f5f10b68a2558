package blockio

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func randomBytes(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

// fakeNodes are the DataNodes "near" and "far", which both have one block.
type fakeNodes struct {
	content     []byte
	kind        wire.Checksums_Kind
	chunkBytes  int
	packetBytes int
	// keepAlive is how long they wait for another request.
	keepAlive time.Duration

	mu sync.Mutex
	// unreachable has the error of dialling a node, and tamper changes an answer of the near one.
	unreachable map[string]error
	tamper      func(answer []byte) []byte
	dialled     []string
}

func withFakeNodes(t *testing.T, check func(*testing.T, *fakeNodes, *Client)) {
	synctest.Test(t, func(t *testing.T) { // it fails if a connection is left open
		nodes := &fakeNodes{
			content: randomBytes(400_007), kind: wire.Checksums_CRC32C, chunkBytes: 512, packetBytes: 64 << 10,
			keepAlive: time.Hour, unreachable: map[string]error{},
		}
		client := &Client{Dial: nodes.dial}
		defer client.Close()
		check(t, nodes, client)
	})
}

func (n *fakeNodes) dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := strings.TrimSuffix(address, ":0")
	n.dialled = append(n.dialled, name)
	if err := n.unreachable[name]; err != nil {
		return nil, err
	}
	ours, theirs := net.Pipe()
	go n.serve(theirs, name)
	return ours, nil
}

func (n *fakeNodes) serve(conn net.Conn, name string) {
	defer conn.Close() //nolint:errcheck // it has served
	for requests := bufio.NewReader(conn); ; {
		var request wire.ReadBlockRequest
		_ = conn.SetReadDeadline(time.Now().Add(n.keepAlive))
		if _, err := requests.Discard(3); err != nil || protodelim.UnmarshalFrom(requests, &request) != nil {
			return
		}
		answer := n.answer(int(request.GetOffset()), int(request.GetOffset()+request.GetLength()))
		sent := answer
		if n.tamper != nil && name == "near" {
			sent = n.tamper(answer)
		}
		if _, err := conn.Write(sent); err != nil || len(sent) < len(answer) ||
			protodelim.UnmarshalFrom(requests, &wire.TransferResponse{}) != nil {
			return
		}
	}
}

func (n *fakeNodes) answer(from, to int) []byte {
	from -= from % n.chunkBytes
	to = min((to+n.chunkBytes-1)/n.chunkBytes*n.chunkBytes, len(n.content))
	var response bytes.Buffer
	_, _ = protodelim.MarshalTo(&response, &wire.TransferResponse{
		Status: wire.TransferResponse_SUCCESS.Enum(),
		Reading: &wire.TransferResponse_Reading{
			Offset: new(uint64(from)), Checksums: &wire.Checksums{Kind: &n.kind, ChunkBytes: new(uint32(n.chunkBytes))},
		},
	})
	tables := []*crc32.Table{nil, crc32.IEEETable, crc32.MakeTable(crc32.Castagnoli)}
	answer := response.Bytes()
	for data := range slices.Chunk(n.content[from:to], n.packetBytes) {
		sums := plainChecksums(nil, checksummer{tables[n.kind], n.chunkBytes}, data)
		answer = slices.Concat(appendPacketHeader(answer, int64(from), 0, false, len(sums), len(data)), sums, data)
		from += len(data)
	}
	return appendPacketHeader(answer, int64(from), 0, true, 0, 0)
}

func (n *fakeNodes) block() namenode.Block {
	return namenode.BlockOf(&wire.LocatedBlock{
		Block: &wire.Block{Id: new(uint64(7)), Size: new(uint64(len(n.content)))},
		Nodes: []*wire.DataNode{
			{Address: &wire.DataNode_Address{Ip: new("near")}}, {Address: &wire.DataNode_Address{Ip: new("far")}},
		},
	})
}

// read takes a range in reads of a size, and requires that whatever comes is right.
func (n *fakeNodes) read(t *testing.T, client *Client, from, to, atOnce int) error {
	t.Helper()
	var got bytes.Buffer
	reader := client.Open(t.Context(), n.block(), int64(from), int64(to))
	_, err := io.CopyBuffer(struct{ io.Writer }{&got}, reader, make([]byte, atOnce))
	if !bytes.HasPrefix(n.content[from:to], got.Bytes()) || err == nil && got.Len() < to-from {
		t.Fatalf("from %d to %d, %d at a time: got wrong bytes", from, to, atOnce)
	}
	return errors.Join(err, reader.Close())
}

// wantDials reads the block, and checks which connections have been tried since its last call.
func (n *fakeNodes) wantDials(t *testing.T, client *Client, want ...string) {
	t.Helper()
	if err := n.read(t, client, 0, len(n.content), 100_000); err != nil {
		t.Error(err)
	}
	if !slices.Equal(n.dialled, want) {
		t.Errorf("dialled %v, want %v", n.dialled, want)
	}
	n.dialled = nil
}

func TestAnyRangesComeOverOneConnection(t *testing.T) {
	for _, shape := range []struct {
		kind          wire.Checksums_Kind
		chunk, packet int
	}{
		{wire.Checksums_CRC32C, 512, 64 << 10},
		{wire.Checksums_CRC32C, 512, 4 << 10},
		{wire.Checksums_CRC32, 100, 200_000},
		{wire.Checksums_CRC32C, 40_000, 40_000},
		{wire.Checksums_NONE, 512, 64 << 10},
	} {
		withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
			nodes.kind, nodes.chunkBytes, nodes.packetBytes = shape.kind, shape.chunk, shape.packet
			nodes.content = nodes.content[:140_007]
			edges := []int{0, 511, 512, 64<<10 + 1, len(nodes.content) - 1, len(nodes.content)}
			for i, from := range edges {
				for _, to := range edges[i:] {
					for _, atOnce := range []int{77, 512, 20_001, 200_000} {
						if err := nodes.read(t, client, from, to, atOnce); err != nil {
							t.Fatalf("%v from %d to %d: %v", shape, from, to, err)
						}
					}
				}
			}
			nodes.wantDials(t, client, "near")
		})
	}
}

func TestAnAbandonedRangeSavesItsConnectionOnlyIfLittleIsLeft(t *testing.T) {
	withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
		abandon := func(end int64) {
			reader := client.Open(t.Context(), nodes.block(), 0, end)
			if _, err := reader.Read(make([]byte, 700)); errors.Join(err, reader.Close(), reader.Close()) != nil {
				t.Error(err)
			}
		}
		abandon(maxLeftoverBytes)
		nodes.wantDials(t, client, "near")
		abandon(maxLeftoverBytes + 1000)
		nodes.wantDials(t, client, "near")
	})
}

func TestAnIdleConnectionMayBeClosedByEitherSide(t *testing.T) {
	for _, keepAlive := range []time.Duration{time.Second, time.Hour} {
		withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
			nodes.keepAlive = keepAlive
			nodes.wantDials(t, client, "near")
			time.Sleep(min(keepAlive, maxIdleTime) + time.Millisecond)
			nodes.wantDials(t, client, "near")
		})
	}
}

func TestNoDamageToAnAnswerGivesAWrongByte(t *testing.T) {
	withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, _ *Client) {
		nodes.packetBytes, nodes.keepAlive = 1024, time.Second
		for at := range len(nodes.answer(100, 1500)) {
			for _, tamper := range []func([]byte) []byte{
				func(answer []byte) []byte { return answer[:at] },
				func(answer []byte) []byte { answer[at] ^= 1 << (at % 8); return answer },
			} {
				client := &Client{Dial: nodes.dial}
				nodes.tamper = tamper
				if err := nodes.read(t, client, 100, 1500, 4096); err != nil {
					t.Fatalf("after damage at %d, the other replica was not used: %v", at, err)
				}
				client.Close()
				synctest.Wait()
			}
		}
	})
}

func TestADeadNodeIsAvoidedForAWhile(t *testing.T) {
	for cause, lasts := range map[error]time.Duration{syscall.ECONNREFUSED: downTime, os.ErrDeadlineExceeded: silentTime} {
		withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
			nodes.unreachable["near"] = cause
			nodes.wantDials(t, client, "near", "far")
			delete(nodes.unreachable, "near")
			time.Sleep(lasts - time.Second)
			nodes.wantDials(t, client, "far")
			time.Sleep(time.Second)
			nodes.wantDials(t, client, "near")
		})
	}
}

func TestADeadNodeIsTriedWhenNoOtherIsLeft(t *testing.T) {
	withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
		nodes.unreachable = map[string]error{"near": syscall.ECONNREFUSED, "far": syscall.ECONNREFUSED}
		err := nodes.read(t, client, 0, 10, 10)
		if !errors.Is(err, syscall.ECONNREFUSED) || !strings.Contains(err.Error(), "blk_7: the DataNode at far") ||
			!client.SeemsLost(nodes.block()) {
			t.Errorf("got %v", err)
		}
		nodes.dialled = nil
		delete(nodes.unreachable, "far")
		nodes.wantDials(t, client, "near", "far")
		if client.SeemsLost(nodes.block()) {
			t.Error("a DataNode that has answered still seems dead")
		}
	})
}

func TestACancelledReadEndsAndBlamesNoNode(t *testing.T) {
	withFakeNodes(t, func(t *testing.T, nodes *fakeNodes, client *Client) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		nodes.tamper = func(answer []byte) []byte {
			<-ctx.Done()
			synctest.Wait()
			return answer
		}
		reader := client.Open(ctx, nodes.block(), 0, 10)
		if _, err := reader.Read(make([]byte, 10)); !errors.Is(err, ctx.Err()) || err == nil {
			t.Errorf("got %v", err)
		}
		if client.dead.has("near:0") || client.dead.has("far:0") {
			t.Error("a DataNode seems dead")
		}
	})
}
