package hdfsfile

import (
	"cmp"
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/blockio"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const (
	// A pipeline is given one buffer at a time, so all but the last keptBuffers are safe.
	bufferBytes = 256 << 10
	keptBuffers = blockio.MaxUnsafeBytes/bufferBytes + 2

	// maxFailures bounds the pipelines that may fail in a row.
	maxFailures = 6
	probeTime   = 5 * time.Second
)

// A writer survives the failure of a DataNode. It has the NameNode close the file with what the other DataNodes
// hold, and appends the rest in a new block.
type writer struct {
	ctx       context.Context
	cluster   *Cluster
	name      string
	keystream cipher.Stream // nil for a plain file

	pipeline *blockio.Pipeline
	// kept has the stored bytes from keptFrom on. All its buffers but the last are full.
	kept     []*buffer
	keptFrom int64
	failure  error // answers every further call
}

// Create begins a replicated file, even in an erasure-coded folder. The name must be free.
func (c *Cluster) Create(ctx context.Context, name string, umask fs.FileMode) (io.WriteCloser, error) {
	defaults, err := c.NameNode.Defaults(ctx)
	if err != nil {
		return nil, err
	}
	replication, _ := strconv.Atoi(c.Hadoop.Get("dfs.replication"))
	opened, err := c.Blocks.Create(ctx, name, cmp.Or(replication, defaults.Replication),
		cmp.Or(c.Hadoop.Bytes("dfs.blocksize"), defaults.BlockBytes), umask)
	if err != nil {
		return nil, err
	}
	return c.newWriter(ctx, name, opened)
}

// Append opens a replicated file at its end.
func (c *Cluster) Append(ctx context.Context, name string) (io.WriteCloser, error) {
	if status, err := c.NameNode.Stat(ctx, name); err != nil {
		return nil, err
	} else if status.Coding() != nil {
		return nil, namenode.ErrCodedAppend
	}
	opened, err := c.Blocks.Append(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.newWriter(ctx, name, opened)
}

func (c *Cluster) newWriter(ctx context.Context, name string, opened *blockio.Pipeline) (io.WriteCloser, error) {
	status := opened.Lease.Status()
	keystream, err := c.keystream(ctx, status, status.Size())
	if err != nil {
		_ = opened.Complete() // this frees the file, and the first error is the one to report
		opened.Disconnect()
		return nil, err
	}
	return &writer{
		ctx: ctx, cluster: c, name: name, keystream: keystream, pipeline: opened, keptFrom: status.Size(),
	}, nil
}

func (w *writer) Write(data []byte) (written int, _ error) {
	for written < len(data) && w.failure == nil {
		next := w.keep(data[written:])
		if w.keystream != nil {
			w.keystream.XORKeyStream(next, next)
		}
		_, err := w.pipeline.Write(next)
		w.failure = w.recoverPipeline(err, func() error { return nil })
		if w.failure == nil {
			written += len(next)
		}
	}
	return written, w.failure
}

// keep copies the first bytes of data, and returns that copy.
func (w *writer) keep(data []byte) []byte {
	if len(w.kept) == 0 || len(w.kept[len(w.kept)-1].data) == bufferBytes {
		if len(w.kept) == keptBuffers {
			w.kept[0].recycle()
			w.kept = slices.Delete(w.kept, 0, 1)
			w.keptFrom += bufferBytes
		}
		empty := newBuffer(bufferBytes)
		empty.data = empty.data[:0]
		w.kept = append(w.kept, empty)
	}
	last := w.kept[len(w.kept)-1]
	start := len(last.data)
	last.data = append(last.data, data[:min(len(data), bufferBytes-start)]...)
	return last.data[start:]
}

func (w *writer) Close() error {
	finish := func() error { return w.pipeline.Complete() }
	err := w.failure
	if err == nil {
		err = w.recoverPipeline(finish(), finish)
	}
	w.pipeline.Disconnect()
	for _, kept := range w.kept {
		kept.recycle()
	}
	w.kept, w.failure = nil, fs.ErrClosed
	return err
}

// recoverPipeline takes the error of a write or a close. For as long as the error is a failed pipeline, it opens a
// new pipeline, writes the missing bytes again and calls then.
func (w *writer) recoverPipeline(err error, then func() error) error {
	for failures := 0; blockio.IsPipelineFailure(err); failures++ {
		if failures == maxFailures {
			return fmt.Errorf("no DataNode takes its block: %w", err)
		}
		w.pipeline.Disconnect()
		w.excludeFailedNodes(failures)
		missing, lost := w.reopen(failures)
		if lost != nil {
			//nolint:errorlint // only the second error says what to do
			return fmt.Errorf("a DataNode failed (%v), and the file could not be taken up again: %w", err, lost)
		}
		_, err = w.pipeline.Write(missing)
		if err == nil {
			err = then()
		}
	}
	return err
}

// excludeFailedNodes excludes the pipeline's DataNodes that accept no connection. If all accept one and the
// failure is not the first, it excludes a different DataNode each time.
func (w *writer) excludeFailedNodes(earlierFailures int) {
	nodes := w.pipeline.Lease.Pipeline()
	isExplained := false
	for _, node := range nodes {
		ctx, cancel := context.WithTimeout(w.ctx, probeTime)
		conn, err := w.cluster.Blocks.Dial(ctx, "tcp", node.Address(w.cluster.Blocks.UseHostnames))
		if err == nil {
			_ = conn.Close() // nothing was sent
		} else if w.ctx.Err() == nil {
			w.cluster.NameNode.Exclude(node)
			isExplained = true
		}
		cancel()
	}
	if !isExplained && earlierFailures > 0 && len(nodes) > 0 {
		w.cluster.NameNode.Exclude(nodes[earlierFailures%len(nodes)])
	}
}

// reopen recovers the file and opens a new pipeline at its end. It returns the bytes that the file lacks.
func (w *writer) reopen(earlierFailures int) (missing []byte, _ error) {
	select { // a lone DataNode may be restarting
	case <-time.After(time.Duration(earlierFailures) * 2 * time.Second):
	case <-w.ctx.Done():
		return nil, w.ctx.Err()
	}
	seconds, _ := strconv.Atoi(w.cluster.Hadoop.Get("dfs.heartbeat.interval"))
	earlier := w.pipeline.Lease
	if err := earlier.Release(w.ctx, w.keptFrom, time.Duration(cmp.Or(seconds, 3))*time.Second); err != nil {
		return nil, err
	}
	closed, err := w.cluster.NameNode.Stat(w.ctx, w.name)
	if err != nil {
		return nil, err
	}
	var kept []byte
	for _, each := range w.kept {
		kept = append(kept, each.data...)
	}
	held := closed.Size() - w.keptFrom
	if closed.ID() != earlier.Status().ID() || held < 0 || held > int64(len(kept)) {
		return nil, fmt.Errorf("it has %d bytes, of %d that were written", closed.Size(), w.keptFrom+int64(len(kept)))
	}
	opened, err := w.cluster.Blocks.AppendBlocks(w.ctx, w.name)
	if err != nil {
		return nil, err
	}
	w.pipeline = opened
	if now := opened.Lease.Status(); now.ID() != closed.ID() || now.Size() != closed.Size() {
		return nil, errors.New("another writer has changed it meanwhile")
	}
	return kept[held:], nil
}
