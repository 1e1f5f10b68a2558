package split

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// restarts is what a coordinator keeps so that a member can die and start again by itself.
//
// The new process counts its iterations from 0, whether it replays its loop or resumes from a
// checkpoint. So its first iteration of each feed is taken to be the one that it died in.
type restarts struct {
	// spent has the iterations that are over.
	spent map[ID]bool
	// trails holds, for each member, where it has got to in the feeds of each name.
	trails []map[string]*trail
}

type trail struct {
	last  ID
	terms Terms
	// origin is the first epoch that the member's first process asked for.
	origin int
	// isBehind says that the member had left last and gone on to something else.
	isBehind bool
	// from is where the current process's first iteration is, once it has made one after a restart.
	from               ID
	restarted, resumed bool
}

// splitName takes an ID's Feed apart.
func splitName(feed string) (name string, namesake int) {
	at := strings.LastIndexByte(feed, '/')
	namesake, _ = strconv.Atoi(feed[at+1:]) // without a number, it is the only one
	return feed[:at+1], namesake
}

// AllowRestarts makes the coordinator keep what [Coordinator.Restart] needs. It comes before any
// member's call.
func (c *Coordinator) AllowRestarts() {
	c.restarts = &restarts{spent: map[ID]bool{}}
	for range c.members {
		c.restarts.trails = append(c.restarts.trails, map[string]*trail{})
	}
}

// Restart says that a member has died and will start again. The splits that it had not finished are
// handed out once more.
func (c *Coordinator) Restart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, current := range c.iterations {
		for _, claim := range current.unfinished[index] {
			current.returned = append(current.returned, claim.Claim)
		}
		delete(current.unfinished, index)
		delete(current.lastClaims, index)
		if current.terms.Tail != Keep && current.joined[index] {
			c.leave(id, index)
		}
	}
	if c.restarts != nil {
		for _, each := range c.restarts.trails[index] {
			each.restarted, each.resumed = true, false
		}
	}
}

// place translates the ID of a member's call.
func (m member) place(id ID) ID {
	if m.restarts == nil {
		return id
	}
	name, namesake := splitName(id.Feed)
	path := m.restarts.trails[m.index][name]
	if path == nil || !path.resumed {
		return id
	}
	if _, first := splitName(path.from.Feed); namesake > 0 {
		return ID{name + strconv.Itoa(first+namesake), id.Iteration}
	}
	return ID{path.from.Feed, path.from.Iteration + id.Iteration}
}

// resume settles where a member that is about to join carries on, and gives that iteration's terms.
func (m member) resume(id ID, terms Terms) (Terms, error) {
	name, _ := splitName(id.Feed)
	trails := m.restarts.trails[m.index]
	path := trails[name]
	switch {
	case path == nil || !path.restarted:
		return terms, nil
	case path.terms.Tail != Keep && len(m.members) > 1:
		return terms, fmt.Errorf("%s cannot start again by itself, since with tail=%q all workers take the same steps; "+
			"set tony.am.retry-count in place of max-restarts", m.members[m.index], path.terms.Tail)
	case path.terms.Tail != Keep:
		return terms, nil
	}
	// A lone member has nobody to keep up with, so the epoch that it asks for counts.
	chooses := len(m.members) == 1 && terms.FirstEpoch != path.origin+id.Iteration*max(terms.Epochs, 1)
	if !path.resumed {
		path.resumed, path.from = true, path.last
		loops := slices.ContainsFunc(slices.Collect(maps.Values(trails)), func(t *trail) bool { return !t.last.isFirst() })
		if _, namesake := splitName(path.last.Feed); path.isBehind && namesake > 0 && path.last.Iteration == 0 {
			path.from = ID{name + strconv.Itoa(namesake+1), 0}
		} else if path.isBehind && loops || chooses {
			path.from.Iteration++
		}
	}
	if at := m.place(id); at.Feed == path.last.Feed && !chooses {
		terms.Epochs = path.terms.Epochs
		terms.FirstEpoch = path.terms.FirstEpoch + (at.Iteration-path.last.Iteration)*max(terms.Epochs, 1)
	}
	return terms, nil
}

func (id ID) isFirst() bool {
	_, namesake := splitName(id.Feed)
	return namesake == 0 && id.Iteration == 0
}

// moveOn records a join. What the member has left before that, it has chosen to leave.
func (m member) moveOn(id ID, terms Terms) {
	trails := m.restarts.trails[m.index]
	for _, path := range trails {
		before := m.iterations[path.last]
		if path.last == id || path.restarted && !path.resumed || before != nil && !before.left[m.index] {
			continue
		}
		if path.isBehind = true; before != nil {
			delete(before.unfinished, m.index)
			m.leave(path.last, m.index)
		}
	}
	name, _ := splitName(id.Feed)
	if trails[name] == nil {
		trails[name] = &trail{origin: terms.FirstEpoch}
	}
	trails[name].last, trails[name].terms, trails[name].isBehind = id, terms, false
}

func (m member) prepareForRestarts(id ID, fresh *iteration) {
	fresh.unfinished = map[int][]numberedClaim{}
	if m.restarts.spent[id] && fresh.terms.Epochs > 0 {
		fresh.claimed = fresh.terms.Epochs * len(fresh.queue)
		for other := range fresh.left {
			fresh.left[other] = true
		}
	}
}

func (m member) Finish(_ context.Context, id ID, claims int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current := m.iterations[m.place(id)]; current != nil && current.unfinished != nil {
		current.unfinished[m.index] = slices.DeleteFunc(current.unfinished[m.index], func(claim numberedClaim) bool { return claim.n < claims })
		maps.DeleteFunc(current.unfinished, func(_ int, left []numberedClaim) bool { return len(left) == 0 })
	}
	return nil
}
