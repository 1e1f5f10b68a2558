package blockio

import (
	"context"
	"errors"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// MaxUnsafeBytes is the most that a [Pipeline] has taken, and not all of its DataNodes have acknowledged.
const MaxUnsafeBytes = (maxUnacknowledged + 1) * packetBytes

// A Pipeline writes a file's blocks until a DataNode fails. It does not recover from that: see [IsPipelineFailure].
type Pipeline struct {
	// Lease knows the file, and the block that is being written.
	Lease *namenode.Lease

	sender sender
	cancel func()
}

// A sender does the work of a Pipeline.
type sender interface {
	Write(data []byte) (int, error)
	complete() error
	disconnect()
}

// Create begins a new replicated file.
func (c *Client) Create(
	ctx context.Context, name string, replication int, blockBytes int64, umask fs.FileMode,
) (*Pipeline, error) {
	return c.openPipeline(ctx, name, func(ctx context.Context, lease *namenode.Lease) (sender, error) {
		return &blockSender{ctx: ctx, client: c, lease: lease}, lease.Create(replication, blockBytes, umask)
	})
}

// AppendBlocks opens a file at its end, and begins a new block rather than reopen the last one.
func (c *Client) AppendBlocks(ctx context.Context, name string) (*Pipeline, error) {
	return c.openPipeline(ctx, name, func(ctx context.Context, lease *namenode.Lease) (sender, error) {
		return &blockSender{ctx: ctx, client: c, lease: lease}, lease.AppendBlocks()
	})
}

// Append opens a file at its end, within its last block.
func (c *Client) Append(ctx context.Context, name string) (*Pipeline, error) {
	return c.openPipeline(ctx, name, func(_ context.Context, lease *namenode.Lease) (sender, error) {
		return c.newAppender(name, lease)
	})
}

func (c *Client) openPipeline(
	ctx context.Context, name string, open func(context.Context, *namenode.Lease) (sender, error),
) (*Pipeline, error) {
	ctx, cancel := context.WithCancel(ctx)
	lease := c.NameNode.NewLease(ctx, name)
	opened, err := open(ctx, lease)
	if err != nil {
		cancel()
		return nil, err
	}
	return &Pipeline{Lease: lease, sender: opened, cancel: cancel}, nil
}

func (p *Pipeline) Write(data []byte) (int, error) { return p.sender.Write(data) }

// Complete sends what is left, and has the NameNode close the file. The caller must still call Disconnect.
func (p *Pipeline) Complete() error { return p.sender.complete() }

// Disconnect ends the connections to DataNodes, and the renewals of the lease. It may be called twice.
func (p *Pipeline) Disconnect() {
	p.cancel()
	if p.sender != nil {
		p.sender.disconnect()
	}
	p.sender = nil
}

// A pipelineFailure is the fault of a DataNode.
type pipelineFailure struct{ error }

func (f pipelineFailure) Unwrap() error { return f.error }

// IsPipelineFailure says whether an error of Write or Complete is the failure of a DataNode, after which a new
// pipeline may succeed.
func IsPipelineFailure(err error) bool {
	_, isFailure := errors.AsType[pipelineFailure](err)
	return isFailure
}

// A blockSender writes new blocks, one after another.
type blockSender struct {
	ctx    context.Context
	client *Client
	lease  *namenode.Lease

	current *upload // nil between blocks
	// written is what the latest block has been given.
	written int64
}

func (s *blockSender) Write(data []byte) (taken int, _ error) {
	blockBytes := s.lease.Status().BlockBytes()
	for taken < len(data) {
		if s.current == nil {
			block, err := s.lease.AddBlock(s.written)
			if err != nil {
				return taken, err
			}
			s.written = 0
			s.current, err = s.client.startUpload(s.ctx, s.lease, block)
			if err != nil {
				return taken, s.blame(err)
			}
		}
		size := min(int64(len(data)-taken), blockBytes-s.written)
		if err := s.current.write(data[taken:][:size]); err != nil {
			return taken, s.blame(err)
		}
		taken += int(size)
		s.written += size
		if s.written == blockBytes {
			if err := s.finishBlock(); err != nil {
				return taken, err
			}
		}
	}
	return taken, nil
}

func (s *blockSender) finishBlock() error {
	if s.current == nil {
		return nil
	}
	defer s.disconnect()
	return s.blame(s.current.finish())
}

func (s *blockSender) complete() error {
	if err := s.finishBlock(); err != nil {
		return err
	}
	return s.lease.Complete(s.written)
}

func (s *blockSender) disconnect() {
	if s.current != nil {
		s.current.close()
	}
	s.current = nil
}

// blame takes an upload's error for a DataNode's, unless the write has been cancelled.
func (s *blockSender) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	}
	return pipelineFailure{err}
}
