package hdfsfile

import (
	"context"
	"crypto/cipher"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// Located has all that is needed to read a file without the NameNode or the KMS, until its blocks move or its tokens
// expire. It holds no connection, and is safe for concurrent use.
type Located struct {
	cluster *Cluster
	status  namenode.Status
	layout  namenode.Layout
	key     []byte // nil for a plain file
}

// Prepare gets a file's key if it is encrypted, and measures its last block if it is being written.
func (c *Cluster) Prepare(ctx context.Context, status namenode.Status, layout namenode.Layout) (*Located, error) {
	key, err := c.fileKey(ctx, status)
	if err != nil {
		return nil, err
	}
	if status.Coding() == nil {
		layout, err = c.Guard.Measure(ctx, layout)
		if err != nil {
			return nil, err
		}
	}
	return &Located{c, status, layout, key}, nil
}

// Size is how much can be read, which for a file that is being written is not its listed size.
func (f *Located) Size() int64 { return f.layout.Size() }

// Footprint is roughly the memory that it takes, in bytes.
func (f *Located) Footprint() int { return f.layout.Footprint() }

// Open reads from offset to end, which must not be past the file's size, and asks DataNodes for no more than that. The
// reader gives only bytes that match their checksums, and ends with ctx. It tries each replica once. To retry, locate
// the file again, which brings fresh locations and tokens.
func (f *Located) Open(ctx context.Context, offset, end int64) (_ io.ReadCloser, err error) {
	var keystream cipher.Stream
	if sealed := f.status.Encryption(); sealed != nil {
		keystream, err = keystreamAt(f.key, sealed.IV, offset)
		if err != nil {
			return nil, err
		}
	}
	stored, err := f.openStored(ctx, offset, end)
	if err != nil || keystream == nil {
		return stored, err
	}
	return decrypter{stored, keystream}, nil
}

func (f *Located) openStored(ctx context.Context, offset, end int64) (io.ReadCloser, error) {
	if coding := f.status.Coding(); coding != nil {
		return f.cluster.openStriped(ctx, *coding, f.layout, offset, end)
	}
	open := func(block namenode.Block, from, to int64) io.ReadCloser {
		return f.cluster.Blocks.Open(ctx, block, from, to)
	}
	return &blockSequence{layout: f.layout, open: open, offset: offset, end: end}, nil
}

// A blockSequence reads a range of a file from each of its blocks, or groups of blocks, in turn.
type blockSequence struct {
	layout namenode.Layout
	// open reads a range of one block.
	open        func(block namenode.Block, from, to int64) io.ReadCloser
	offset, end int64

	block    io.ReadCloser // nil between blocks
	blockEnd int64
}

func (r *blockSequence) Read(into []byte) (int, error) {
	if r.offset >= r.end {
		return 0, io.EOF
	}
	if r.block == nil {
		block, err := r.layout.BlockAt(r.offset)
		if err != nil {
			return 0, err
		}
		r.blockEnd = min(block.End(), r.end)
		r.block = r.open(block, r.offset-block.Offset, r.blockEnd-block.Offset)
	}
	n, err := r.block.Read(into)
	r.offset += int64(n)
	if r.offset == r.blockEnd {
		return n, r.Close()
	}
	return n, err
}

func (r *blockSequence) Close() error {
	block := r.block
	if block == nil {
		return nil
	}
	r.block = nil
	return block.Close()
}

// blocksAtOnce is how many blocks DataNodes are asked about side by side.
const blocksAtOnce = 8

// ConfirmSome has DataNodes vouch for the first blocks of a range being as they were located, and returns how far into
// the file that holds. If they do not, only the NameNode can tell.
//
// A block keeps its id when its file is truncated and appended to, and DataNodes then serve the new bytes to a reader
// that asks for the old. HDFS does neither to the blocks of an erasure-coded file.
func (f *Located) ConfirmSome(ctx context.Context, offset, end int64) (confirmed int64, _ error) {
	if f.status.Coding() != nil {
		return end, nil
	}
	blocks, err := f.firstBlocks(offset, end)
	if len(blocks) == 0 {
		return end, err
	}
	var checks errgroup.Group
	for _, block := range blocks {
		checks.Go(func() error { return f.cluster.Blocks.CheckStamp(ctx, block) })
	}
	return blocks[len(blocks)-1].End(), checks.Wait()
}

// IsConfirmedAtOnce says that one call of [Located.ConfirmSome] covers a range.
func (f *Located) IsConfirmedAtOnce(offset, end int64) bool {
	blocks, _ := f.firstBlocks(offset, end) // ConfirmSome reports that
	return f.status.Coding() != nil || len(blocks) == 0 || blocks[len(blocks)-1].End() >= end
}

func (f *Located) firstBlocks(offset, end int64) (blocks []namenode.Block, _ error) {
	for offset < end && len(blocks) < blocksAtOnce {
		block, err := f.layout.BlockAt(offset)
		if err != nil {
			return nil, err
		}
		blocks, offset = append(blocks, block), block.End()
	}
	return blocks, nil
}
