// Package blockio moves the stored bytes of HDFS blocks to and from DataNodes. It is the only package that imports the
// HDFS library, colinmarc/hdfs, and it holds the workarounds for that library. Start reading at [Client].
//
// The library is used only for the DataNodes' transfer protocol. It never reaches a real NameNode, so that package
// namenode alone deals with logins, failovers and retries. Each open file has a client of the library to itself:
//
//	Reader or Pipeline ──► library ──NameNode calls──► relayConn ──► namenode.Handler ──► NameNode
//	                          │                        (in this process)
//	                          └──blocks──► watchedConn or amendedConn ──► Client.Dial ──► DataNodes
//
// There are four workarounds:
//
//   - relay.go poses as the library's NameNode. The handler answers from a layout that is already known, or corrects
//     the call and forwards it.
//   - reader.go drops bytes that the library returns without having compared them with their checksums.
//   - stamps.go finds out whether a block has been rewritten, which a read does not.
//   - request.go adds the fields that the library leaves out of its requests to write a block.
package blockio

import (
	"context"
	"net"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// A Client reaches the DataNodes of one cluster. It is safe for concurrent use.
type Client struct {
	NameNode *namenode.Client
	User     string
	// UseHostnames dials DataNodes by name rather than by IP address.
	UseHostnames bool
	// Dial connects to a DataNode, and logs in if the cluster requires that.
	Dial DialFunc
}

// A DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// newLibraryClient returns a client of the library that takes handler for its NameNode.
func (c Client) newLibraryClient(handler namenode.Handler, dial DialFunc) (*hdfs.Client, error) {
	// hdfs.New would insist on a delegation token in any container, even on a cluster without them.
	return hdfs.NewClient(hdfs.ClientOptions{
		User:                c.User,
		UseDatanodeHostname: c.UseHostnames,
		DatanodeDialFunc:    dial,
		Addresses:           []string{"relay"},
		NamenodeDialFunc: func(context.Context, string, string) (net.Conn, error) {
			return &relayConn{answer: handler}, nil
		},
	})
}
