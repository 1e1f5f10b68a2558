package interleave

import (
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	// fullLaneBytes is what an open file takes, if it is large enough to fill its blocks.
	fullLaneBytes = 2 << 20
	// Small files may be more than split.MaxOpen, as long as they take no more memory.
	readAheadBytes = split.MaxOpen * fullLaneBytes
	// maxOpenFiles is as many as the connections to a bucket that are kept.
	maxOpenFiles = 64
)

// A readAhead opens splits before their turn, to hide how long storage takes to answer.
type readAhead struct {
	// wanted is how many splits the user would have open, and most how many may be.
	wanted, most int
}

func planReadAhead(request int, plan split.Plan) readAhead {
	if plan.Rationed { // what is opened is claimed, and a slow worker must leave something to the others
		return readAhead{request, min(plan.Due/2, maxOpenFiles)}
	}
	return readAhead{request, min(plan.Due, maxOpenFiles)}
}

func laneFootprint(of split.Split) int64 {
	size := of.Size
	if codec.HasSuffix(of.Path) {
		size *= split.Inflation
	}
	return min(2*(headBytes+size), fullLaneBytes) // a block's size is rounded up to a power of two
}
