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

// A backlog is the pieces that are left of one feed. The dispatcher's lock guards all of it but its pieceSource.
type backlog struct {
	pieceSource
	cancel context.CancelFunc

	// queue has the pieces that no member holds, in order.
	queue   []split.Piece
	members memberships
	// lastJoin tells which backlog was used least recently.
	lastJoin int
	// isOpen says that the source is ready, and isFilled that it will deliver no more pieces.
	isOpen, isFilled bool
	// isHalted says that no more pieces are handed out, and isRetired that another backlog has taken over.
	isHalted, isRetired bool
	isStoppable         bool
	// isMarked says that the output has been marked complete.
	isMarked bool
	storing  int
	failure  error

	// detached is why a restored backlog has not reopened its source, or nil.
	detached error
	// done has the pieces that members have finished. A piece without rows leaves no other trace.
	done bitset.Set
	// skipped has the bad rows of each unfinished piece, and badRows those of all.
	skipped map[int]int
	badRows int
}

type memberships map[*membership]bool

func (s memberships) has(member int) bool {
	for each := range s {
		if each.member == member {
			return true
		}
	}
	return false
}

// openAndRefill opens a backlog's source, and refills its queue for as long as files arrive.
func (d *Dispatcher) openAndRefill(ctx context.Context, b *backlog) {
	pieces, err := b.open(ctx)
	if err != nil {
		d.changeDurably(func() { b.endRefill(err) })
		return
	}
	d.changeDurably(func() {
		b.isOpen, b.queue = true, pieces
		b.isHalted = b.isHalted || b.isStoppable && d.config.Stop.IsRequested() && !b.feed.Watch
		b.reportPartCount()
	})
	d.refill(ctx, b)
}

func (d *Dispatcher) refill(ctx context.Context, b *backlog) {
	err := b.watch(ctx, b.stop(), func(more []split.Piece) {
		d.mu.Lock()
		defer d.mu.Unlock()
		b.queue = append(b.queue, more...)
		if len(b.members) > 0 { // files that arrive after the last reader has left are a later job's
			b.reportPartCount()
		}
		d.wake()
	})
	d.changeDurably(func() { b.endRefill(err) })
}

func (d *Dispatcher) haltOnStop(ctx context.Context, b *backlog) {
	if b.isStoppable && b.awaitHalt(ctx, b.stop()) {
		d.changeDurably(func() { b.isHalted = true })
	}
}

// changeDurably makes a change that no log entry replays, so that it needs a snapshot.
func (d *Dispatcher) changeDurably(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.durableChanges.Add(1)
	d.wake()
}

func (b *backlog) stop() <-chan struct{} {
	if !b.isStoppable {
		return nil
	}
	return b.config.Stop.Requested()
}

func (b *backlog) endRefill(err error) {
	b.isFilled = true
	if !b.isRetired {
		b.failure = cmp.Or(b.failure, err)
	}
}

// awaitHalt waits until a stop is to halt the backlog, and returns false if none will. A watch without a ledger is
// never halted, since that would lose the files that it has seen.
func (b *backlog) awaitHalt(ctx context.Context, stop <-chan struct{}) bool {
	var grace time.Duration
	if b.feed.Watch {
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

func (b *backlog) canContinueAs(feed FeedConfig) bool {
	feed.InStep = b.feed.InStep
	return b.feed.Watch && b.failure == nil && reflect.DeepEqual(feed, b.feed)
}

func (b *backlog) isIdle() bool { return len(b.members) == 0 && b.storing == 0 }

// retire empties the backlog, so that a member that comes late to an earlier iteration gets nothing.
func (b *backlog) retire() {
	b.cancel()
	b.isRetired = true
	b.isHalted = true
	b.queue = nil
}

// hasPieceFor says whether a member may take a piece. One piece is kept back for each other member that is starved,
// or the first member to wake would take them all.
func (b *backlog) hasPieceFor(asking *membership) bool {
	kept := 0
	if len(b.queue) <= len(b.members) && !asking.isStarved {
		for other := range b.members {
			if other.isStarved {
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

func (b *backlog) isExhausted() bool { return b.isHalted || b.isFilled && len(b.queue) == 0 }

func (b *backlog) isComplete() bool { return b.isFilled && len(b.queue) == 0 && b.failure == nil }

// reportPartCount tells the dispatcher's owner how many parts the results lack.
func (b *backlog) reportPartCount() {
	if !b.isOpen || b.output == nil || b.isRetired || b.detached != nil || b.config.OnPartCount == nil {
		return
	}
	missing := len(b.queue)
	for each := range b.members {
		missing += len(each.held)
	}
	b.config.OnPartCount(partcount.Count{
		Shortfall: partcount.Shortfall{Folder: b.output.Folder, MissingParts: missing},
		// A watch has no end to reach, so it owes only the parts of the files that it has seen.
		IsComplete:   missing == 0 && (b.feed.Watch || b.isMarked && b.failure == nil),
		HasNoWriters: len(b.members) == 0,
		Time:         time.Now(),
	})
}
