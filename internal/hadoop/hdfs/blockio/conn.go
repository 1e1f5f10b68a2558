package blockio

import (
	"errors"
	"fmt"
	"io"
	"net"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	transferVersion = 28
	// connBufferBytes serves small reads, and the 4 KiB packets of an encrypted connection.
	connBufferBytes = 16 << 10
)

type operation byte

const (
	writeBlock    operation = 80
	readBlock     operation = 81
	blockChecksum operation = 85
)

// A conn is a connection to a DataNode. It buffers little, so that most bytes go straight to where they are wanted.
type conn struct {
	net.Conn
	address string
	unread  []byte // within buffer
	buffer  [connBufferBytes]byte
}

// A refusal is the answer of a DataNode that is alive, but will not do as it was asked.
type refusal struct{ response *wire.TransferResponse }

func (r refusal) Error() string {
	if failed := r.response.GetFailedNode(); failed != "" {
		return fmt.Sprintf("it answers %v for the DataNode at %s", r.response.GetStatus(), failed)
	}
	return fmt.Sprintf("it answers %v: %s", r.response.GetStatus(), r.response.GetMessage())
}

// send writes a message after a prefix. It does so in one piece, since a login needs the token in a request.
func (c *conn) send(prefix []byte, message proto.Message) error {
	encoded, err := proto.Marshal(message)
	if err == nil {
		_, err = c.Write(protowire.AppendBytes(prefix, encoded))
	}
	return err
}

// ask sends a request, and reads the answer.
func (c *conn) ask(what operation, request proto.Message) (*wire.TransferResponse, error) {
	if err := c.send([]byte{0, transferVersion, byte(what)}, request); err != nil {
		return nil, err
	}
	response := &wire.TransferResponse{}
	if err := protodelim.UnmarshalFrom(c, response); err != nil {
		return nil, err
	}
	if response.Status == nil || response.GetStatus() != wire.TransferResponse_SUCCESS {
		return nil, refusal{response}
	}
	return response, nil
}

// Read fills all of into, or fails.
func (c *conn) Read(into []byte) (int, error) {
	if err := c.readBuffered(into, connBufferBytes); err != nil {
		return 0, err
	}
	return len(into), nil
}

func (c *conn) ReadByte() (byte, error) {
	var one [1]byte
	err := c.readBuffered(one[:], connBufferBytes)
	return one[0], err
}

// readBuffered fills into through the buffer, into which it reads at most so many bytes at a time.
func (c *conn) readBuffered(into []byte, atOnce int) error {
	for {
		into = into[c.take(into):]
		if len(into) == 0 {
			return nil
		}
		n, err := c.receive(c.buffer[:atOnce])
		if err != nil {
			return err
		}
		c.unread = c.buffer[:n]
	}
}

// readDirect fills the first size bytes of into. The rest of into is scratch space, where the start of the next packet
// can arrive in the same system call. That space must not be larger than the buffer.
func (c *conn) readDirect(into []byte, size int) error {
	filled := c.take(into[:size])
	if size-filled < connBufferBytes/2 {
		return c.readBuffered(into[filled:size], connBufferBytes)
	}
	for filled < size {
		n, err := c.receive(into[filled:])
		if err != nil {
			return err
		}
		filled += n
	}
	c.unread = append(c.buffer[:0], into[size:filled]...)
	return nil
}

func (c *conn) take(into []byte) int {
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	return n
}

func (c *conn) receive(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	switch {
	case n > 0:
		return n, nil
	case errors.Is(err, io.EOF): // only packets say where a block ends
		return 0, io.ErrUnexpectedEOF
	}
	return 0, err
}
