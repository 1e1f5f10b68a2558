package blockio

import (
	"bytes"
	"context"
	"net"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A Relay is the NameNode of one client of the HDFS library, which reads or writes one file. It is
// that client's NamenodeDialFunc.
type Relay func(ctx context.Context, network, address string) (net.Conn, error)

// An answerer takes a call, whose request is the frame's next message.
type answerer func(method string, request rpc.Frame) (proto.Message, error)

func relayTo(answer answerer) Relay {
	return func(context.Context, string, string) (net.Conn, error) { return &relayConn{answer: answer}, nil }
}

// forward is for the calls that need no change.
func (c *Client) forward(ctx context.Context, method string, frame rpc.Frame) (proto.Message, error) {
	if method == "getServerDefaults" {
		defaults, err := c.serverDefaults(ctx)
		if err != nil {
			return nil, err
		}
		// Logging in to DataNodes is left to the function that dials them.
		plain := proto.CloneOf(defaults.GetDefaults())
		plain.EncryptsTransfer = nil
		return &wire.ServerDefaultsResponse{Defaults: plain}, nil
	}
	request, response := &emptypb.Empty{}, &emptypb.Empty{} // they carry any fields
	if err := frame.Next(request); err != nil {
		return nil, err
	}
	return response, c.call(ctx, method, request, response)
}

// A relayConn carries a call out as it is written, which the library does in one piece. A failure
// comes from the next Read, because the library passes only that on as it is.
type relayConn struct {
	answer  answerer
	reply   bytes.Buffer
	failure error
}

func (c *relayConn) Write(message []byte) (int, error) {
	if !bytes.HasPrefix(message, []byte("hrpc")) {
		c.failure = c.serve(message)
	}
	return len(message), nil
}

func (c *relayConn) serve(message []byte) error {
	var header wire.RequestHeader
	var method wire.Method
	frame, err := rpc.ReadFrame(bytes.NewReader(message))
	if err == nil {
		err = frame.Next(&header)
	}
	if err != nil || header.GetCallId() < 0 { // the connection's context has no reply
		return err
	}
	if err := frame.Next(&method); err != nil {
		return err
	}
	response, err := c.answer(method.GetName(), frame)
	if err != nil {
		return err
	}
	reply, err := rpc.EncodeFrame(&wire.ResponseHeader{
		CallId: new(uint32(header.GetCallId())), Status: wire.ResponseHeader_SUCCESS.Enum(),
	}, response)
	c.reply.Write(reply)
	return err
}

func (c *relayConn) Read(into []byte) (int, error) {
	if c.failure != nil {
		return 0, c.failure
	}
	return c.reply.Read(into)
}

func (*relayConn) Close() error                     { return nil }
func (*relayConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (*relayConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (*relayConn) SetDeadline(time.Time) error      { return nil }
func (*relayConn) SetReadDeadline(time.Time) error  { return nil }
func (*relayConn) SetWriteDeadline(time.Time) error { return nil }

// asPlain hides encryption and erasure coding from the library, which is to move the bytes as they are stored.
func asPlain(status *wire.FileStatus) *wire.FileStatus {
	plain := proto.CloneOf(status)
	plain.Encryption, plain.Coding = nil, nil
	return plain
}
