package datanode

import (
	"fmt"
	"io"
	"net"
)

// A securedConn logs in when it is first written to, since the request holds the block's token.
type securedConn struct {
	net.Conn
	logIn  func(request []byte) (io.ReadWriter, error)
	stream io.ReadWriter
}

func (c *securedConn) Write(data []byte) (int, error) {
	if c.stream == nil {
		stream, err := c.logIn(data)
		if err != nil {
			_ = c.Close() // the first error is the one to report
			return 0, fmt.Errorf("cannot log in to the DataNode at %s: %w", c.RemoteAddr(), err)
		}
		c.stream = stream
	}
	return c.stream.Write(data)
}

func (c *securedConn) Read(into []byte) (int, error) {
	if c.stream == nil {
		return 0, net.ErrClosed
	}
	return c.stream.Read(into)
}

// An unprotectedConn is a plain connection to a DataNode that probably wants a login. Such a DataNode closes the
// connection without an answer, so the read error gets a hint.
type unprotectedConn struct {
	net.Conn
	hasAnswered bool
}

func (c *unprotectedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.hasAnswered = c.hasAnswered || n > 0
	if err != nil && !c.hasAnswered {
		err = fmt.Errorf("%w; if the cluster sets %s, so must this configuration", err, protectionKey)
	}
	return n, err
}
