package blockio

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// ask makes a request of a DataNode, and notes whether that is alive. The caller takes over the connection.
func (c *Client) ask(
	ctx context.Context, address string, what operation, request proto.Message,
) (*conn, *wire.TransferResponse, error) {
	from, response, err := c.askOnAny(ctx, address, what, request)
	switch {
	case isAnswer(what, err):
		c.dead.remove(address)
	case ctx.Err() == nil && what != writeBlock: // a write also fails if a later DataNode of its pipeline is dead
		c.dead.add(address, err)
	}
	return from, response, err
}

// isAnswer says that a request's outcome comes from a live DataNode. One that lacks a replica refuses to read it, but
// hangs up if it is asked for its checksum.
func isAnswer(what operation, err error) bool {
	return err == nil || isRefusal(err) || what == blockChecksum && errors.Is(err, io.ErrUnexpectedEOF)
}

func (c *Client) askOnAny(
	ctx context.Context, address string, what operation, request proto.Message,
) (*conn, *wire.TransferResponse, error) {
	// A DataNode hangs up after any other operation, which would so take a connection away from the reads.
	if what == readBlock {
		if idle := c.idle.take(address); idle != nil {
			response, err := idle.askOrClose(ctx, what, request)
			// Any other error may only mean that the DataNode had stopped waiting.
			if err == nil || isRefusal(err) || isTimeout(err) {
				return idle.conn, response, err
			}
		}
	}
	dialled, err := c.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	fresh := &idleConn{conn: &conn{Conn: dialled, address: address}}
	response, err := fresh.askOrClose(ctx, what, request)
	return fresh.conn, response, err
}

func (c *idleConn) askOrClose(
	ctx context.Context, what operation, request proto.Message,
) (response *wire.TransferResponse, err error) {
	defer closeWith(ctx, c.conn)()
	if c.leftover != nil {
		err = c.leftover.finish()
	}
	if err == nil {
		response, err = c.ask(what, request)
	}
	if err != nil {
		_ = c.Close() // the first error is the one to report
	}
	return response, err
}

// closeWith has the end of ctx close a connection, and so interrupt what waits on it.
func closeWith(ctx context.Context, open *conn) (unwatch func() bool) {
	return context.AfterFunc(ctx, func() { _ = open.Close() })
}

func isRefusal(err error) bool {
	_, isRefused := errors.AsType[refusal](err)
	return isRefused
}

func atDataNode(address string, err error) error {
	return fmt.Errorf("the DataNode at %s: %w", address, err)
}
