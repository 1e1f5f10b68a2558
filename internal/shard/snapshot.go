package shard

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/ledger"
)

// A snapshot is a coordinator's state. Its listings are stored beside it, in the order of Listed.
type snapshot struct {
	State  *core.State
	Listed []savedListing
	// Ledgers has those that are kept only in memory, by their supplies.
	Ledgers map[int]*ledger.Ledger
}

type savedListing struct {
	Feed   string
	Origin int
}

// A TaskEntry is a log entry, with the task that has kept it.
type TaskEntry struct {
	Task int
	core.LogEntry
}

// Snapshot returns the state for [Coordinator.Restore].
func (c *Coordinator) Snapshot() (state []byte, listings []*unit.Listing, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	saved := snapshot{State: c.state, Ledgers: map[int]*ledger.Ledger{}}
	for _, each := range c.listings {
		if each.files != nil {
			saved.Listed = append(saved.Listed, savedListing{each.feed, each.origin})
			listings = append(listings, each.files)
		}
	}
	for number, each := range c.supplies {
		if each.ledgerPath() == "" && each.Config.Watch {
			saved.Ledgers[number] = each.ledger
		}
	}
	state, err := json.Marshal(saved)
	return state, listings, err
}

// Restore loads a snapshot into an unused coordinator that has the same Config. It then replays the entries that
// followed the snapshot, which must be in their order. A failure on storage fails one feed, and not the restoring.
func (c *Coordinator) Restore(
	ctx context.Context, state []byte, listings []*unit.Listing, entries []TaskEntry,
) error {
	saved := snapshot{State: core.New(nil, 0)}
	if err := json.Unmarshal(state, &saved); err != nil {
		return err
	}
	if len(saved.Listed) != len(listings) {
		return errors.New("some listings are missing")
	}
	for _, entry := range entries {
		saved.State.Replay(entry.Task, entry.LogEntry)
	}
	saved.State.TakeEffects() // what storage lacks of them is found below
	saved.State.PieceBytes = c.pieceBytes
	var live []*pieces
	c.change(func() {
		c.state = saved.State
		for i, each := range saved.Listed {
			c.listings = append(c.listings, newListed(each.Feed, each.Origin, listings[i]))
		}
		for _, supply := range c.state.LiveSupplies() {
			live = append(live, c.newPieces(supply))
			if inMemory := saved.Ledgers[supply.Number]; inMemory != nil {
				live[len(live)-1].ledger = inMemory
			}
		}
		if c.state.IsStopping() {
			c.stop()
		}
	})
	for _, each := range live {
		c.reopen(ctx, each)
	}
	return nil
}

func (c *Coordinator) reopen(ctx context.Context, from *pieces) {
	if !from.IsOpen {
		c.change(func() { c.inBackground(func() { c.openAndRefill(from) }) })
		return
	}
	unfinished, next, err := from.reopen(ctx)
	c.change(func() {
		if err != nil {
			from.failure = err
			c.state.Filled(from.Number, err)
			return
		}
		c.state.Reopened(from.Number, unfinished, next)
		if !from.IsFilled {
			c.inBackground(func() { c.refill(from) })
		}
	})
}
