package feed

import "context"

// progress works out which claims the consumer has had every row of, so that after a restart only
// the others are read again. Shuffled rows are mixed across claims, which then finish with their epoch.
type progress struct {
	// claimOf gives the claim of each split that this epoch has opened.
	claimOf []int
	emitted uint64
	// marks are in order, and have not been reported.
	marks  []mark
	marked int
}

// A mark says that so many claims lie within so many batches. They are finished when the consumer
// has taken one more, since it may die of the one that it holds.
type mark struct {
	claims  int
	batches uint64
}

func (p *progress) addBatch(from *rowStream) {
	p.emitted++
	if from.finishedSplits == nil {
		return
	}
	p.mark(p.claimOf[min(from.finishedSplits(), len(p.claimOf)-1)])
}

func (p *progress) endEpoch(claims int) {
	p.mark(claims)
	p.claimOf = p.claimOf[:0]
}

func (p *progress) mark(claims int) {
	if claims > p.marked {
		p.marked, p.marks = claims, append(p.marks, mark{claims, p.emitted})
	}
}

func (b *batcher) reportProgress(ctx context.Context) error {
	p, reached := &b.progress, 0
	for reached < len(p.marks) && p.marks[reached].batches < b.it.taken().batches {
		reached++
	}
	if reached == 0 {
		return nil
	}
	err := b.source.Finish(ctx, b.id, p.marks[reached-1].claims)
	if err == nil {
		p.marks = p.marks[reached:]
	}
	return err
}
