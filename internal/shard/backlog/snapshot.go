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

// A snapshot is a dispatcher's state. It leaves out the queues, which are the pieces that storage has as unfinished
// and no member holds. It also leaves out who is starved, since members that wait will ask again.
type snapshot struct {
	Backlogs   []savedBacklog
	Iterations []savedIteration
	// Latest and the iterations refer to backlogs by their index in Backlogs.
	Latest   map[string]int
	Joins    int
	Departed []bool
	Cursors  []map[string]*resumeCursor
}

type savedBacklog struct {
	Feed     FeedConfig
	Job      string
	Names    results.Names
	LastJoin int
	// Ledger is set only for a ledger that is kept in memory.
	Ledger *ledger.Ledger
	// Begun are the pieces in the queue of which some rows are consumed.
	Begun   []split.Piece
	Done    bitset.Set
	Skipped map[int]int
	BadRows int
	Failure string

	IsOpen, IsFilled, IsHalted, IsRetired, IsStoppable, IsMarked, IsMarking bool
}

type savedIteration struct {
	ID          ID
	Backlog     int
	Feed        FeedConfig
	FirstMember string
	Members     []savedMembership
	Left        []bool
	Causes      map[int]string
	Grant       Grant
}

type savedMembership struct {
	Member, Takes int
	Held          map[int]split.Piece
	Taken         *split.Piece
}

// DurableChanges counts the changes that no [LogEntry] replays. A response is safe to act on once a snapshot includes
// all of them, and every Depart and Restart.
func (d *Dispatcher) DurableChanges() int64 { return d.durableChanges.Load() }

// Snapshot returns the state for [Dispatcher.Restore].
func (d *Dispatcher) Snapshot() ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	saved := snapshot{Latest: map[string]int{}, Joins: d.joins, Departed: d.departed, Cursors: d.cursors}
	places := map[*backlog]int{}
	placeOf := func(b *backlog) int {
		if _, isSaved := places[b]; !isSaved {
			places[b] = len(places)
			saved.Backlogs = append(saved.Backlogs, b.save())
		}
		return places[b]
	}
	for key, each := range d.latest {
		saved.Latest[key] = placeOf(each)
	}
	for id, each := range d.iterations {
		state := savedIteration{
			id, placeOf(each.backlog), each.feed, each.firstMember, nil, each.left, each.causes,
			Grant{each.steps, each.ended, each.sample},
		}
		for _, own := range each.members {
			if own != nil {
				state.Members = append(state.Members, savedMembership{own.member, own.takes, own.held, own.taken})
			}
		}
		saved.Iterations = append(saved.Iterations, state)
	}
	return json.Marshal(saved)
}

func (b *backlog) save() savedBacklog {
	saved := savedBacklog{
		Feed: b.feed, Job: b.job, LastJoin: b.lastJoin, Done: b.done, Skipped: b.skipped, BadRows: b.badRows,
		IsOpen: b.isOpen, IsFilled: b.isFilled, IsHalted: b.isHalted, IsRetired: b.isRetired,
		IsStoppable: b.isStoppable,
		IsMarked:    b.isMarked, IsMarking: b.isMarked && b.storing > 0,
	}
	// Until it is open, the source is being changed without the lock.
	if b.isOpen {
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

// Restore loads a snapshot into an unused dispatcher that has the same Config. It then replays the entries that
// followed the snapshot, which must be in their order.
func (d *Dispatcher) Restore(ctx context.Context, state []byte, entries []MemberEntry) error {
	var saved snapshot
	if err := json.Unmarshal(state, &saved); err != nil {
		return err
	}
	d.joins = saved.Joins
	d.departed = saved.Departed
	d.cursors = saved.Cursors
	backlogs := make([]*backlog, len(saved.Backlogs))
	for i, each := range saved.Backlogs {
		backlogs[i] = each.restore(d.config)
	}
	for key, place := range saved.Latest {
		d.latest[key] = backlogs[place]
	}
	for _, each := range saved.Iterations {
		restored := newIteration(backlogs[each.Backlog], each.Feed, each.FirstMember, each.Left)
		restored.causes = each.Causes
		restored.steps = each.Grant.Steps
		restored.ended = each.Grant.Ended
		restored.sample = each.Grant.Sample
		for _, own := range each.Members {
			restored.add(own.Member)
			*restored.members[own.Member] = membership{
				member: own.Member, held: own.Held, takes: own.Takes, taken: own.Taken,
			}
		}
		d.iterations[each.ID] = restored
	}
	for _, entry := range entries {
		if err := (member{d, entry.Member}).replay(ctx, entry.LogEntry); err != nil {
			return err
		}
	}
	for i, each := range backlogs {
		d.resume(ctx, each, saved.Backlogs[i].IsMarking)
	}
	return nil
}

// errDetached marks a restored backlog that no longer needs its source.
var errDetached = errors.New("the feed has ended")

func (s savedBacklog) restore(config Config) *backlog {
	b := &backlog{
		pieceSource: pieceSource{config: config, feed: s.Feed, job: s.Job, ledger: s.Ledger}, members: memberships{},
		queue: s.Begun, lastJoin: s.LastJoin, done: s.Done, skipped: s.Skipped, badRows: s.BadRows,
		isOpen: s.IsOpen, isFilled: s.IsFilled, isHalted: s.IsHalted, isRetired: s.IsRetired,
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

// resume reopens the source of a restored backlog. A failure on storage fails that backlog, and not the adoption.
func (d *Dispatcher) resume(ctx context.Context, b *backlog, isMarking bool) {
	var refilling context.Context
	refilling, b.cancel = context.WithCancel(d.lifetime)
	switch {
	// A finished backlog is not reopened, since its folder may have been moved.
	case b.isRetired || !b.isOpen && b.failure != nil || b.isMarked && !isMarking:
		return
	case !b.isOpen:
		b.detached = nil
		d.background.Go(func() { d.openAndRefill(refilling, b) })
	default:
		// The source is reopened even after a failure, since members may have parts to retract.
		b.detached = b.rebuildQueue(ctx)
		b.failure = cmp.Or(b.failure, b.detached)
		if b.failure == nil && isMarking {
			b.failure = b.output.MarkComplete(ctx)
		}
		if len(b.members) > 0 || isMarking {
			b.reportPartCount()
		}
		if b.failure == nil && !b.isFilled {
			d.background.Go(func() { d.refill(refilling, b) })
		}
	}
	d.background.Go(func() { d.haltOnStop(refilling, b) })
}

// rebuildQueue reopens the source, and queues the unfinished pieces that no member holds.
func (b *backlog) rebuildQueue(ctx context.Context) error {
	unfinished, err := b.reopen(ctx, &b.done)
	if err != nil {
		return err
	}
	held, skips := map[int]split.Piece{}, map[int]int{}
	for each := range b.members {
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
		// Storage has this piece as finished, so its member died before it could say so.
		b.done.Put(number, true)
	}
	for i, piece := range b.queue {
		b.queue[i].Skip = skips[piece.Number()]
	}
	return nil
}
