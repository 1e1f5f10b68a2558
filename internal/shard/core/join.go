package core

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A cursor is where a member is among the iterations of a feed.
type cursor struct {
	// Iteration is the one that it has joined last. HasMovedOn says that it has left that, and joined another feed.
	Iteration  int
	HasMovedOn bool
	// FirstEpoch is the first that its first process asked for.
	FirstEpoch int
	restart
	// WaitingSince is when its present Join first had to wait.
	WaitingSince time.Time `json:"-"`
}

// hasWaited says whether the member's Join has been waiting for so long.
func (c *cursor) hasWaited(now time.Time, limit time.Duration) bool {
	if c.WaitingSince.IsZero() {
		c.WaitingSince = now
	}
	if now.Sub(c.WaitingSince) < limit {
		return false
	}
	c.WaitingSince = time.Time{}
	return true
}

func (s *State) join(now time.Time, task int, request Request) (Membership, error) {
	if it, own := s.find(task, request); own != nil && !own.HasLeft {
		return s.membership(it, own)
	}
	key, member := request.FeedKey(), request.Rank.MemberOf(task)
	known := s.Feeds[key]
	if known == nil {
		known = &feed{Name: request.Feed, group: s.groupOf(request.Rank), Made: s.tick(), Cursors: map[int]*cursor{}}
		s.Feeds[key] = known
		if !slices.Contains(s.RankCounts, known.Ranks) {
			s.RankCounts = append(s.RankCounts, known.Ranks)
		}
	}
	join := *request.Join
	if known.Cursors[member] == nil {
		known.Cursors[member] = &cursor{Iteration: -1, FirstEpoch: join.Config.Epochs.First}
	}
	at := known.Cursors[member]
	isRejoined, err := s.resume(known, member, request.Session, &join)
	if err != nil {
		return Membership{}, err
	}
	s.moveOn(member, key)

	it, err := s.findIteration(known, member, join)
	if it == nil && err == nil && at.IsAdrift {
		var isOver bool
		isOver, err = s.awaitPeers(now, known, member)
		if isOver {
			return Membership{Iteration: join.Iteration, Origin: join.Origin, IsOver: true}, nil
		}
	}
	if it == nil && err == nil {
		it, err = s.begin(now, member, key, join)
	}
	if err != nil {
		return Membership{}, err
	}
	for _, other := range known.Iterations {
		before := other.Sessions[member]
		if before != nil && (other == it || before.HasLeft && it.Supply != 0 && other.Supply == it.Supply) {
			s.release(other, before)
		}
	}
	own := &session{Name: request.Session, Member: member, IsRejoined: isRejoined}
	it.Sessions[member] = own
	s.applyStop(it)
	it.Gone.Put(member, false)
	it.Dry.Put(member, false)
	at.Iteration, at.HasMovedOn, at.WaitingSince = it.Number, false, time.Time{}
	s.forgetPast(known)
	s.changeDurably()
	return s.membership(it, own)
}

// moveOn notes that a member is alive and has gone on, so it has consumed what it was presumed to have.
func (s *State) moveOn(member int, to string) {
	who := s.Feeds[to].memberKey(member)
	if before := s.Feeds[s.LastFeeds[who]]; before != nil && before.Cursors[member] != nil {
		at := before.Cursors[member]
		for _, it := range before.Iterations {
			if own := it.Sessions[member]; own != nil && own.HasLeft && !own.HasFailed {
				s.confirm(it, own)
				at.HasMovedOn = at.HasMovedOn || it.Number == at.Iteration && !own.IsPeek && it.Feed != to
			}
		}
	}
	s.LastFeeds[who] = to
}

// findIteration returns the iteration that a member asks for, or nil if it has not begun.
//
// A peek may have another tail than the loop after it, as when NumPy peeks at a feed that a strategy then pads. So one
// number can have two iterations: one in lock-step, and one not.
func (s *State) findIteration(known *feed, member int, join Join) (*iteration, error) {
	index := slices.IndexFunc(known.Iterations, func(it *iteration) bool {
		return it.Number == join.Iteration && it.Config.isInStep() == join.Config.isInStep()
	})
	if index < 0 {
		return nil, nil
	}
	it, config := known.Iterations[index], join.Config
	if known.Cursors[member].IsAdrift { // it may have loaded a later state than its peers, which has set both
		config.Epochs, config.Seed = it.Config.Epochs, it.Config.Seed
	}
	switch {
	case reflect.DeepEqual(config, it.Config):
		return it, nil
	case !it.IsRead && !it.isActive():
		s.abandon(it)
		return nil, nil
	case config.Epochs.Resumed != it.Config.Epochs.Resumed:
		return nil, fmt.Errorf("%s and %s share a feed but have not loaded the same state; "+
			"call load_state_dict on every worker, with the state that one of them has saved",
			s.nameOf(it.group, it.FirstMember), s.nameOf(it.group, member))
	}
	return nil, s.mismatch(it, member)
}

func (s *State) mismatch(it *iteration, member int) error {
	return fmt.Errorf("%s and %s share a feed but differ in its paths, filters, transforms, tail, shuffling, seed, "+
		"epochs, watch, ledger, results or the way its files are read; "+
		"make them alike, or give each its own name= or shard=False",
		s.nameOf(it.group, it.FirstMember), s.nameOf(it.group, member))
}

// checkTails fails a session that is more than a peek, if the same iteration is also being read with another tail.
func (s *State) checkTails(it *iteration, own *session) error {
	if other := s.twinOf(s.Feeds[it.Feed], it.Number, it); other != nil && other.IsRead && it.IsRead {
		return s.mismatch(other, own.Member)
	}
	return nil
}

func (s *State) twinOf(known *feed, number int, except *iteration) *iteration {
	for _, it := range known.Iterations {
		if it.Number == number && it != except {
			return it
		}
	}
	return nil
}

// abandon drops an iteration that no member is in, and whose rows another one is to deliver.
func (s *State) abandon(it *iteration) {
	for _, each := range it.sessions() {
		s.release(it, each)
	}
	known := s.Feeds[it.Feed]
	known.Iterations = slices.DeleteFunc(known.Iterations, func(other *iteration) bool { return other == it })
}

// begin starts an iteration.
func (s *State) begin(now time.Time, member int, name string, join Join) (_ *iteration, err error) {
	known, config := s.Feeds[name], join.Config
	if config.Epochs.Resumed == "" {
		join.Position = nil
	}
	it := &iteration{
		Feed: name, group: known.group, Number: join.Iteration, Origin: join.Origin, Config: config,
		FirstMember: member, Sessions: map[int]*session{},
	}
	it.Seed, it.Epoch = s.seedOf(known.Name, join), config.Epochs.First
	for task := range s.Departed.All {
		it.putGone(task)
	}
	switch {
	case config.HasPieces():
		err = s.findSupply(now, it, member, join)
	case join.Opening == nil:
		err = &OpeningError{Members: it.Members, Origin: join.Origin, Config: config, Seed: it.Seed}
	default:
		it.Opening, it.NextEpoch = *join.Opening, config.Epochs.First
		it.IsStoppable = s.isEndedByStop(known, config.isEndless())
	}
	it.IsUntouched = s.Stop.isRequested() && len(it.Resumed) == 0
	if err != nil {
		return nil, err
	}
	known.Iterations = append(known.Iterations, it)
	s.openAccount(name, join)
	return it, nil
}

// seedOf gives each feed without a seed its own, so that one which is made anew for each epoch has a new order.
func (s *State) seedOf(name string, join Join) uint64 {
	if join.Config.Seed != nil {
		return *join.Config.Seed
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // a hash never fails
	return plan.SeedOf(s.Seed^hash.Sum64(), 0, join.Origin)
}

// membership answers a Join, once any supply is open.
func (s *State) membership(it *iteration, own *session) (Membership, error) {
	joined := Membership{
		Iteration: it.Number, Origin: it.Origin, Epochs: it.Config.Epochs, IsRejoined: own.IsRejoined,
		Member: own.Member, Members: it.Members, IsStoppable: it.IsStoppable, MixesPoorly: it.MixesPoorly,
		FirstStep: it.resumedSteps(it.Config.Epochs.First),
	}
	if err := s.failureOf(it); err != nil {
		s.leave(it, own, Leave{Cause: err.Error()})
		return Membership{}, err
	}
	if from := s.Supplies[it.Supply]; from != nil {
		if !from.IsOpen {
			return Membership{}, ErrNotYet
		}
		joined.Parts = from.Parts
		s.countParts(from)
	}
	return joined, nil
}
