package hdfs

import (
	"context"

	"github.com/treadle-ml/treadle/internal/storage"
)

var _ storage.BlockLocator = cluster{}

func (c cluster) LocateBlocks(ctx context.Context, name string) (blocks []storage.Block, _ error) {
	placements, err := c.NameNode.Placements(ctx, name)
	for _, each := range placements {
		blocks = append(blocks, storage.Block(each))
	}
	return blocks, err
}

func (f *locatedFile) localBytes(from, to int64) int64 {
	return f.blocks.BytesOn(storage.IsThisNode, from, to)
}
