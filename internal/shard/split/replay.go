package split

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A LogEntry is a call that was answered, with as much of the answer as depended on other members.
type LogEntry struct {
	ID ID `json:"id"`
	// One of these is set, to the call's argument.
	Join    *FeedConfig `json:"join,omitempty"`
	Acquire *int        `json:"acquire,omitempty"`
	Finish  *int        `json:"finish,omitempty"`
	Advance *Progress   `json:"advance,omitempty"`
	Skip    *Skipped    `json:"skip,omitempty"`
	Leave   *string     `json:"leave,omitempty"`

	Number int   `json:"number,omitempty"`
	Grant  Grant `json:"grant,omitzero"`
}

// CompactionKey is the same for those entries of one member of which only the last matters. It is empty for others.
func (d LogEntry) CompactionKey() string {
	switch {
	case d.Advance != nil:
		return fmt.Sprint("advance ", d.ID, d.Advance.Epoch)
	case d.Skip != nil:
		return fmt.Sprint("skip ", d.ID, d.Skip.Epoch)
	}
	return ""
}

// Record wraps a source, so that a call is described in entry.
func Record(source Source, entry *LogEntry) Source { return recorder{source, entry} }

type recorder struct {
	Source
	entry *LogEntry
}

func (r recorder) Join(ctx context.Context, id ID, config FeedConfig) (Plan, error) {
	plan, err := r.Source.Join(ctx, id, config)
	// The entry keeps the first member's hint, since that member's own entry may be lost.
	config.Chunkable = plan.Chunkable
	*r.entry = LogEntry{ID: id, Join: &config}
	return plan, err
}

func (r recorder) Acquire(ctx context.Context, id ID, n int) (Lease, error) {
	lease, err := r.Source.Acquire(ctx, id, n)
	*r.entry = LogEntry{ID: id, Acquire: &n, Number: lease.Number}
	return lease, err
}

func (r recorder) Finish(ctx context.Context, id ID, leases int) error {
	*r.entry = LogEntry{ID: id, Finish: &leases}
	return r.Source.Finish(ctx, id, leases)
}

func (r recorder) Advance(ctx context.Context, id ID, progress Progress) (Grant, error) {
	grant, err := r.Source.Advance(ctx, id, progress)
	*r.entry = LogEntry{ID: id, Advance: &progress, Grant: grant}
	return grant, err
}

func (r recorder) Skip(ctx context.Context, id ID, skipped Skipped) (int, error) {
	*r.entry = LogEntry{ID: id, Skip: &skipped}
	return r.Source.Skip(ctx, id, skipped)
}

func (r recorder) Leave(ctx context.Context, id ID, cause string) error {
	*r.entry = LogEntry{ID: id, Leave: &cause}
	return r.Source.Leave(ctx, id, cause)
}

// Replay repeats a member's call that came after the snapshot, with the same outcome. Entries must come in their
// order. A call whose response was lost has no entry, and its member will make it again.
func (c *Coordinator) Replay(ctx context.Context, index int, entry LogEntry) error {
	m := member{c, index}
	switch {
	case entry.Finish != nil:
		return m.Finish(ctx, entry.ID, *entry.Finish)
	case entry.Skip != nil:
		// It fails only if the iteration is over, and then its bad rows no longer matter.
		_, _ = m.Skip(ctx, entry.ID, *entry.Skip)
		return nil
	case entry.Leave != nil:
		return m.Leave(ctx, entry.ID, *entry.Leave)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch current := c.iterations[m.translate(entry.ID)]; {
	case entry.Join != nil:
		at := slices.IndexFunc(c.listings, func(l *feedFiles) bool { return l.feed == entry.ID.Feed })
		if at < 0 {
			return errors.New("the files of a feed are not among them")
		}
		_, _, err := m.join(entry.ID, *entry.Join, c.listings[at].listing)
		return err
	case current == nil:
	case entry.Acquire != nil && current.isNew(index, *entry.Acquire):
		current.issue(index, leaseID{*entry.Acquire, entry.Number})
	case entry.Advance != nil:
		epoch := current.stepsOf(entry.Advance.Epoch)
		epoch.grant(entry.Grant.Steps)
		epoch.Stopped = epoch.Stopped || entry.Grant.Stopped
		epoch.Final = epoch.Final || epoch.Stopped || entry.Advance.Step >= entry.Grant.Steps
		m.recordProgress(current, epoch, *entry.Advance)
	}
	return nil
}
