package split

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
)

// A snapshot is a coordinator's state. It refers to listings by their index in a list that is stored beside it.
type snapshot struct {
	Feeds      []savedFeed
	Iterations []savedIteration
	Departed   bitset.Set
	Restarts   *restarts

	IsStopping, HasEndless bool
	Begun                  []string
}

type savedFeed struct {
	Feed    string
	Listing int
}

type savedIteration struct {
	ID      ID
	Listing int
	State   *iteration
}

// DurableChanges counts the changes that no [LogEntry] replays: listings, and the joins that a restarted member
// depends on. A response is safe to act on once a snapshot includes all of them, and every Depart, Restart and Drain.
func (c *Coordinator) DurableChanges() int64 { return c.durableChanges.Load() }

// Snapshot returns the state for [Coordinator.Restore].
func (c *Coordinator) Snapshot() (state []byte, listings []*Listing, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	placeOf := func(listing *Listing) int {
		if !slices.Contains(listings, listing) {
			listings = append(listings, listing)
		}
		return slices.Index(listings, listing)
	}
	saved := snapshot{Departed: c.departed, Restarts: c.restarts, IsStopping: c.stop.IsRequested()}
	for _, each := range c.listings {
		if each.listing != nil {
			saved.Feeds = append(saved.Feeds, savedFeed{each.feed, placeOf(each.listing)})
		}
	}
	for id, each := range c.iterations {
		saved.Iterations = append(saved.Iterations, savedIteration{id, placeOf(each.layout.listing), each})
	}
	c.stop.mu.Lock()
	saved.HasEndless = c.stop.hasEndless
	saved.Begun = slices.Collect(maps.Keys(c.stop.begun))
	c.stop.mu.Unlock()
	state, err := json.Marshal(saved)
	return state, listings, err
}

// Restore loads a snapshot into an unused coordinator that has the same members and seed.
func (c *Coordinator) Restore(state []byte, listings []*Listing) error {
	var saved snapshot
	if err := json.Unmarshal(state, &saved); err != nil {
		return err
	}
	c.departed = saved.Departed
	c.restarts = saved.Restarts
	c.stop.hasEndless = saved.HasEndless
	for _, each := range saved.Feeds {
		c.listings = append(c.listings, &feedFiles{each.Feed, make(chan struct{}, 1), listings[each.Listing]})
	}
	for _, each := range saved.Iterations {
		c.install(each.ID, each.State, listings[each.Listing])
	}
	for _, feed := range saved.Begun {
		c.stop.begun[feed] = true
	}
	if saved.IsStopping {
		c.stop.request()
	}
	return nil
}
