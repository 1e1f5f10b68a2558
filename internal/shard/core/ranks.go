package core

import (
	"fmt"
	"slices"
)

// A Rank is one of the processes among which a task divides its share. The zero Rank is a task that does not.
type Rank struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// IsValid says that the rank is one of its count.
func (r Rank) IsValid() bool { return 0 <= r.Index && r.Index < r.ranks() && r.Count >= 0 }

func (r Rank) ranks() int { return max(r.Count, 1) }

// MemberOf returns the number of a task's rank among the members of its feeds.
func (r Rank) MemberOf(task int) int { return task*r.ranks() + r.Index }

// FeedKey is the name by which the state knows the request's feed. A script may read a feed before it starts its ranks,
// and they may then read one of the same name. Those two have other members, and so are kept apart.
func (r Request) FeedKey() string { return feedKey(r.Feed, r.Rank.ranks()) }

func feedKey(name string, ranks int) string {
	if ranks == 1 {
		return name
	}
	return fmt.Sprintf("%s\x00%d", name, ranks)
}

// A group is the members of a feed: the same number of ranks in each task, numbered task by task.
type group struct {
	Ranks, Members int
}

func (s *State) groupOf(rank Rank) group {
	return group{Ranks: rank.ranks(), Members: rank.ranks() * len(s.Tasks)}
}

func (g group) taskOf(member int) int { return member / g.Ranks }

// membersIn returns a task's members.
func (g group) membersIn(task int) []int {
	members := make([]int, g.Ranks)
	for rank := range members {
		members[rank] = task*g.Ranks + rank
	}
	return members
}

// memberKey tells a member from those of other groups.
func (g group) memberKey(member int) string { return fmt.Sprint(member, "/", g.Ranks) }

// nameOf is what the user is shown as a member's name.
func (s *State) nameOf(in group, member int) string {
	if in.Ranks == 1 {
		return s.Tasks[member]
	}
	return fmt.Sprintf("local rank %d of %s", member%in.Ranks, s.Tasks[in.taskOf(member)])
}

// checkRanks fails a session that is more than a peek, if another task reads the feed with another number of ranks.
// Each of the two would get rows that the other gets too.
func (s *State) checkRanks(it *iteration, own *session) error {
	if len(s.RankCounts) == 1 || !own.IsReading {
		return nil
	}
	known, task := s.Feeds[it.Feed], it.taskOf(own.Member)
	for _, ranks := range s.RankCounts {
		other := s.Feeds[feedKey(known.Name, ranks)]
		if other == nil || other.isKnownTo(task) {
			continue
		}
		for _, theirs := range other.Iterations {
			for _, each := range theirs.sessions() {
				if peer := other.taskOf(each.Member); each.IsReading && !known.isKnownTo(peer) {
					return fmt.Errorf("%s and %s share a feed but have %d and %d ranks; "+
						"start the same number of ranks in every worker", s.Tasks[task], s.Tasks[peer], it.Ranks, ranks)
				}
			}
		}
	}
	return nil
}

// isKnownTo says that one of a task's ranks has asked to join the feed.
func (f *feed) isKnownTo(task int) bool {
	return slices.ContainsFunc(f.membersIn(task), func(member int) bool { return f.Cursors[member] != nil })
}

// isPeekBeforeRanks says that an account is only of peeks, at a feed that other members have an account of.
func (s *State) isPeekBeforeRanks(of *feedAccount) bool {
	return of.Rows == 0 && slices.ContainsFunc(s.RankCounts, func(ranks int) bool {
		other := s.Accounts[feedKey(of.FeedName, ranks)]
		return other != nil && other != of && (other.Rows > 0 || other.Made > of.Made)
	})
}
