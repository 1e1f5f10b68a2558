package core

import (
	"fmt"
	"slices"
	"time"
)

// peerTimeout is how long a member that has restarted waits for a peer to begin the next iteration.
const peerTimeout = time.Minute

// A restart is what is kept of a member that has died, and has started again by itself.
//
// Its new process counts iterations from 0, whether it replays its loop or resumes from a checkpoint. So it is taken to
// be at the top of the loop's body that it died in: its first iteration of each feed is the one that it joined last, or
// the next for a feed that comes later in the body. That may be an iteration too far, so it never begins one before its
// peers do.
type restart struct {
	// HasRestarted lasts until the new process has joined the feed, in the session Rejoined. IsAdrift lasts for good.
	HasRestarted, IsAdrift bool
	Rejoined               string
	// Resumes is the iteration that the new process is to join.
	Resumes int
}

// Restart says that a task has died and will start again. The rows that it had not consumed are handed out again.
func (s *State) Restart(task int) {
	s.endSessions(task, true)
	for it := range s.iterations {
		// Ranks in lock-step cannot rejoin a peer's iteration, but those of the only task all start again together.
		if len(s.Tasks) == 1 && it.Ranks > 1 && it.Config.isInStep() {
			s.Reset()
			return
		}
	}
	for _, known := range s.Feeds {
		for _, member := range known.membersIn(task) {
			at, last := known.Cursors[member], s.Feeds[s.LastFeeds[known.memberKey(member)]]
			if at == nil || at.Iteration < 0 || at.HasRestarted {
				continue
			}
			at.restart = restart{HasRestarted: true, IsAdrift: true, Resumes: at.Iteration}
			if at.HasMovedOn && last != nil && known.Made > last.Made {
				at.Resumes++
			}
		}
	}
}

// Depart says that a task will make no more calls, so that nobody waits for it.
func (s *State) Depart(task int, hasFailed bool) {
	s.Departed.Put(task, true)
	s.Failed.Put(task, hasFailed)
	s.endSessions(task, hasFailed)
	for it := range s.iterations {
		it.putGone(task)
	}
	s.warnOfDrift(task)
}

func (it *iteration) putGone(task int) {
	for _, member := range it.membersIn(task) {
		it.Gone.Put(member, true)
	}
}

// endSessions settles the sessions of a task whose processes have ended.
func (s *State) endSessions(task int, hasFailed bool) {
	for it := range s.iterations {
		for _, member := range it.membersIn(task) {
			if own := it.Sessions[member]; own != nil {
				s.endSession(it, own, hasFailed)
			}
		}
	}
	s.changeDurably()
}

func (s *State) endSession(it *iteration, own *session, hasFailed bool) {
	at := s.Feeds[it.Feed].Cursors[own.Member]
	if hasFailed && (!own.HasLeft || at.Iteration == it.Number && !at.HasMovedOn) {
		own.HasFailed, own.Presumed = true, 0
		s.blame(it, own)
	}
	if !own.HasLeft {
		s.leave(it, own, Leave{})
	}
	s.confirm(it, own)
}

// Reset says that all members start again. Only the accounts and any stop are kept.
func (s *State) Reset() {
	for name := range s.Feeds {
		s.interrupt(name)
	}
	fresh := New(s.Tasks, s.Seed)
	fresh.Accounts, fresh.Clock, fresh.Stop.Time, fresh.PieceBytes = s.Accounts, s.Clock, s.Stop.Time, s.PieceBytes
	fresh.RankCounts = s.RankCounts
	for number := range s.Supplies {
		s.effects.Retired = append(s.effects.Retired, number)
	}
	fresh.effects = s.effects
	*s = *fresh
	s.changeDurably()
}

// resume changes a restarted member's first Join of a feed, to the iteration in which it carries on.
func (s *State) resume(known *feed, member int, session string, join *Join) (isRejoined bool, _ error) {
	at, config := known.Cursors[member], &join.Config
	if !at.HasRestarted && at.Rejoined != session {
		return false, nil
	}
	index := slices.IndexFunc(known.Iterations, func(it *iteration) bool {
		return it.Number == at.Iteration && it.Sessions[member] != nil
	})
	isAlone := known.Members == 1
	if index >= 0 && !isAlone && known.Iterations[index].Config.isInStep() && known.Iterations[index].IsRead {
		return false, fmt.Errorf(
			"%s cannot start again by itself, since with tail=%q all workers take the same steps; "+
				"set tony.am.retry-count in place of max-restarts",
			s.Tasks[known.taskOf(member)], known.Iterations[index].Config.Tail)
	}
	isNew := at.HasRestarted
	at.HasRestarted, at.Rejoined = false, session
	// A lone member has nobody to keep up with, so where it asks to begin counts.
	if isAlone && (config.isPlanned() || config.Epochs.Resumed != "" || config.Epochs.First != at.FirstEpoch) {
		if isNew && index >= 0 {
			s.interrupt(known.Iterations[index].Feed)
			at.Resumes, at.IsAdrift = at.Iteration+1, false
			for _, it := range slices.Clone(known.Iterations) {
				s.abandon(it)
			}
		}
		join.Iteration, join.Origin = at.Resumes, at.Resumes
		return true, nil
	}
	join.Iteration = at.Resumes
	if index >= 0 {
		last := known.Iterations[index]
		join.Origin, config.Epochs = last.Origin, last.Config.Epochs
		if epochs := last.Config.Epochs; at.Resumes > last.Number && epochs.End > 0 && last.Supply == 0 {
			config.Epochs = Epochs{First: epochs.End, End: 2*epochs.End - epochs.Nominal, Nominal: epochs.End}
		}
	}
	return true, nil
}

// awaitPeers keeps a member that has restarted from beginning an iteration which its peers may never read. isOver says
// that they have not begun it, and so the member gets no rows.
func (s *State) awaitPeers(now time.Time, known *feed, member int) (isOver bool, _ error) {
	hasPeer, hasLivePeer := false, false
	for peer, at := range known.Cursors {
		if peer != member && !at.IsAdrift && !s.Failed.Has(known.taskOf(peer)) {
			hasPeer = true
			hasLivePeer = hasLivePeer || !s.Departed.Has(known.taskOf(peer))
		}
	}
	if hasLivePeer && !known.Cursors[member].hasWaited(now, peerTimeout) {
		return false, ErrNotYet
	}
	return hasPeer, nil
}
