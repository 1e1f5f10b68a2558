package blockio

import (
	"context"
	"net"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// An appender adds to a file through a client of the library, which it has to itself. The library has at most eight
// packets of 64 KiB under way, which is well within MaxUnsafeBytes. Its own recovery cannot be used, as it never tells
// the NameNode of the new pipeline.
type appender struct {
	library *hdfs.Client
	file    *hdfs.FileWriter
}

func (c *Client) newAppender(name string, lease *namenode.Lease) (appender, error) {
	// hdfs.New would insist on a delegation token in any container, even on a cluster without them.
	library, err := hdfs.NewClient(hdfs.ClientOptions{
		User:                c.User,
		UseDatanodeHostname: c.UseHostnames,
		DatanodeDialFunc:    amending(c.Dial, lease),
		Addresses:           []string{"relay"},
		NamenodeDialFunc: func(context.Context, string, string) (net.Conn, error) {
			return &relayConn{answer: lease.Handle}, nil
		},
	})
	if err != nil {
		return appender{}, err
	}
	file, err := library.Append(name)
	if err != nil {
		_ = library.Close() // a relayConn cannot fail to close
	}
	return appender{library, file}, err
}

func (a appender) Write(data []byte) (int, error) {
	n, err := a.file.Write(data)
	return n, fromLibrary(err)
}

func (a appender) complete() error { return fromLibrary(a.file.Close()) }

func (a appender) disconnect() {
	_ = a.file.Abandon()  // it fails if no block is open
	_ = a.library.Close() // a relayConn cannot fail to close
}

func fromLibrary(err error) error {
	if hdfs.IsErrWritePipelineFailed(err) {
		return pipelineFailure{err}
	}
	return err
}
