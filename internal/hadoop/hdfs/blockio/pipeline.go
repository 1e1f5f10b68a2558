package blockio

import (
	"context"
	"io/fs"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// A Pipeline writes a file's blocks until a DataNode fails. It does not recover from that: see [IsPipelineFailure].
type Pipeline struct {
	// Lease knows the file, and the block that is being written.
	Lease *namenode.Lease

	file   *hdfs.FileWriter
	client *hdfs.Client
	cancel func()
}

// Create begins a new replicated file.
func (c *Client) Create(
	ctx context.Context, name string, replication int, blockBytes int64, mode fs.FileMode,
) (*Pipeline, error) {
	return c.openPipeline(ctx, name, false, func(client *hdfs.Client) (*hdfs.FileWriter, error) {
		return client.CreateFile(name, replication, blockBytes, mode)
	})
}

// Append opens a file at its end. With startsBlock it begins a new block rather than reopen the last one.
func (c *Client) Append(ctx context.Context, name string, startsBlock bool) (*Pipeline, error) {
	return c.openPipeline(ctx, name, startsBlock, func(client *hdfs.Client) (*hdfs.FileWriter, error) {
		return client.Append(name)
	})
}

func (c *Client) openPipeline(
	ctx context.Context, name string, startsBlock bool, open func(*hdfs.Client) (*hdfs.FileWriter, error),
) (*Pipeline, error) {
	ctx, cancel := context.WithCancel(ctx)
	lease := c.NameNode.NewLease(ctx, name, startsBlock)
	client, err := c.newLibraryClient(lease.Handle, amending(c.Dial, lease))
	if err != nil {
		cancel()
		return nil, err
	}
	opened := &Pipeline{Lease: lease, client: client, cancel: cancel}
	opened.file, err = open(client)
	if err != nil {
		opened.Disconnect()
		return nil, err
	}
	return opened, nil
}

func (p *Pipeline) Write(data []byte) (int, error) { return p.file.Write(data) }

// Complete sends what is left, and has the NameNode close the file. The caller must still call Disconnect.
func (p *Pipeline) Complete() error { return p.file.Close() }

// Disconnect ends the connections to DataNodes, and the renewals of the lease. It may be called twice.
func (p *Pipeline) Disconnect() {
	p.cancel()
	if p.file != nil {
		_ = p.file.Abandon() // it fails if no block is open
	}
	if p.client != nil {
		_ = p.client.Close() // a relayConn cannot fail to close
	}
	p.file, p.client = nil, nil
}

// IsPipelineFailure says whether an error of Write or Complete is the failure of a DataNode, after which a new
// pipeline may succeed.
func IsPipelineFailure(err error) bool { return hdfs.IsErrWritePipelineFailed(err) }
