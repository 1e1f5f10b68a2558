package blockio

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	// packetBytes is four times Hadoop's own, since a DataNode's cost is largely for each packet.
	packetBytes = 256 << 10
	// maxUnacknowledged is how many packets may be on their way through the DataNodes.
	maxUnacknowledged = 14
	// headRoom holds what comes before a packet's data.
	headRoom = 64 + packetBytes/usualChunkBytes*checksumBytes

	// A DataNode gives up on a writer that is silent for a minute.
	heartbeatInterval = 20 * time.Second
	heartbeatNumber   = -1
)

type packetBuffer [headRoom + packetBytes]byte

var packetBuffers = sync.Pool{New: func() any { return new(packetBuffer) }}

// An upload sends a new block to the first of its DataNodes, which passes it on to the others.
type upload struct {
	conn    *conn
	nodes   []string
	unwatch func() bool

	// mu keeps heartbeats apart from the writer's calls.
	mu        sync.Mutex
	heartbeat *time.Timer
	failure   error // answers every further call
	// packet has filled bytes of data, which belong at offset in the block.
	packet *packetBuffer
	filled int
	offset int64
	// sent and acknowledged count packets.
	sent, acknowledged int64
}

func (c *Client) startUpload(ctx context.Context, lease *namenode.Lease, block namenode.Block) (*upload, error) {
	nodes := c.addressesOf(block)
	if len(nodes) == 0 {
		return nil, errors.New("the NameNode has chosen no DataNode")
	}
	request, err := writeRequest(lease, block)
	if err != nil {
		return nil, err
	}
	to, _, err := c.ask(ctx, nodes[0], writeBlock, request)
	if err != nil {
		return nil, atDataNode(nodes[0], err)
	}
	return newUpload(ctx, to, nodes), nil
}

func writeRequest(lease *namenode.Lease, block namenode.Block) (*wire.WriteBlockRequest, error) {
	access, err := block.Access(lease.Status().BlockBytes()) // DataNodes reserve so much
	if err != nil {
		return nil, err
	}
	nodes := block.Nodes()
	request := &wire.WriteBlockRequest{
		Header: &wire.ClientAccess{Access: access, Client: new(lease.Holder())},
		Stage:  wire.WriteBlockRequest_CREATE.Enum(), NodeCount: new(uint32(len(nodes))),
		LeastReceived: new(uint64(0)), MostReceived: new(uint64(0)), LatestStamp: new(uint64(0)),
		Checksums: &wire.Checksums{Kind: wire.Checksums_CRC32C.Enum(), ChunkBytes: new(uint32(usualChunkBytes))},
	}
	for _, node := range nodes[1:] {
		encoded, err := node.Encode()
		if err != nil {
			return nil, err
		}
		request.FurtherNodes = append(request.FurtherNodes, encoded)
	}
	request.ProtoReflect().SetUnknown(storageFields(lease.Storages()))
	return request, nil
}

func newUpload(ctx context.Context, to *conn, nodes []string) *upload {
	started := &upload{conn: to, nodes: nodes, unwatch: closeWith(ctx, to), packet: packetBuffers.Get().(*packetBuffer)}
	started.mu.Lock()
	defer started.mu.Unlock()
	started.heartbeat = time.AfterFunc(heartbeatInterval, started.beat)
	return started
}

func (u *upload) write(data []byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	for len(data) > 0 && u.failure == nil {
		n := copy(u.packet[headRoom+u.filled:], data)
		data = data[n:]
		u.filled += n
		if u.filled == packetBytes {
			u.sendPacket(false)
			u.awaitAcks(maxUnacknowledged - 1)
		}
	}
	return u.failure
}

// finish returns once all DataNodes have the whole block.
func (u *upload) finish() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.filled > 0 {
		u.sendPacket(false)
	}
	// The last packet has each DataNode finalise its replica, which none may do before all have the data.
	u.awaitAcks(0)
	u.sendPacket(true)
	u.awaitAcks(0)
	u.heartbeat.Stop()
	return u.failure
}

func (u *upload) close() {
	u.unwatch()
	_ = u.conn.Close() // finish has reported what matters
	u.mu.Lock()
	defer u.mu.Unlock()
	u.heartbeat.Stop()
	packetBuffers.Put(u.packet)
	u.packet, u.failure = nil, net.ErrClosed
}

// beat keeps the connection alive. It takes the answer, since those of a long pause would fill the socket.
func (u *upload) beat() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.failure != nil {
		return
	}
	_, err := u.conn.Write(appendPacketHeader(nil, 0, heartbeatNumber, false, 0, 0))
	u.noteFault(err)
	for isAnswered := false; !isAnswered && u.failure == nil; {
		isAnswered = u.readAck() == heartbeatNumber
	}
	u.heartbeat.Reset(heartbeatInterval)
}

func (u *upload) sendPacket(isLast bool) {
	if u.failure != nil {
		return
	}
	sums := usualChecksummer()
	data, sumsBytes := u.packet[headRoom:][:u.filled], sums.sizeFor(u.filled)
	sums.compute(u.packet[headRoom-sumsBytes:headRoom], data)
	header := appendPacketHeader(nil, u.offset, u.sent, isLast, sumsBytes, u.filled)
	whole := u.packet[headRoom-sumsBytes-len(header) : headRoom+u.filled]
	copy(whole, header)
	_, err := u.conn.Write(whole)
	u.noteFault(err)
	u.offset += int64(u.filled)
	u.filled = 0
	u.sent++
}

// appendPacketHeader adds what comes before a packet's checksums. download.go has the layout.
func appendPacketHeader(to []byte, offset, number int64, isLast bool, checksumsBytes, dataBytes int) []byte {
	header := &wire.PacketHeader{Offset: &offset, Number: &number, IsLast: &isLast, DataBytes: new(int32(dataBytes))}
	to = binary.BigEndian.AppendUint32(to, uint32(4+checksumsBytes+dataBytes))
	to = binary.BigEndian.AppendUint16(to, uint16(proto.Size(header)))
	to, _ = proto.MarshalOptions{}.MarshalAppend(to, header) // numbers cannot fail to be encoded
	return to
}

// awaitAcks waits until at most so many packets are unacknowledged.
func (u *upload) awaitAcks(atMost int64) {
	for u.sent-u.acknowledged > atMost && u.failure == nil {
		u.readAck()
	}
}

func (u *upload) readAck() (number int64) {
	var ack wire.PacketAck
	if err := protodelim.UnmarshalFrom(u.conn, &ack); err != nil {
		u.noteFault(err)
		return 0
	}
	for i, status := range ack.GetStatuses() {
		if status != uint32(wire.TransferResponse_SUCCESS) {
			u.failure = atDataNode(u.nodes[min(i, len(u.nodes)-1)],
				fmt.Errorf("it has not stored a packet (%v)", wire.TransferResponse_Status(status)))
			return 0
		}
	}
	switch {
	case ack.GetNumber() == heartbeatNumber:
	case ack.GetNumber() == u.acknowledged && len(ack.GetStatuses()) == len(u.nodes):
		u.acknowledged++
	default:
		u.noteFault(errors.New("its acknowledgement is not the one that is due"))
	}
	return ack.GetNumber()
}

func (u *upload) noteFault(err error) {
	if err != nil {
		u.failure = atDataNode(u.nodes[0], err)
	}
}
