package feed

import (
	"context"

	"github.com/treadle-ml/treadle/feed/internal/interleave"
)

// leaseProgress works out which leases the consumer has had every row of, so that after a restart only the others
// are read again. Shuffled rows are mixed across leases, so those leases finish only with their epoch.
type leaseProgress struct {
	// leaseOf has the number of the lease of each split that this epoch has opened.
	leaseOf []int
	// submitted counts the batches of all epochs.
	submitted uint64
	// marks have not been reported yet, and are in order. marked is the count of leases in the latest mark.
	marks  []mark
	marked int
}

// A mark says that all rows of the first leases lie within the first batches. Those leases are finished when the
// consumer has taken one batch more, since it may die while it works on the one that it holds.
type mark struct {
	leases  int
	batches uint64
}

func (p *leaseProgress) addBatch(from rowSource) {
	p.submitted++
	if unshuffled, isUnshuffled := from.(*interleave.Stream); isUnshuffled {
		p.mark(p.leaseOf[min(unshuffled.FinishedSplits(), len(p.leaseOf)-1)])
	}
}

func (p *leaseProgress) endEpoch(leases int) {
	p.mark(leases)
	p.leaseOf = p.leaseOf[:0]
}

func (p *leaseProgress) mark(leases int) {
	if leases > p.marked {
		p.marked = leases
		p.marks = append(p.marks, mark{leases, p.submitted})
	}
}

// reportProgress tells the coordinator of the leases that have been finished since the last report.
func (b *batcher) reportProgress(ctx context.Context) error {
	p, reached := &b.progress, 0
	for reached < len(p.marks) && p.marks[reached].batches < b.it.progress().batches {
		reached++
	}
	if reached == 0 {
		return nil
	}
	err := b.source.Finish(ctx, b.id, p.marks[reached-1].leases)
	if err == nil {
		p.marks = p.marks[reached:]
	}
	return err
}
