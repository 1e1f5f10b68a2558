package feed

import "context"

// leaseProgress works out which claims the consumer has had every row of, so that after a restart only
// the others are read again. Shuffled rows are mixed across claims, which then finish with their epoch.
type leaseProgress struct {
	// leaseOf gives the claim of each split that this epoch has opened.
	leaseOf []int
	emitted uint64
	// marks are in order, and have not been reported.
	marks  []mark
	marked int
}

// A mark says that so many claims lie within so many batches. They are finished when the consumer
// has taken one more, since it may die of the one that it holds.
type mark struct {
	leases  int
	batches uint64
}

func (p *leaseProgress) addBatch(from *rowStream) {
	p.emitted++
	if from.finishedSplits == nil {
		return
	}
	p.mark(p.leaseOf[min(from.finishedSplits(), len(p.leaseOf)-1)])
}

func (p *leaseProgress) endEpoch(leases int) {
	p.mark(leases)
	p.leaseOf = p.leaseOf[:0]
}

func (p *leaseProgress) mark(leases int) {
	if leases > p.marked {
		p.marked, p.marks = leases, append(p.marks, mark{leases, p.emitted})
	}
}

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
