package blockio

import (
	"bytes"
	"net"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A relayConn poses as the library's connection to a NameNode. It carries out each call during the Write, since
// the library writes a call in one piece. A failure is returned by the next Read, because the library passes only
// a read's error on unchanged.
type relayConn struct {
	answer  namenode.Handler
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
