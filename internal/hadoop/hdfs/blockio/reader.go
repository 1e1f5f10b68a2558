package blockio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// A Reader reads replicated blocks, or one unit of an erasure-coded file.
type Reader struct {
	file   *hdfs.FileReader
	client *hdfs.Client
	// lastFault is the outcome of the latest read from a DataNode.
	lastFault error
	failure   error // answers every further read
}

// Open reads the blocks of a layout from their start.
func (c Client) Open(ctx context.Context, layout namenode.Layout) (*Reader, error) {
	reader := &Reader{}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.Dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, &reader.lastFault}, nil
	}
	client, err := c.newLibraryClient(c.NameNode.ReadHandler(ctx, layout), dial)
	if err != nil {
		return nil, err
	}
	file, err := client.Open("/") // the handler answers with the layout, whatever the name
	if err == nil {
		// This makes the library learn how much there is of a file that is being written.
		_, err = file.Read(nil)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			err = nil
		}
	}
	if err != nil {
		_ = client.Close() // the first error is the one to report
		return nil, err
	}
	reader.file, reader.client = file, client
	return reader, nil
}

// Read drops the bytes that came just before a connection broke. The library passes those on as a
// success, though it has not compared them with their checksums.
func (r *Reader) Read(into []byte) (int, error) {
	if r.failure != nil {
		return 0, r.failure
	}
	r.lastFault = nil
	n, err := r.file.Read(into)
	if n > 0 && r.lastFault != nil {
		r.failure = fmt.Errorf("the connection to a DataNode broke: %w", r.lastFault)
		return 0, r.failure
	}
	return n, err
}

// Seek implements [io.Seeker]. It fails only for an offset past the end.
func (r *Reader) Seek(offset int64, whence int) (int64, error) { return r.file.Seek(offset, whence) }

// Close may be called twice.
func (r *Reader) Close() error {
	if r.client == nil {
		return nil
	}
	err := errors.Join(r.file.Close(), r.client.Close())
	r.client = nil // it cannot be closed twice
	return err
}

// A watchedConn notes the outcome of each read.
type watchedConn struct {
	net.Conn
	fault *error
}

func (c watchedConn) Read(into []byte) (n int, _ error) {
	n, *c.fault = c.Conn.Read(into)
	if *c.fault != nil {
		_ = c.Close() // the library goes on to another replica, and would leave it open
	}
	return n, *c.fault
}
