package backlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// An iteration is one loop of the members' scripts over a backlog.
type iteration struct {
	*backlog
	feed        FeedConfig
	firstMember string
	// members has nil for a member that has not joined, or has left.
	members []*membership
	left    []bool
	causes  map[int]string

	// In lock-step, steps is how many have been granted, and sample is a file that had rows for the last.
	steps  int
	sample *split.Cut
	ended  bool
}

// A membership is one member's state in an iteration.
type membership struct {
	member int
	held   map[int]split.Piece
	// takes counts the member's calls of Take, and taken is what the last one returned.
	takes int
	taken *split.Piece
	// isStarved says that the member has run out of rows, so a piece is kept back for it. In lock-step, idleAtStep is
	// the step at which it ran out.
	isStarved  bool
	idleAtStep int
}

func newIteration(over *backlog, feed FeedConfig, firstMember string, departed []bool) *iteration {
	return &iteration{
		backlog: over, feed: feed, firstMember: firstMember,
		members: make([]*membership, len(departed)), left: slices.Clone(departed), causes: map[int]string{},
	}
}

func (it *iteration) add(index int) {
	it.members[index] = &membership{member: index, held: map[int]split.Piece{}}
	it.left[index] = false
	it.backlog.members[it.members[index]] = true
}

func (it *iteration) remove(index int, leave LeaveRequest) {
	leaving := it.members[index]
	it.members[index], it.left[index] = nil, true
	if leaving == nil {
		return
	}
	it.causes[index] = leave.Cause
	for _, begun := range leave.Begun {
		if _, isHeld := leaving.held[begun.Number()]; isHeld {
			leaving.held[begun.Number()] = begun
		}
	}
	delete(it.backlog.members, leaving)
	maps.DeleteFunc(leaving.held, func(number int, _ split.Piece) bool { return it.done.Has(number) })
	it.putBack(slices.Collect(maps.Values(leaving.held)))
	it.reportPartCount()
}

var errNotJoined = errors.New("the application master does not know this iteration of the feed")

func (m member) membershipIn(id ID) (*iteration, *membership, error) {
	current := m.iterations[id]
	if current == nil || current.members[m.index] == nil {
		return nil, nil, errNotJoined
	}
	return current, current.members[m.index], current.failure
}

func (m member) Take(_ context.Context, id ID, n int) (*split.Piece, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, own, err := m.membershipIn(id)
	if err != nil {
		return nil, err
	}
	if n >= own.takes {
		own.takes = n + 1
		own.taken = nil
		if current.hasPieceFor(own) {
			own.taken = new(current.queue[0])
			own.isStarved = false
			current.queue = current.queue[1:]
			own.held[own.taken.Number()] = *own.taken
			if len(current.queue) == 0 {
				m.wake()
			}
		}
	}
	return own.taken, nil
}

func (m member) Await(ctx context.Context, id ID, progress Progress) (Grant, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for isFirst := true; ; isFirst = false {
		current, own, err := m.membershipIn(id)
		if err != nil {
			return Grant{}, err
		}
		if current.feed.InStep && progress.Step >= current.steps && !current.ended {
			if err := m.checkPeers(current, progress); err != nil {
				return Grant{}, err
			}
		}
		if isFirst && current.recordProgress(own, progress) {
			m.wake()
		}
		if current.isOver() && !current.ended {
			current.ended = current.feed.InStep
			m.wake()
		}
		grant := Grant{Steps: current.steps, Ended: current.isOver(), Sample: current.sample}
		if grant.Ended || progress.Step < grant.Steps || current.hasPieceFor(own) {
			return grant, nil
		}
		if err := m.wait(ctx); err != nil {
			return Grant{}, err
		}
	}
}

// recordProgress notes what a member waits for, and says whether that has granted a step.
func (it *iteration) recordProgress(from *membership, progress Progress) bool {
	from.isStarved = progress.RowsOf == nil
	from.idleAtStep = progress.Step
	if from.isStarved || progress.Step < it.steps {
		return false
	}
	it.steps = progress.Step + 1
	it.sample = progress.RowsOf
	return true
}

// isOver holds in lock-step once every member has had every step, and has no rows for another.
func (it *iteration) isOver() bool {
	isBusy := func(each *membership) bool { return each == nil || !each.isStarved || each.idleAtStep < it.steps }
	return it.ended || it.isExhausted() && (!it.feed.InStep || !slices.ContainsFunc(it.members, isBusy))
}

// checkPeers fails if a peer has left, since then no further step can be taken in lock-step.
func (m member) checkPeers(current *iteration, at Progress) error {
	peer := slices.Index(current.left, true)
	if peer < 0 {
		return nil
	}
	cause := current.causes[peer]
	if cause != "" {
		cause = "; it failed of this: " + cause
	}
	return fmt.Errorf(`%s left the feed before step %d, and with tail="pad" all workers must take the same steps%s`,
		m.config.Members[peer], at.Step, cause)
}

func (m member) Skip(_ context.Context, id ID, skipped Skipped) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, _, err := m.membershipIn(id)
	if err != nil {
		return 0, err
	}
	more := max(skipped.Rows-current.skipped[skipped.Piece], 0)
	current.skipped[skipped.Piece] += more
	current.badRows += more
	return current.badRows, nil
}

func (m member) Finish(_ context.Context, id ID, numbers []int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, own, err := m.membershipIn(id)
	if err != nil {
		return err
	}
	current.noteFinished(own, numbers)
	current.reportPartCount()
	return m.store(current.backlog, func(ctx context.Context) error { return current.finish(ctx, numbers) })
}

func (b *backlog) noteFinished(by *membership, numbers []int) {
	for _, number := range numbers {
		delete(by.held, number)
		delete(b.skipped, number)
		b.done.Put(number, true)
	}
}

func (b *backlog) noteRetracted(by *membership, pieces []split.Piece) {
	for _, piece := range pieces {
		by.held[piece.Number()] = piece
		b.done.Put(piece.Number(), false)
	}
}

func (m member) Leave(_ context.Context, id ID, leave LeaveRequest) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, own, _ := m.membershipIn(id)
	if own == nil {
		return nil
	}
	if len(leave.Retracted) > 0 {
		err = m.store(current.backlog, func(ctx context.Context) error {
			return current.retract(ctx, leave.Retracted)
		})
		current.noteRetracted(own, leave.Retracted)
	}
	m.removeMember(id, m.index, leave)
	if current.output == nil || len(current.backlog.members) > 0 || current.isRetired {
		return err
	}
	if current.isComplete() && leave.Cause == "" && !current.isMarked {
		current.isMarked = true
		err = errors.Join(err, m.store(current.backlog, current.output.MarkComplete))
		current.reportPartCount()
	}
	// The part count must reach a snapshot. The next master could not count again, since the script may now move the
	// folder.
	m.durableChanges.Add(1)
	return err
}

// store writes to storage without holding the lock. The write goes on even if the caller gives up, and its failure
// fails every member.
func (d *Dispatcher) store(of *backlog, write func(context.Context) error) error {
	if of.detached != nil {
		return of.detached
	}
	of.storing++
	err := func() error {
		d.mu.Unlock()
		defer d.mu.Lock()
		return write(d.lifetime)
	}()
	of.storing--
	if err != nil && of.failure == nil {
		of.failure = err
	}
	d.wake()
	return err
}
