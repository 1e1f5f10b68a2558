package hdfsfile

import (
	"context"
	"crypto/cipher"
	"io"
	"net/http"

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

// Open reads from offset to end, which must not be past the file's size, and asks DataNodes for no more than that. The
// reader cannot be cancelled. It tries each replica once, and bytes that come with its error have not been checked. To
// retry, locate the file again, which brings fresh locations and tokens.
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
	if offset >= end {
		return http.NoBody, nil
	}
	file, err := f.cluster.Blocks.Open(ctx, f.layout.Range(offset, end))
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		_ = file.Close() // nothing was read
		return nil, err
	}
	// A DataNode sends whole checksum chunks, and the library passes on all of the last.
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, end-offset), file}, nil
}

// maxBlocksToCheck is where asking DataNodes about each block becomes much slower than one call to the NameNode.
const maxBlocksToCheck = 8

// IsUnchanged says that DataNodes vouch for the blocks of a range being as they were located. If they do not, only the
// NameNode can tell. It cannot be cancelled.
//
// A block keeps its id when its file is truncated and appended to, and DataNodes then serve the new bytes to a reader
// that asks for the old. HDFS does neither to the blocks of an erasure-coded file.
func (f *Located) IsUnchanged(ctx context.Context, offset, end int64) bool {
	blocks := f.layout.CountBlocks(offset, end)
	if f.status.Coding() != nil || blocks == 0 {
		return true
	}
	return blocks <= maxBlocksToCheck && f.cluster.Blocks.CheckStamps(ctx, f.layout, offset, end) == nil
}
