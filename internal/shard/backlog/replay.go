package backlog

import (
	"context"
	"fmt"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A LogEntry is a call that was answered, with as much of the answer as depended on other members.
type LogEntry struct {
	ID ID `json:"id"`
	// One of these is the call's argument, or for Await its answer.
	Take   *int          `json:"take,omitempty"`
	Await  *Grant        `json:"await,omitempty"`
	Finish []int         `json:"finish,omitempty"`
	Skip   *Skipped      `json:"skip,omitempty"`
	Leave  *LeaveRequest `json:"leave,omitempty"`

	Taken *split.Piece `json:"taken,omitempty"`
}

// A MemberEntry is a log entry, with the index of the member that made the call.
type MemberEntry struct {
	Member int
	LogEntry
}

// CompactionKey is the same for those entries of one member of which only the last matters. It is empty for others.
func (d LogEntry) CompactionKey() string {
	switch {
	case d.Await != nil:
		return fmt.Sprint("await ", d.ID)
	case d.Skip != nil:
		return fmt.Sprint("skip piece ", d.ID, d.Skip.Piece)
	}
	return ""
}

// Record wraps a source, so that a call is described in entry.
func Record(source Source, entry *LogEntry) Source { return recorder{source, entry} }

type recorder struct {
	Source
	entry *LogEntry
}

func (r recorder) Take(ctx context.Context, id ID, n int) (*split.Piece, error) {
	piece, err := r.Source.Take(ctx, id, n)
	if piece != nil {
		*r.entry = LogEntry{ID: id, Take: &n, Taken: piece}
	}
	return piece, err
}

func (r recorder) Await(ctx context.Context, id ID, progress Progress) (Grant, error) {
	grant, err := r.Source.Await(ctx, id, progress)
	*r.entry = LogEntry{ID: id, Await: &grant}
	return grant, err
}

func (r recorder) Finish(ctx context.Context, id ID, numbers []int) error {
	*r.entry = LogEntry{ID: id, Finish: numbers}
	return r.Source.Finish(ctx, id, numbers)
}

func (r recorder) Skip(ctx context.Context, id ID, skipped Skipped) (int, error) {
	*r.entry = LogEntry{ID: id, Skip: &skipped}
	return r.Source.Skip(ctx, id, skipped)
}

func (r recorder) Leave(ctx context.Context, id ID, leave LeaveRequest) error {
	*r.entry = LogEntry{ID: id, Leave: &leave}
	return r.Source.Leave(ctx, id, leave)
}

// replay repeats a call in memory only, since storage has its effect already. The snapshot may have the effect too.
func (m member) replay(ctx context.Context, entry LogEntry) error {
	current, own, _ := m.membershipIn(entry.ID)
	switch {
	case own == nil:
	case entry.Take != nil:
		// The piece may have come from a member whose Leave was never answered, and so has no entry.
		for other := range current.backlog.members {
			delete(other.held, entry.Taken.Number())
		}
		own.takes = *entry.Take + 1
		own.taken = entry.Taken
		own.held[entry.Taken.Number()] = *entry.Taken
		// A ledger in memory has lost the files that came after the snapshot.
		if current.ledger != nil {
			if known, isKnown := current.ledger.Lookup(entry.Taken.Path); !isKnown || known.First < entry.Taken.First {
				return current.ledger.Admit(ctx, []split.Cut{entry.Taken.Cut})
			}
		}
	case entry.Await != nil:
		current.ended = current.ended || entry.Await.Ended && current.feed.InStep
		if entry.Await.Steps > current.steps {
			current.steps, current.sample = entry.Await.Steps, entry.Await.Sample
		}
	case entry.Skip != nil:
		_, _ = m.Skip(ctx, entry.ID, *entry.Skip) // if the backlog has failed, its budget does not matter
	case entry.Leave != nil:
		current.noteRetracted(own, entry.Leave.Retracted)
		m.removeMember(entry.ID, m.index, *entry.Leave)
	default:
		current.noteFinished(own, entry.Finish)
	}
	return nil
}
