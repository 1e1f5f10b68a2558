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

// A blockReader reads replicated blocks.
type blockReader struct {
	*hdfs.FileReader
	client *hdfs.Client
	// lastFault is the outcome of the latest read from a DataNode.
	lastFault error
	failure   error // answers every further read
}

func (c *Cluster) openBlocks(ctx context.Context, layout namenode.Layout) (*blockReader, error) {
	reader, options := &blockReader{}, c.DataNodes
	options.DatanodeDialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.DataNodes.DatanodeDialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, &reader.lastFault}, nil
	}
	client, err := newClient(options, c.NameNode.Reading(ctx, layout))
	if err != nil {
		return nil, err
	}
	file, err := client.Open("/")
	if err == nil {
		// This makes it learn how much there is of a file that is being written.
		_, err = file.Read(nil)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			err = nil
		}
	}
	if err != nil {
		_ = client.Close() // the first error is the one to report
		return nil, err
	}
	reader.FileReader, reader.client = file, client
	return reader, nil
}

// Read drops the bytes that came just before a connection broke. The library passes those on as a
// success, though it has not compared them with their checksums.
func (r *blockReader) Read(into []byte) (int, error) {
	if r.failure != nil {
		return 0, r.failure
	}
	r.lastFault = nil
	n, err := r.FileReader.Read(into)
	if n > 0 && r.lastFault != nil {
		r.failure = fmt.Errorf("the connection to a DataNode broke: %w", r.lastFault)
		return 0, r.failure
	}
	return n, err
}

func (r *blockReader) Close() error {
	if r.client == nil {
		return nil
	}
	err := errors.Join(r.FileReader.Close(), r.client.Close())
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
