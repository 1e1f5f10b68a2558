package blockio

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// answering returns a client whose DataNodes each take a request, and then do as the test says and hang up. Those that
// it leaves out refuse connections.
func answering(answers map[string]func(io.Writer)) *Client {
	return &Client{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		answer := answers[strings.TrimSuffix(address, ":0")]
		if answer == nil {
			return nil, syscall.ECONNREFUSED
		}
		ours, theirs := net.Pipe()
		go func() {
			_, _ = theirs.Read(make([]byte, connBufferBytes))
			answer(theirs)
			_ = theirs.Close() // it has served
		}()
		return ours, nil
	}}
}

func agree(to io.Writer) {
	_, _ = protodelim.MarshalTo(to, &wire.TransferResponse{Status: wire.TransferResponse_SUCCESS.Enum()})
}

func TestAStaleReplicaCannotVouchForOneThatHasChanged(t *testing.T) {
	client := answering(map[string]func(io.Writer){"near": func(io.Writer) {}, "far": agree})
	if err := client.CheckStamp(t.Context(), new(fakeNodes).block()); err == nil {
		t.Error("the block is confirmed")
	}
	if client.dead.has("near:0") {
		t.Error("the DataNode that lacks the stamp seems dead")
	}
}

func TestAnotherReplicaVouchesForOneThatCannotBeRead(t *testing.T) {
	client := answering(map[string]func(io.Writer){"far": agree})
	if err := client.CheckStamp(t.Context(), new(fakeNodes).block()); err != nil || !client.dead.has("near:0") {
		t.Errorf("got %v, and the near DataNode seems dead: %v", err, client.dead.has("near:0"))
	}
}

func TestAStalledPipelineKeepsNoReadFromItsFirstNode(t *testing.T) {
	ours, _ := net.Pipe()
	_ = ours.SetDeadline(time.Now())
	client := &Client{Dial: func(context.Context, string, string) (net.Conn, error) { return ours, nil }}
	_, _, err := client.ask(t.Context(), "near:0", writeBlock, &wire.WriteBlockRequest{})
	if !os.IsTimeout(err) || client.dead.has("near:0") {
		t.Errorf("got %v, and the DataNode seems dead: %v", err, client.dead.has("near:0"))
	}
}

func TestARefusedWriteNamesTheNodeThatFailed(t *testing.T) {
	const answer = "\x0c\x08\x01\x12\x08far:9866" // as Hadoop encodes ERROR, with a first bad link
	client := answering(map[string]func(io.Writer){"near": func(to io.Writer) { _, _ = io.WriteString(to, answer) }})
	_, _, err := client.ask(t.Context(), "near:0", writeBlock, &wire.WriteBlockRequest{})
	if err == nil || !strings.Contains(err.Error(), "far:9866") {
		t.Errorf("got %v", err)
	}
}
