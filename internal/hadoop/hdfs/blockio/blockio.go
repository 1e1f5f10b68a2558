// Package blockio moves the stored bytes of HDFS blocks to and from DataNodes. Start reading at [Client].
//
// Reads speak the DataNodes' transfer protocol themselves. So they can ask for a part of a block, check it in the
// caller's own buffer, be cancelled, and leave their connection for the next read:
//
//	Reader ──► download ──► conn ──► Client.Dial ──► DataNode
//	  │        (packets)     └─ from the pool, if one is idle
//	  └─ tries the replicas in turn, and those on the dead list last
//
// So do the writes of new blocks, in pipeline.go and upload.go, which keep more under way than the HDFS library can.
//
// An append goes through that library, colinmarc/hdfs, which no other package imports. It never reaches a real
// NameNode, so that package namenode alone deals with logins, failovers and retries:
//
//	appender ──► library ──NameNode calls──► relayConn ──► namenode.Handler ──► NameNode
//	                │                        (in this process)
//	                └──blocks──► amendedConn ──► Client.Dial ──► DataNodes
//
// relay.go poses as the library's NameNode, and request.go adds the fields that the library leaves out of its requests.
package blockio

import (
	"context"
	"net"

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

	idle pool
	dead deadList
}

// Close drops the idle connections.
func (c *Client) Close() { c.idle.close() }

// A DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)
