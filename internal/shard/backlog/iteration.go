package backlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A round is one iteration over a backlog.
type round struct {
	*backlog
	terms   Terms
	founder string
	// seats has nil for a member that has not joined, or has left.
	seats  []*seat
	left   []bool
	causes map[int]string

	// In lock-step, steps have been granted, the last for rows of sample.
	steps  int
	sample *split.Cut
	ended  bool
}

type seat struct {
	member int
	held   map[int]split.Piece
	// takes counts its attempts, the last of which got taken.
	takes int
	taken *split.Piece
	// isHungry says that it has run out of rows, and keeps a piece for it. In lock-step that was at dryAt.
	isHungry bool
	dryAt    int
}

func newRound(over *backlog, terms Terms, founder string, departed []bool) *round {
	return &round{
		backlog: over, terms: terms, founder: founder,
		seats: make([]*seat, len(departed)), left: slices.Clone(departed), causes: map[int]string{},
	}
}

func (r *round) seat(index int) {
	r.seats[index], r.left[index] = &seat{member: index, held: map[int]split.Piece{}}, false
	r.backlog.seats[r.seats[index]] = true
}

func (r *round) unseat(index int, farewell Farewell) {
	leaving := r.seats[index]
	r.seats[index], r.left[index] = nil, true
	if leaving == nil {
		return
	}
	r.causes[index] = farewell.Cause
	for _, begun := range farewell.Begun {
		if _, isHeld := leaving.held[begun.Number()]; isHeld {
			leaving.held[begun.Number()] = begun
		}
	}
	delete(r.backlog.seats, leaving)
	maps.DeleteFunc(leaving.held, func(number int, _ split.Piece) bool { return r.done.Has(number) })
	r.putBack(slices.Collect(maps.Values(leaving.held)))
	r.tally()
}

var errNotJoined = errors.New("the application master does not know this iteration of the feed")

func (m member) seatIn(id ID) (*round, *seat, error) {
	current := m.rounds[id]
	if current == nil || current.seats[m.index] == nil {
		return nil, nil, errNotJoined
	}
	return current, current.seats[m.index], current.failure
}

func (m member) Take(_ context.Context, id ID, n int) (*split.Piece, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, own, err := m.seatIn(id)
	if err != nil {
		return nil, err
	}
	if n >= own.takes {
		own.takes, own.taken = n+1, nil
		if current.hasPieceFor(own) {
			own.taken, own.isHungry, current.queue = new(current.queue[0]), false, current.queue[1:]
			own.held[own.taken.Number()] = *own.taken
			if len(current.queue) == 0 {
				m.wake()
			}
		}
	}
	return own.taken, nil
}

func (m member) Await(ctx context.Context, id ID, progress Progress) (Verdict, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for isFirst := true; ; isFirst = false {
		current, own, err := m.seatIn(id)
		if err != nil {
			return Verdict{}, err
		}
		if current.terms.InStep && progress.Step >= current.steps && !current.ended {
			if err := m.missPeer(current, progress); err != nil {
				return Verdict{}, err
			}
		}
		if isFirst && current.hear(own, progress) {
			m.wake()
		}
		if current.isOver() && !current.ended {
			current.ended = current.terms.InStep
			m.wake()
		}
		if verdict := (Verdict{current.steps, current.isOver(), current.sample}); verdict.Ended ||
			progress.Step < verdict.Steps || current.hasPieceFor(own) {
			return verdict, nil
		}
		if err := m.wait(ctx); err != nil {
			return Verdict{}, err
		}
	}
}

// hear says whether a step has been granted.
func (r *round) hear(from *seat, progress Progress) bool {
	from.isHungry, from.dryAt = progress.RowsOf == nil, progress.Step
	if from.isHungry || progress.Step < r.steps {
		return false
	}
	r.steps, r.sample = progress.Step+1, progress.RowsOf
	return true
}

// isOver holds in lock-step once every member has had every step, and has no rows for another.
func (r *round) isOver() bool {
	isBusy := func(each *seat) bool { return each == nil || !each.isHungry || each.dryAt < r.steps }
	return r.ended || r.isExhausted() && (!r.terms.InStep || !slices.ContainsFunc(r.seats, isBusy))
}

func (m member) missPeer(current *round, at Progress) error {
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
	current, _, err := m.seatIn(id)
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
	current, own, err := m.seatIn(id)
	if err != nil {
		return err
	}
	current.noteFinished(own, numbers)
	current.tally()
	return m.store(current.backlog, func(ctx context.Context) error { return current.finish(ctx, numbers) })
}

func (b *backlog) noteFinished(by *seat, numbers []int) {
	for _, number := range numbers {
		delete(by.held, number)
		delete(b.skipped, number)
		b.done.Put(number, true)
	}
}

func (b *backlog) noteRetracted(by *seat, pieces []split.Piece) {
	for _, piece := range pieces {
		by.held[piece.Number()] = piece
		b.done.Put(piece.Number(), false)
	}
}

func (m member) Leave(_ context.Context, id ID, farewell Farewell) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current, own, _ := m.seatIn(id)
	if own == nil {
		return nil
	}
	if len(farewell.Retracted) > 0 {
		err = m.store(current.backlog, func(ctx context.Context) error {
			return current.retract(ctx, farewell.Retracted)
		})
		current.noteRetracted(own, farewell.Retracted)
	}
	m.vacate(id, m.index, farewell)
	if current.output == nil || len(current.backlog.seats) > 0 || current.isRetired {
		return err
	}
	if current.isComplete() && farewell.Cause == "" && !current.isMarked {
		current.isMarked = true
		err = errors.Join(err, m.store(current.backlog, current.output.MarkComplete))
		current.tally()
	}
	// The next master could not count again, since the script may now move the folder.
	m.landmarks.Add(1)
	return err
}

// store lets go of the lock while it writes. The caller's leaving must not cut that short, and a
// failure is every member's.
func (d *Desk) store(of *backlog, write func(context.Context) error) error {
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
