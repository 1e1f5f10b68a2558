package namenode

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

var errUnlocated = errors.New(
	"it is still being written, and no DataNode is known to have its last block; see hdfs fsck")

// Measured returns the layout of a file that ends with what can be read of it now. While a file is
// being written, only DataNodes know the size of its last block, which measure is to ask them for.
func (l Layout) Measured(measure func(*wire.LocatedBlock) (uint64, error)) (Layout, error) {
	if !l.IsOpen() || l.locations.GetLast() == nil {
		return l, nil
	}
	status, locations := proto.CloneOf(l.status), proto.CloneOf(l.locations)
	last := locations.GetLast()
	size := last.GetBlock().GetSize()
	if !locations.GetIsLastComplete() {
		// A NameNode that has just restarted or taken over is like this until the DataNodes report.
		if len(last.GetNodes()) == 0 && size > 0 {
			return Layout{}, errUnlocated
		}
		var err error
		size, err = measure(last)
		if err != nil {
			return Layout{}, err
		}
	}
	// The list lacks the last block if the NameNode takes that to be empty.
	isLast := func(block *wire.LocatedBlock) bool { return block.GetBlock().GetId() == last.GetBlock().GetId() }
	locations.Blocks = append(slices.DeleteFunc(locations.Blocks, isLast), last)
	last.Block.Size = &size
	status.Size = new(last.GetOffset() + size)
	locations.Size = status.Size
	locations.IsOpen, locations.IsLastComplete = new(false), new(true)
	return Layout{status, locations}, nil
}
