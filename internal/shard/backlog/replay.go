package backlog

import (
	"context"
	"fmt"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A Deed is a call that was answered, with as much of the answer as depended on other members.
type Deed struct {
	ID ID `json:"id"`
	// One of these is the call's argument, or for Await its answer.
	Take   *int      `json:"take,omitempty"`
	Await  *Verdict  `json:"await,omitempty"`
	Finish []int     `json:"finish,omitempty"`
	Skip   *Skipped  `json:"skip,omitempty"`
	Leave  *Farewell `json:"leave,omitempty"`

	Taken *split.Piece `json:"taken,omitempty"`
}

// A MembersDeed says whose it is.
type MembersDeed struct {
	Member int
	Deed
}

// Slot is the same for deeds of one member of which only the last matters, and otherwise empty.
func (d Deed) Slot() string {
	switch {
	case d.Await != nil:
		return fmt.Sprint("await ", d.ID)
	case d.Skip != nil:
		return fmt.Sprint("skip piece ", d.ID, d.Skip.Piece)
	}
	return ""
}

// Witness returns a source that describes in deed what it is asked, and has answered.
func Witness(source Source, deed *Deed) Source { return witness{source, deed} }

type witness struct {
	Source
	deed *Deed
}

func (w witness) Take(ctx context.Context, id ID, n int) (*split.Piece, error) {
	piece, err := w.Source.Take(ctx, id, n)
	if piece != nil {
		*w.deed = Deed{ID: id, Take: &n, Taken: piece}
	}
	return piece, err
}

func (w witness) Await(ctx context.Context, id ID, progress Progress) (Verdict, error) {
	verdict, err := w.Source.Await(ctx, id, progress)
	*w.deed = Deed{ID: id, Await: &verdict}
	return verdict, err
}

func (w witness) Finish(ctx context.Context, id ID, numbers []int) error {
	*w.deed = Deed{ID: id, Finish: numbers}
	return w.Source.Finish(ctx, id, numbers)
}

func (w witness) Skip(ctx context.Context, id ID, skipped Skipped) (int, error) {
	*w.deed = Deed{ID: id, Skip: &skipped}
	return w.Source.Skip(ctx, id, skipped)
}

func (w witness) Leave(ctx context.Context, id ID, farewell Farewell) error {
	*w.deed = Deed{ID: id, Leave: &farewell}
	return w.Source.Leave(ctx, id, farewell)
}

// redo touches no storage, where the deed has had its effect. The snapshot may have that too.
func (m member) redo(ctx context.Context, deed Deed) error {
	current, own, _ := m.seatIn(deed.ID)
	switch {
	case own == nil:
	case deed.Take != nil:
		// It may have come from a member whose leaving was never answered.
		for other := range current.backlog.seats {
			delete(other.held, deed.Taken.Number())
		}
		own.takes, own.taken, own.held[deed.Taken.Number()] = *deed.Take+1, deed.Taken, *deed.Taken
		// A ledger in memory has lost the files that came after the snapshot.
		if current.ledger != nil {
			if known, isKnown := current.ledger.Lookup(deed.Taken.Path); !isKnown || known.First < deed.Taken.First {
				return current.ledger.Admit(ctx, []split.Cut{deed.Taken.Cut})
			}
		}
	case deed.Await != nil:
		current.ended = current.ended || deed.Await.Ended && current.terms.InStep
		if deed.Await.Steps > current.steps {
			current.steps, current.sample = deed.Await.Steps, deed.Await.Sample
		}
	case deed.Skip != nil:
		_, _ = m.Skip(ctx, deed.ID, *deed.Skip) // if the backlog has failed, its budget does not matter
	case deed.Leave != nil:
		current.noteRetracted(own, deed.Leave.Retracted)
		m.vacate(deed.ID, m.index, *deed.Leave)
	default:
		current.noteFinished(own, deed.Finish)
	}
	return nil
}
