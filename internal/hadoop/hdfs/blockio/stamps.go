package blockio

import (
	"context"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// CheckStamps fails unless each block of a range still has the generation stamp that it has in the layout. Truncating
// a block or appending to it gives it a new stamp.
//
// A DataNode lets a read with an old stamp pass. But for the checksum of a part of a chunk, it looks the replica up by
// its exact stamp. So this asks for the checksum of each block's first byte.
func (c Client) CheckStamps(ctx context.Context, layout namenode.Layout, offset, end int64) error {
	client, err := c.newLibraryClient(c.NameNode.ReadHandler(ctx, layout.FirstBytes(offset, end)), c.Dial)
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // it has only read
	file, err := client.Open("/")
	if err == nil {
		_, err = file.Checksum()
	}
	return err
}
