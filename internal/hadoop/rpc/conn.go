package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	// "hrpc", the version, the service class, and the announcement of a SASL negotiation.
	preamble = "hrpc\x09\x00\xdf"

	callIDContext = -3
	callIDSASL    = -33

	protocolVersion = 1
	dialTimeout     = 10 * time.Second
)

// conn is a connection with at most one call in flight.
type conn struct {
	socket net.Conn
	// stream is the socket, under the protection that the login has agreed on.
	stream   io.ReadWriter
	protocol string
	clientID []byte
}

type call struct {
	id, retries       int32
	method            string
	request, response proto.Message
}

func dial(ctx context.Context, address string, service Service, clientID []byte) (*conn, error) {
	c, err := dialAs(ctx, service.Login(), address, service, clientID)
	if !errors.Is(err, errTicketRefused) {
		return c, err
	}
	// The server may have a new key. The ticket has been dropped, so this gets another, or takes the token.
	login := service.Login()
	if login.Token != nil {
		login.Kerberos = nil
	}
	return dialAs(ctx, login, address, service, clientID)
}

func dialAs(ctx context.Context, login Login, address string, service Service, clientID []byte) (*conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, stream: socket, protocol: service.Protocol, clientID: clientID}
	defer context.AfterFunc(ctx, c.close)()
	if err := c.logIn(ctx, address, login, service.Policy); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() {
	_ = c.socket.Close() // Nothing unsent matters once a connection is abandoned.
}

func (c *conn) call(ctx context.Context, current call) error {
	defer context.AfterFunc(ctx, c.close)()
	header := c.header(current.id)
	header.RetryCount = &current.retries
	method := &wire.Method{Name: &current.method, Protocol: &c.protocol, ProtocolVersion: proto.Uint64(protocolVersion)}
	if err := c.send(header, method, current.request); err != nil {
		return err
	}
	return c.receive(current.id, current.response)
}

func (c *conn) header(callID int32) *wire.RequestHeader {
	return &wire.RequestHeader{
		Kind:      wire.RequestHeader_PROTOBUF.Enum(),
		Operation: wire.RequestHeader_FINAL_PACKET.Enum(),
		CallId:    &callID,
		ClientId:  c.clientID,
	}
}

func (c *conn) send(messages ...proto.Message) error {
	frame, err := EncodeFrame(messages...)
	if err != nil {
		return err
	}
	_, err = c.stream.Write(frame)
	return err
}

func (c *conn) receive(callID int32, response proto.Message) error {
	frame, err := ReadFrame(c.stream)
	if err != nil {
		return err
	}
	var header wire.ResponseHeader
	if err := frame.Next(&header); err != nil {
		return err
	}
	// The status comes first, because a refused login is reported under an id of its own.
	if header.GetStatus() != wire.ResponseHeader_SUCCESS {
		exception := NewRemoteError(header.GetExceptionClass(), header.GetErrorMessage())
		exception.fatal = header.GetStatus() != wire.ResponseHeader_ERROR || int32(header.GetCallId()) != callID
		return exception
	}
	if got := int32(header.GetCallId()); got != callID {
		return fmt.Errorf("%w: it answers call %d instead of %d", errMalformed, got, callID)
	}
	return frame.Next(response)
}
