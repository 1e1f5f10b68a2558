package hdfsfile

import (
	"context"
	"io"
	"net/http"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// Open reads a located file from an offset. It also returns the offset at which the read will end, which for a
// file that is being written is not its listed size. The reader cannot be cancelled. It tries each replica once,
// and bytes that come with its error have not been checked. To retry, locate the file again, which brings fresh
// locations and tokens.
func (c *Cluster) Open(
	ctx context.Context, status namenode.Status, layout namenode.Layout, offset int64,
) (_ io.ReadCloser, end int64, _ error) {
	keystream, err := c.keystream(ctx, status, offset)
	if err != nil {
		return nil, 0, err
	}
	if status.Coding() == nil {
		layout, err = c.Guard.Measure(ctx, layout)
		if err != nil {
			return nil, 0, err
		}
	}
	stored, err := c.openStored(ctx, status, layout, offset)
	if err != nil || keystream == nil {
		return stored, layout.Size(), err
	}
	return decrypter{stored, keystream}, layout.Size(), nil
}

func (c *Cluster) openStored(
	ctx context.Context, status namenode.Status, layout namenode.Layout, offset int64,
) (io.ReadCloser, error) {
	if coding := status.Coding(); coding != nil {
		return c.openStriped(ctx, *coding, layout, status.Size(), offset)
	}
	file, err := c.Blocks.Open(ctx, layout)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil { // it fails only past the end
		return http.NoBody, file.Close()
	}
	return file, nil
}
