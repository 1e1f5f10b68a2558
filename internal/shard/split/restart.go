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
	// Finished lists the iterations that are over, so that a restarted member does not read one again. Old ones are
	// dropped, unless a resume cursor points at them. pinned is how many were last kept for that reason.
	Finished []ID
	pinned   int
	// Cursors has each member's resume cursor for each name of a feed.
	Cursors []map[string]*resumeCursor
}

// A resumeCursor is how far a member has got in the feeds of one name.
type resumeCursor struct {
	// Last is the iteration that the member joined last.
	Last ID
	// These are from the config of that iteration.
	Tail               Tail
	FirstEpoch, Epochs int
	// Origin is the first epoch that the member's first process asked for.
	Origin int
	// HasMovedOn says that the member had left Last and gone on to something else.
	HasMovedOn bool
	// From is where the current process's first iteration is, once it has made one after a restart.
	From               ID
	Restarted, Resumed bool
}

// splitName takes an ID's Feed apart, into the name with its slash and the instance number.
func splitName(feed string) (name string, instance int) {
	at := strings.LastIndexByte(feed, '/')
	instance, _ = strconv.Atoi(feed[at+1:]) // without a number, it is the only one
	return feed[:at+1], instance
}

// AllowRestarts makes the coordinator keep what [Coordinator.Restart] needs. It comes before any
// member's call.
func (c *Coordinator) AllowRestarts() {
	c.restarts = &restarts{}
	for range c.members {
		c.restarts.Cursors = append(c.restarts.Cursors, map[string]*resumeCursor{})
	}
}

// Restart says that a member has died and will start again. The splits that it had not finished are
// handed out once more.
func (c *Coordinator) Restart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, current := range c.iterations {
		for _, lease := range current.Unfinished[index] {
			current.Returned = append(current.Returned, lease.number())
		}
		delete(current.Unfinished, index)
		delete(current.Last, index)
		if current.Config.Tail != Keep && current.Joined.Has(index) {
			c.leave(id, index)
		}
	}
	if c.restarts != nil {
		for _, each := range c.restarts.Cursors[index] {
			each.Restarted, each.Resumed = true, false
		}
	}
}

// translate turns the ID in a member's call into the ID that its peers use. They differ after a restart, since the
// new process counts from 0.
func (m member) translate(id ID) ID {
	if m.restarts == nil {
		return id
	}
	name, instance := splitName(id.Feed)
	cursor := m.restarts.Cursors[m.index][name]
	if cursor == nil || !cursor.Resumed {
		return id
	}
	if _, first := splitName(cursor.From.Feed); instance > 0 {
		return ID{name + strconv.Itoa(first+instance), id.Iteration}
	}
	return ID{cursor.From.Feed, cursor.From.Iteration + id.Iteration}
}

// resume decides where a restarted member that is about to join carries on, and returns that iteration's config.
func (m member) resume(id ID, config FeedConfig) (FeedConfig, error) {
	name, _ := splitName(id.Feed)
	cursors := m.restarts.Cursors[m.index]
	cursor := cursors[name]
	switch {
	case cursor == nil || !cursor.Restarted:
		return config, nil
	case cursor.Tail != Keep && len(m.members) > 1:
		return config, fmt.Errorf("%s cannot start again by itself, "+
			"since with tail=%q all workers take the same steps; "+
			"set tony.am.retry-count in place of max-restarts", m.members[m.index], cursor.Tail)
	case cursor.Tail != Keep:
		return config, nil
	}
	// A lone member has nobody to keep up with, so the epoch that it asks for counts.
	chooses := len(m.members) == 1 && config.FirstEpoch != cursor.Origin+id.Iteration*max(config.Epochs, 1)
	if !cursor.Resumed {
		cursor.Resumed, cursor.From = true, cursor.Last
		loops := slices.ContainsFunc(slices.Collect(maps.Values(cursors)), func(t *resumeCursor) bool {
			return !t.Last.isFirst()
		})
		if _, instance := splitName(cursor.Last.Feed); cursor.HasMovedOn && instance > 0 && cursor.Last.Iteration == 0 {
			cursor.From = ID{name + strconv.Itoa(instance+1), 0}
		} else if cursor.HasMovedOn && loops || chooses {
			cursor.From.Iteration++
		}
	}
	if at := m.translate(id); at.Feed == cursor.Last.Feed && !chooses {
		config.Epochs = cursor.Epochs
		config.FirstEpoch = cursor.FirstEpoch + (at.Iteration-cursor.Last.Iteration)*max(config.Epochs, 1)
	}
	return config, nil
}

func (id ID) isFirst() bool {
	_, instance := splitName(id.Feed)
	return instance == 0 && id.Iteration == 0
}

// recordJoin moves a member's resume cursor. A member that left an iteration and then joins another has left on
// purpose, so its unfinished leases there are dropped.
func (m member) recordJoin(id ID, config FeedConfig) {
	cursors := m.restarts.Cursors[m.index]
	for _, cursor := range cursors {
		before := m.iterations[cursor.Last]
		if cursor.Last == id || cursor.Restarted && !cursor.Resumed || before != nil && !before.Left.Has(m.index) {
			continue
		}
		cursor.HasMovedOn = true
		if before != nil {
			delete(before.Unfinished, m.index)
			m.leave(cursor.Last, m.index)
		}
	}
	name, _ := splitName(id.Feed)
	if cursors[name] == nil {
		cursors[name] = &resumeCursor{Origin: config.FirstEpoch}
	}
	cursor := cursors[name]
	cursor.Last, cursor.HasMovedOn = id, false
	cursor.Tail = config.Tail
	cursor.FirstEpoch = config.FirstEpoch
	cursor.Epochs = config.Epochs
}

// prepareForRestarts makes a new iteration track unfinished leases. If the iteration was over before, and a restarted
// member has come back to it, it starts out exhausted.
func (m member) prepareForRestarts(id ID, fresh *iteration) {
	fresh.Unfinished = map[int][]leaseID{}
	if slices.Contains(m.restarts.Finished, id) && fresh.Config.Epochs > 0 {
		fresh.Issued = fresh.Config.Epochs * fresh.layout.leases
		for other := range m.members {
			fresh.Left.Put(other, true)
		}
	}
}

// noteFinished records that an iteration is over. It keeps the latest ones, and those that a member would go back to.
func (r *restarts) noteFinished(id ID) {
	const remembered = 1024
	r.Finished = append(r.Finished, id)
	if len(r.Finished) < 2*remembered+r.pinned {
		return
	}
	needed := map[ID]bool{}
	for _, cursors := range r.Cursors {
		for _, each := range cursors {
			needed[each.Last] = true
		}
	}
	old, latest := r.Finished[:len(r.Finished)-remembered], r.Finished[len(r.Finished)-remembered:]
	old = slices.DeleteFunc(old, func(id ID) bool { return !needed[id] })
	r.Finished = slices.Concat(old, latest)
	r.pinned = len(old)
}
