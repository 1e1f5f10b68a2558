package backlog

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// drainTime is how long pieces are handed out after a stop, if a ledger keeps the rest for a later job.
const drainTime = 30 * time.Second

// A backlog is the pieces that are left of one feed. The desk's lock guards all but its supply.
type backlog struct {
	supply
	cancel context.CancelFunc

	// queue is in order.
	queue []split.Piece
	seats seats
	// lastJoin orders backlogs by their use.
	lastJoin int
	// isOpen says that the supply is ready, and isStocked that it will bring no more.
	isOpen, isStocked bool
	// isHalted says that the queue stays as it is, and isRetired that another backlog has taken over.
	isHalted, isRetired bool
	isStoppable         bool
	// isMarked says that the output has been marked complete.
	isMarked bool
	storing  int
	failure  error

	// detached is why a backlog that is restored has not got its supply back.
	detached error
	// done has the pieces that members have finished. A piece without rows leaves no other trace.
	done bitset.Set
	// skipped has the bad rows of each unfinished piece, and badRows those of all.
	skipped map[int]int
	badRows int
}

type seats map[*seat]bool

func (s seats) has(member int) bool {
	for each := range s {
		if each.member == member {
			return true
		}
	}
	return false
}

// stock opens a backlog, and fills it for as long as files come.
func (d *Desk) stock(ctx context.Context, b *backlog) {
	pieces, err := b.open(ctx)
	if err != nil {
		d.update(func() { b.endStocking(err) })
		return
	}
	d.update(func() {
		b.isOpen, b.queue = true, pieces
		b.isHalted = b.isHalted || b.isStoppable && d.config.Stop.IsRequested() && !b.terms.Watch
		b.tally()
	})
	d.keepStocked(ctx, b)
}

func (d *Desk) keepStocked(ctx context.Context, b *backlog) {
	err := b.bring(ctx, b.stop(), func(more []split.Piece) {
		d.mu.Lock()
		defer d.mu.Unlock()
		b.queue = append(b.queue, more...)
		if len(b.seats) > 0 { // files that arrive after the last reader has left are a later job's
			b.tally()
		}
		d.wake()
	})
	d.update(func() { b.endStocking(err) })
}

func (d *Desk) haltOnStop(ctx context.Context, b *backlog) {
	if b.isStoppable && b.awaitHalt(ctx, b.stop()) {
		d.update(func() { b.isHalted = true })
	}
}

// update makes a change that no deed redoes.
func (d *Desk) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.landmarks.Add(1)
	d.wake()
}

func (b *backlog) stop() <-chan struct{} {
	if !b.isStoppable {
		return nil
	}
	return b.config.Stop.Requested()
}

func (b *backlog) endStocking(err error) {
	b.isStocked = true
	if !b.isRetired {
		b.failure = cmp.Or(b.failure, err)
	}
}

// awaitHalt never halts a watch without a ledger, which would lose the files that it has seen.
func (b *backlog) awaitHalt(ctx context.Context, stop <-chan struct{}) bool {
	var grace time.Duration
	if b.terms.Watch {
		grace = drainTime
		if b.ledgerPath() == "" {
			return false
		}
	}
	select {
	case <-stop:
	case <-ctx.Done():
		return false
	}
	select {
	case <-time.After(grace):
		return true
	case <-ctx.Done():
		return false
	}
}

func (b *backlog) goesOnAs(terms Terms) bool {
	terms.InStep = b.terms.InStep
	return b.terms.Watch && b.failure == nil && reflect.DeepEqual(terms, b.terms)
}

func (b *backlog) isIdle() bool { return len(b.seats) == 0 && b.storing == 0 }

// retire leaves nothing for a member that comes late to an earlier round.
func (b *backlog) retire() {
	b.cancel()
	b.isRetired, b.isHalted, b.queue = true, true, nil
}

// hasPieceFor keeps one back for each other member that is waiting, or the first to wake would take all.
func (b *backlog) hasPieceFor(asking *seat) bool {
	kept := 0
	if len(b.queue) <= len(b.seats) && !asking.isHungry {
		for other := range b.seats {
			if other.isHungry {
				kept++
			}
		}
	}
	return len(b.queue) > kept && !b.isHalted
}

func (b *backlog) putBack(pieces []split.Piece) {
	if len(pieces) > 0 {
		b.queue = append(pieces, b.queue...)
		slices.SortFunc(b.queue, func(a, b split.Piece) int { return a.Number() - b.Number() })
	}
}

func (b *backlog) isExhausted() bool { return b.isHalted || b.isStocked && len(b.queue) == 0 }

func (b *backlog) isComplete() bool { return b.isStocked && len(b.queue) == 0 && b.failure == nil }

// tally tells the desk's host how many parts the results lack.
func (b *backlog) tally() {
	if !b.isOpen || b.output == nil || b.isRetired || b.detached != nil || b.config.Tally == nil {
		return
	}
	missing := len(b.queue)
	for each := range b.seats {
		missing += len(each.held)
	}
	b.config.Tally(partcount.Count{
		Shortfall: partcount.Shortfall{Folder: b.output.Folder, MissingParts: missing},
		// A watch has no end to reach, so it owes only the parts of the files that it has seen.
		IsComplete: missing == 0 && (b.terms.Watch || b.isMarked && b.failure == nil),
		IsLeft:     len(b.seats) == 0,
		Time:       time.Now(),
	})
}
