package split

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
)

// A snapshot refers to listings by their places in a list that goes with it.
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

// Landmarks counts the changes that no [Deed] redoes: listings, and joins that a restart goes by.
// An answer is safe to act on once there is a snapshot with all of them, and with every Depart, Restart and Drain.
func (c *Coordinator) Landmarks() int64 { return c.landmarks.Load() }

// Snapshot gives what [Coordinator.Restore] takes.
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
	saved.HasEndless, saved.Begun = c.stop.hasEndless, slices.Collect(maps.Keys(c.stop.begun))
	c.stop.mu.Unlock()
	state, err := json.Marshal(saved)
	return state, listings, err
}

// Restore comes before any other use of a coordinator that has the same members and seed.
func (c *Coordinator) Restore(state []byte, listings []*Listing) error {
	var saved snapshot
	if err := json.Unmarshal(state, &saved); err != nil {
		return err
	}
	c.departed, c.restarts, c.stop.hasEndless = saved.Departed, saved.Restarts, saved.HasEndless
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
