package storage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoopconf"
)

const (
	dialTimeout = 20 * time.Second
	// silenceTimeout is how long a NameNode or DataNode may keep one read or write waiting.
	silenceTimeout = 60 * time.Second
)

var errErasureCoded = errors.New("the file is erasure-coded, which Treadle cannot read; copy it to a replicated folder")

type hdfsBackend struct{ client *hdfs.Client }

func connectHDFS(conf hadoopconf.Conf, authority, user string) (backend, error) {
	addresses := conf.NameNodes(authority)
	if len(addresses) == 0 {
		return nil, errors.New("no NameNode is configured; set HADOOP_CONF_DIR, or write the path as hdfs://HOST:PORT/PATH")
	}
	if conf.UsesKerberos() {
		return nil, errors.New("this cluster requires Kerberos, which Treadle does not support")
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	// hdfs.New would insist on a delegation token in any container, even on a cluster without them.
	client, err := hdfs.NewClient(hdfs.ClientOptions{
		Addresses:            addresses,
		User:                 user,
		UseDatanodeHostname:  conf.Get("dfs.client.use.datanode.hostname") == "true",
		NamenodeDialFunc:     dialer.DialContext,
		NamenodeReadTimeout:  silenceTimeout,
		NamenodeWriteTimeout: silenceTimeout,
		DatanodeDialFunc: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return newDataNodeConn(conn), nil
		},
	})
	if err == nil {
		// The client caches these without a lock, so they are fetched before it is shared.
		if _, err = client.ServerDefaults(); err != nil {
			_ = client.Close() // the first error is the one to report
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the NameNode at %s: %w", strings.Join(addresses, " or "), err)
	}
	return hdfsBackend{client}, nil
}

func (h hdfsBackend) stat(name string) (fs.FileInfo, error)      { return h.client.Stat(name) }
func (h hdfsBackend) readDir(name string) ([]fs.FileInfo, error) { return h.client.ReadDir(name) }
func (h hdfsBackend) rename(from, to string) error               { return h.client.Rename(from, to) }
func (h hdfsBackend) removeAll(name string) error                { return h.client.RemoveAll(name) }
func (h hdfsBackend) close() error                               { return h.client.Close() }

func (h hdfsBackend) mkdirAll(name string, mode fs.FileMode) error {
	return h.client.MkdirAll(name, mode)
}

func (hdfsBackend) isTransient(err error) bool {
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errErasureCoded)
}

func (h hdfsBackend) open(name string, offset int64) (io.ReadCloser, error) {
	file, err := h.client.Open(name)
	if err != nil {
		return nil, err
	}
	// The client would take the stripes for the file's bytes.
	if status, ok := file.Stat().Sys().(*hdfs.FileStatus); ok && status.GetEcPolicy() != nil {
		_ = file.Close() // nothing was read
		return nil, errErasureCoded
	}
	return seekTo(file, min(offset, file.Stat().Size()))
}

func (h hdfsBackend) create(name string) (io.WriteCloser, error) {
	file, err := h.client.Create(name)
	if err != nil {
		return nil, err
	}
	return hdfsWriter{file}, nil
}

type hdfsWriter struct{ *hdfs.FileWriter }

// Write passes no empty slice on, for which the client would start a block that never completes.
func (w hdfsWriter) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	return w.FileWriter.Write(data)
}

// Close waits until the NameNode has heard of the last block from a DataNode.
func (w hdfsWriter) Close() error {
	deadline := time.Now().Add(silenceTimeout)
	for delay := time.Millisecond; ; delay = min(2*delay, time.Second) {
		if err := w.FileWriter.Close(); !hdfs.IsErrReplicating(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(delay)
	}
}

// A dataNodeConn bounds each wait, and buffers the client's small reads of packet headers.
type dataNodeConn struct {
	net.Conn
	buffered *bufio.Reader
}

func newDataNodeConn(conn net.Conn) net.Conn {
	return dataNodeConn{conn, bufio.NewReaderSize(conn, 8<<10)}
}

func (c dataNodeConn) Read(buffer []byte) (int, error) {
	if c.buffered.Buffered() == 0 {
		if err := c.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
			return 0, err
		}
	}
	n, err := c.buffered.Read(buffer)
	if errors.Is(err, io.EOF) {
		// Packets say where a block ends. The client would take this for that.
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c dataNodeConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
