package split

import (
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
	// Spent has the iterations that are over, of which pinned were too old to keep but for a trail.
	Spent  []ID
	pinned int
	// Trails holds, for each member, where it has got to in the feeds of each name.
	Trails []map[string]*trail
}

type trail struct {
	Last ID
	// These are of its terms.
	Tail               Tail
	FirstEpoch, Epochs int
	// Origin is the first epoch that the member's first process asked for.
	Origin int
	// IsBehind says that the member had left Last and gone on to something else.
	IsBehind bool
	// From is where the current process's first iteration is, once it has made one after a restart.
	From               ID
	Restarted, Resumed bool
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
	c.restarts = &restarts{}
	for range c.members {
		c.restarts.Trails = append(c.restarts.Trails, map[string]*trail{})
	}
}

// Restart says that a member has died and will start again. The splits that it had not finished are
// handed out once more.
func (c *Coordinator) Restart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, current := range c.iterations {
		for _, claim := range current.Unfinished[index] {
			current.Returned = append(current.Returned, claim.number())
		}
		delete(current.Unfinished, index)
		delete(current.Last, index)
		if current.Terms.Tail != Keep && current.Joined.Has(index) {
			c.leave(id, index)
		}
	}
	if c.restarts != nil {
		for _, each := range c.restarts.Trails[index] {
			each.Restarted, each.Resumed = true, false
		}
	}
}

// place translates the ID of a member's call.
func (m member) place(id ID) ID {
	if m.restarts == nil {
		return id
	}
	name, namesake := splitName(id.Feed)
	path := m.restarts.Trails[m.index][name]
	if path == nil || !path.Resumed {
		return id
	}
	if _, first := splitName(path.From.Feed); namesake > 0 {
		return ID{name + strconv.Itoa(first+namesake), id.Iteration}
	}
	return ID{path.From.Feed, path.From.Iteration + id.Iteration}
}

// resume settles where a member that is about to join carries on, and gives that iteration's terms.
func (m member) resume(id ID, terms Terms) (Terms, error) {
	name, _ := splitName(id.Feed)
	trails := m.restarts.Trails[m.index]
	path := trails[name]
	switch {
	case path == nil || !path.Restarted:
		return terms, nil
	case path.Tail != Keep && len(m.members) > 1:
		return terms,
			fmt.Errorf("%s cannot start again by itself, since with tail=%q all workers take the same steps; "+
				"set tony.am.retry-count in place of max-restarts", m.members[m.index], path.Tail)
	case path.Tail != Keep:
		return terms, nil
	}
	// A lone member has nobody to keep up with, so the epoch that it asks for counts.
	chooses := len(m.members) == 1 && terms.FirstEpoch != path.Origin+id.Iteration*max(terms.Epochs, 1)
	if !path.Resumed {
		path.Resumed, path.From = true, path.Last
		loops := slices.ContainsFunc(slices.Collect(maps.Values(trails)), func(t *trail) bool {
			return !t.Last.isFirst()
		})
		if _, namesake := splitName(path.Last.Feed); path.IsBehind && namesake > 0 && path.Last.Iteration == 0 {
			path.From = ID{name + strconv.Itoa(namesake+1), 0}
		} else if path.IsBehind && loops || chooses {
			path.From.Iteration++
		}
	}
	if at := m.place(id); at.Feed == path.Last.Feed && !chooses {
		terms.Epochs = path.Epochs
		terms.FirstEpoch = path.FirstEpoch + (at.Iteration-path.Last.Iteration)*max(terms.Epochs, 1)
	}
	return terms, nil
}

func (id ID) isFirst() bool {
	_, namesake := splitName(id.Feed)
	return namesake == 0 && id.Iteration == 0
}

// moveOn records a join. What the member has left before that, it has chosen to leave.
func (m member) moveOn(id ID, terms Terms) {
	trails := m.restarts.Trails[m.index]
	for _, path := range trails {
		before := m.iterations[path.Last]
		if path.Last == id || path.Restarted && !path.Resumed || before != nil && !before.Left.Has(m.index) {
			continue
		}
		path.IsBehind = true
		if before != nil {
			delete(before.Unfinished, m.index)
			m.leave(path.Last, m.index)
		}
	}
	name, _ := splitName(id.Feed)
	if trails[name] == nil {
		trails[name] = &trail{Origin: terms.FirstEpoch}
	}
	path := trails[name]
	path.Last, path.IsBehind = id, false
	path.Tail, path.FirstEpoch, path.Epochs = terms.Tail, terms.FirstEpoch, terms.Epochs
}

func (m member) prepareForRestarts(id ID, fresh *iteration) {
	fresh.Unfinished = map[int][]ticket{}
	if slices.Contains(m.restarts.Spent, id) && fresh.Terms.Epochs > 0 {
		fresh.Claimed = fresh.Terms.Epochs * fresh.layout.claims
		for other := range m.members {
			fresh.Left.Put(other, true)
		}
	}
}

// spend forgets all but the latest, and those that a member would go back to.
func (r *restarts) spend(id ID) {
	const remembered = 1024
	r.Spent = append(r.Spent, id)
	if len(r.Spent) < 2*remembered+r.pinned {
		return
	}
	needed := map[ID]bool{}
	for _, trails := range r.Trails {
		for _, each := range trails {
			needed[each.Last] = true
		}
	}
	old, latest := r.Spent[:len(r.Spent)-remembered], r.Spent[len(r.Spent)-remembered:]
	old = slices.DeleteFunc(old, func(id ID) bool { return !needed[id] })
	r.Spent, r.pinned = slices.Concat(old, latest), len(old)
}
