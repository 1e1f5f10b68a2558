package backlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
	"github.com/treadle-ml/treadle/internal/shard/ledger"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A snapshot leaves out the queues: they are what storage has as unfinished, and no member holds.
// It leaves out who is hungry too, since those who wait will ask again.
type snapshot struct {
	Backlogs []savedBacklog
	Rounds   []savedRound
	// Latest and the rounds refer to backlogs by their places.
	Latest   map[string]int
	Joins    int
	Departed []bool
	Trails   []map[string]*trail
}

type savedBacklog struct {
	Terms    Terms
	Job      string
	Names    results.Names
	LastJoin int
	// Ledger is set if it is on no storage.
	Ledger *ledger.Ledger
	// Begun are the pieces in the queue of which some rows are consumed.
	Begun   []split.Piece
	Done    bitset.Set
	Skipped map[int]int
	BadRows int
	Failure string

	IsOpen, IsStocked, IsHalted, IsRetired, IsStoppable, IsMarked, IsMarking bool
}

type savedRound struct {
	ID      ID
	Backlog int
	Terms   Terms
	Founder string
	Seats   []savedSeat
	Left    []bool
	Causes  map[int]string
	Verdict Verdict
}

type savedSeat struct {
	Member, Takes int
	Held          map[int]split.Piece
	Taken         *split.Piece
}

// Landmarks counts the changes that no [Deed] redoes. An answer is safe to act on once there is a
// snapshot with all of them, and with every Depart and Restart.
func (d *Desk) Landmarks() int64 { return d.landmarks.Load() }

// Snapshot gives what [Desk.Restore] takes.
func (d *Desk) Snapshot() ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	saved := snapshot{Latest: map[string]int{}, Joins: d.joins, Departed: d.departed, Trails: d.trails}
	places := map[*backlog]int{}
	placeOf := func(b *backlog) int {
		if _, isSaved := places[b]; !isSaved {
			places[b], saved.Backlogs = len(places), append(saved.Backlogs, b.save())
		}
		return places[b]
	}
	for key, each := range d.latest {
		saved.Latest[key] = placeOf(each)
	}
	for id, each := range d.rounds {
		round := savedRound{
			id, placeOf(each.backlog), each.terms, each.founder, nil, each.left, each.causes,
			Verdict{each.steps, each.ended, each.sample},
		}
		for _, own := range each.seats {
			if own != nil {
				round.Seats = append(round.Seats, savedSeat{own.member, own.takes, own.held, own.taken})
			}
		}
		saved.Rounds = append(saved.Rounds, round)
	}
	return json.Marshal(saved)
}

func (b *backlog) save() savedBacklog {
	saved := savedBacklog{
		Terms: b.terms, Job: b.job, LastJoin: b.lastJoin, Done: b.done, Skipped: b.skipped, BadRows: b.badRows,
		IsOpen: b.isOpen, IsStocked: b.isStocked, IsHalted: b.isHalted, IsRetired: b.isRetired,
		IsStoppable: b.isStoppable,
		IsMarked:    b.isMarked, IsMarking: b.isMarked && b.storing > 0,
	}
	if b.isOpen { // until then the supply is being changed
		saved.Names = b.names()
		if b.ledgerPath() == "" {
			saved.Ledger = b.ledger
		}
	}
	if b.failure != nil {
		saved.Failure = b.failure.Error()
	}
	for _, piece := range b.queue {
		if piece.Skip > 0 {
			saved.Begun = append(saved.Begun, piece)
		}
	}
	return saved
}

// Restore comes before any other use of a desk that has the same configuration. The deeds that
// followed the snapshot come in their order.
func (d *Desk) Restore(ctx context.Context, state []byte, deeds []MembersDeed) error {
	var saved snapshot
	if err := json.Unmarshal(state, &saved); err != nil {
		return err
	}
	d.joins, d.departed, d.trails = saved.Joins, saved.Departed, saved.Trails
	backlogs := make([]*backlog, len(saved.Backlogs))
	for i, each := range saved.Backlogs {
		backlogs[i] = each.restore(d.config)
	}
	for key, place := range saved.Latest {
		d.latest[key] = backlogs[place]
	}
	for _, each := range saved.Rounds {
		restored := newRound(backlogs[each.Backlog], each.Terms, each.Founder, each.Left)
		restored.causes, restored.steps, restored.ended, restored.sample = each.Causes, each.Verdict.Steps,
			each.Verdict.Ended, each.Verdict.Sample
		for _, own := range each.Seats {
			restored.seat(own.Member)
			*restored.seats[own.Member] = seat{member: own.Member, held: own.Held, takes: own.Takes, taken: own.Taken}
		}
		d.rounds[each.ID] = restored
	}
	for _, deed := range deeds {
		if err := (member{d, deed.Member}).redo(ctx, deed.Deed); err != nil {
			return err
		}
	}
	for i, each := range backlogs {
		d.resume(ctx, each, saved.Backlogs[i].IsMarking)
	}
	return nil
}

// errDetached stays with a restored backlog that needs its supply no more.
var errDetached = errors.New("the feed has ended")

func (s savedBacklog) restore(config Config) *backlog {
	b := &backlog{
		supply: supply{config: config, terms: s.Terms, job: s.Job, ledger: s.Ledger}, seats: seats{},
		queue: s.Begun, lastJoin: s.LastJoin, done: s.Done, skipped: s.Skipped, badRows: s.BadRows,
		isOpen: s.IsOpen, isStocked: s.IsStocked, isHalted: s.IsHalted, isRetired: s.IsRetired,
		isStoppable: s.IsStoppable,
		isMarked:    s.IsMarked, detached: errDetached,
	}
	if s.Names.Folder != "" {
		b.output = &results.Folder{Names: s.Names}
	}
	if s.Failure != "" {
		b.failure = errors.New(s.Failure)
	}
	return b
}

// resume gives a restored backlog its side on storage. A failure there is the backlog's.
func (d *Desk) resume(ctx context.Context, b *backlog, isMarking bool) {
	var stocking context.Context
	stocking, b.cancel = context.WithCancel(d.lifetime)
	switch {
	case b.isRetired || !b.isOpen && b.failure != nil || b.isMarked && !isMarking: // its folder may have been moved since
		return
	case !b.isOpen:
		b.detached = nil
		d.supplies.Go(func() { d.stock(stocking, b) })
	default:
		b.detached = b.refill(ctx) // even after a failure, since members may have parts to retract
		b.failure = cmp.Or(b.failure, b.detached)
		if b.failure == nil && isMarking {
			b.failure = b.output.MarkComplete(ctx)
		}
		if len(b.seats) > 0 || isMarking {
			b.tally()
		}
		if b.failure == nil && !b.isStocked {
			d.supplies.Go(func() { d.keepStocked(stocking, b) })
		}
	}
	d.supplies.Go(func() { d.haltOnStop(stocking, b) })
}

func (b *backlog) refill(ctx context.Context) error {
	unfinished, err := b.reopen(ctx, &b.done)
	if err != nil {
		return err
	}
	held, skips := map[int]split.Piece{}, map[int]int{}
	for each := range b.seats {
		maps.Copy(held, each.held)
	}
	for _, begun := range b.queue {
		skips[begun.Number()] = max(skips[begun.Number()], begun.Skip)
	}
	b.queue = slices.DeleteFunc(unfinished, func(piece split.Piece) bool {
		_, isHeld := held[piece.Number()]
		delete(held, piece.Number())
		return isHeld
	})
	for number := range held {
		b.done.Put(number, true) // storage knows what a member that has died did last
	}
	for i, piece := range b.queue {
		b.queue[i].Skip = skips[piece.Number()]
	}
	return nil
}
