package blockio

import (
	"context"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// CheckStamp fails unless a block still has the generation stamp with which it was located. Truncating a block or
// appending to it gives it a new stamp. The first live DataNode decides, since a read goes to that one, and another may
// have missed the change.
//
// A DataNode lets a read with an old stamp pass. But for the checksum of a part of a chunk, it looks the replica up by
// its exact stamp. So this asks for the checksum of the block's first byte.
func (c *Client) CheckStamp(ctx context.Context, block namenode.Block) error {
	access, err := block.Access(1)
	if err != nil {
		return err
	}
	failure := errNoReplica
	for untried := c.addressesOf(block); len(untried) > 0; {
		var address string
		address, untried = c.dead.takeBest(untried)
		used, _, err := c.ask(ctx, address, blockChecksum, &wire.BlockChecksumRequest{Access: access})
		if err == nil {
			_ = used.Close() // it has answered
			return nil
		}
		failure = atDataNode(address, err)
		if isAnswer(blockChecksum, err) {
			break
		}
	}
	return failure
}
