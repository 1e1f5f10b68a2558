package blockio

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A fakeReceiver is a pipeline of two DataNodes. It acknowledges a packet only when the test lets it.
type fakeReceiver struct {
	stored     []byte
	isFinal    bool
	heartbeats atomic.Int32
	// statuses has the second DataNode's status for each acknowledgement. Once it is closed, all succeed.
	statuses chan uint32
}

func startReceiver(t *testing.T) (*fakeReceiver, *upload) {
	ours, theirs := net.Pipe()
	receiver, numbers := &fakeReceiver{statuses: make(chan uint32)}, make(chan int64, 100)
	go receiver.receive(t, theirs, numbers)
	go func() {
		for number := range numbers {
			ack := &wire.PacketAck{Number: &number, Statuses: []uint32{0, <-receiver.statuses}}
			_, _ = protodelim.MarshalTo(theirs, ack)
		}
	}()
	started := newUpload(t.Context(), &conn{Conn: ours}, []string{"first", "second"})
	t.Cleanup(started.close)
	return receiver, started
}

func (r *fakeReceiver) receive(t *testing.T, from io.Reader, numbers chan<- int64) {
	defer close(numbers)
	for {
		var prefix [packetPrefixBytes]byte
		if _, err := io.ReadFull(from, prefix[:]); err != nil {
			return
		}
		headerBytes := int(binary.BigEndian.Uint16(prefix[4:]))
		packet := make([]byte, headerBytes+int(binary.BigEndian.Uint32(prefix[:]))-4)
		var header wire.PacketHeader
		if _, err := io.ReadFull(from, packet); err != nil || proto.Unmarshal(packet[:headerBytes], &header) != nil {
			t.Error("a packet is malformed")
			return
		}
		dataAt := len(packet) - int(header.GetDataBytes())
		if header.GetNumber() == heartbeatNumber {
			r.heartbeats.Add(1)
		} else if header.GetOffset() != int64(len(r.stored)) ||
			!bytes.Equal(packet[headerBytes:dataAt], plainChecksums(nil, usualChecksummer(), packet[dataAt:])) {
			t.Errorf("packet %d is wrong", header.GetNumber())
		}
		r.stored, r.isFinal = append(r.stored, packet[dataAt:]...), header.GetIsLast()
		numbers <- header.GetNumber()
	}
}

func TestAnUploadKeepsWithinWhatItsWriterCanSendAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		receiver, upload := startReceiver(t)
		content, done := randomBytes(2*MaxUnsafeBytes+77), make(chan error)
		go func() {
			_ = upload.write(content) // finish reports that too
			done <- upload.finish()
		}()
		synctest.Wait()
		if got := len(receiver.stored); got != maxUnacknowledged*packetBytes {
			t.Errorf("%d bytes were sent before any acknowledgement", got)
		}
		for range len(content) / packetBytes {
			receiver.statuses <- 0
		}
		synctest.Wait()
		if !bytes.Equal(receiver.stored, content) || receiver.isFinal {
			t.Errorf("before the last acknowledgement: %d bytes, final: %v", len(receiver.stored), receiver.isFinal)
		}
		close(receiver.statuses)
		if err := <-done; err != nil || !receiver.isFinal {
			t.Errorf("got %v, final: %v", err, receiver.isFinal)
		}
	})
}

func TestAPausedUploadSendsHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		receiver, upload := startReceiver(t)
		close(receiver.statuses)
		content := randomBytes(packetBytes + 5)
		_ = upload.write(content) // finish reports that too
		time.Sleep(3*heartbeatInterval + time.Second)
		err := upload.finish()
		if beats := receiver.heartbeats.Load(); err != nil || beats != 3 || !bytes.Equal(receiver.stored, content) {
			t.Errorf("got %v after %d heartbeats", err, beats)
		}
	})
}

func TestAnUploadFailsIfAnyDataNodeDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		receiver, upload := startReceiver(t)
		go func() { receiver.statuses <- uint32(wire.TransferResponse_ERROR) }()
		_ = upload.write([]byte("rows")) // finish reports that too
		if err := upload.finish(); err == nil || !strings.Contains(err.Error(), "second") || receiver.isFinal {
			t.Errorf("got %v, final: %v", err, receiver.isFinal)
		}
	})
}
