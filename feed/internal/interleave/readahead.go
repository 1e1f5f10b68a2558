package interleave

import (
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	// fullFootprint is the memory that an open file takes, if it is large enough to fill its blocks.
	fullFootprint = 2 << 20
	// ReadAheadBytes lets more than split.MaxOpen small files be open, as long as they take no more memory.
	ReadAheadBytes = split.MaxOpen * fullFootprint
	// MaxOpenFiles matches the number of connections to a bucket that are kept open.
	MaxOpenFiles = 64
)

// ReadAhead says how many splits to open before their turn, to hide how long storage takes to answer.
type ReadAhead struct {
	// Wanted is how many splits the user would like to have open, and Limit is how many may be.
	Wanted, Limit int
}

// PlanReadAhead limits reading ahead by the splits that this worker can expect to get.
func PlanReadAhead(wanted int, plan split.Plan) ReadAhead {
	if plan.LimitsPrefetch { // a split must be leased to be opened, and a slow worker must leave some to the others
		return ReadAhead{wanted, min(plan.ExpectedSplits/2, MaxOpenFiles)}
	}
	return ReadAhead{wanted, min(plan.ExpectedSplits, MaxOpenFiles)}
}

func footprintOf(of split.Split) int64 {
	size := of.Size
	if codec.HasSuffix(of.Path) {
		size *= split.Inflation
	}
	return min(2*(scan.HeadBytes+size), fullFootprint) // a block's size is rounded up to a power of two
}
