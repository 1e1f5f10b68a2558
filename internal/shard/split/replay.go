package split

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A Deed is a call that was answered, with as much of the answer as depended on other members.
type Deed struct {
	ID ID `json:"id"`
	// One of these is the call's argument.
	Join    *Terms    `json:"join,omitempty"`
	Claim   *int      `json:"claim,omitempty"`
	Finish  *int      `json:"finish,omitempty"`
	Advance *Progress `json:"advance,omitempty"`
	Skip    *Skipped  `json:"skip,omitempty"`
	Leave   *string   `json:"leave,omitempty"`

	Number int   `json:"number,omitempty"`
	Grant  Grant `json:"grant,omitzero"`
}

// Slot is the same for deeds of one member of which only the last matters, and otherwise empty.
func (d Deed) Slot() string {
	switch {
	case d.Advance != nil:
		return fmt.Sprint("advance ", d.ID, d.Advance.Epoch)
	case d.Skip != nil:
		return fmt.Sprint("skip ", d.ID, d.Skip.Epoch)
	}
	return ""
}

// Witness returns a source that describes in deed what it is asked, and has answered.
func Witness(source Source, deed *Deed) Source { return witness{source, deed} }

type witness struct {
	Source
	deed *Deed
}

func (w witness) Join(ctx context.Context, id ID, terms Terms) (Plan, error) {
	plan, err := w.Source.Join(ctx, id, terms)
	terms.Chunkable = plan.Chunkable // the founder's deed may be lost
	*w.deed = Deed{ID: id, Join: &terms}
	return plan, err
}

func (w witness) Acquire(ctx context.Context, id ID, n int) (Claim, error) {
	claim, err := w.Source.Acquire(ctx, id, n)
	*w.deed = Deed{ID: id, Claim: &n, Number: claim.Number}
	return claim, err
}

func (w witness) Finish(ctx context.Context, id ID, claims int) error {
	*w.deed = Deed{ID: id, Finish: &claims}
	return w.Source.Finish(ctx, id, claims)
}

func (w witness) Advance(ctx context.Context, id ID, progress Progress) (Grant, error) {
	grant, err := w.Source.Advance(ctx, id, progress)
	*w.deed = Deed{ID: id, Advance: &progress, Grant: grant}
	return grant, err
}

func (w witness) Skip(ctx context.Context, id ID, skipped Skipped) (int, error) {
	*w.deed = Deed{ID: id, Skip: &skipped}
	return w.Source.Skip(ctx, id, skipped)
}

func (w witness) Leave(ctx context.Context, id ID, cause string) error {
	*w.deed = Deed{ID: id, Leave: &cause}
	return w.Source.Leave(ctx, id, cause)
}

// Redo repeats a member's deed that came after the snapshot, with the same outcome. Deeds come in
// their order. Those whose answers were lost are missing, and their members will call again.
func (c *Coordinator) Redo(ctx context.Context, index int, deed Deed) error {
	m := member{c, index}
	switch {
	case deed.Finish != nil:
		return m.Finish(ctx, deed.ID, *deed.Finish)
	case deed.Skip != nil:
		_, _ = m.Skip(ctx, deed.ID, *deed.Skip) // if the iteration is over, so is its budget
		return nil
	case deed.Leave != nil:
		return m.Leave(ctx, deed.ID, *deed.Leave)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch current := c.iterations[m.place(deed.ID)]; {
	case deed.Join != nil:
		at := slices.IndexFunc(c.listings, func(l *feedFiles) bool { return l.feed == deed.ID.Feed })
		if at < 0 {
			return errors.New("the files of a feed are not among them")
		}
		_, _, err := m.join(deed.ID, *deed.Join, c.listings[at].listing)
		return err
	case current == nil:
	case deed.Claim != nil && current.isNew(index, *deed.Claim):
		current.issue(index, ticket{*deed.Claim, deed.Number})
	case deed.Advance != nil:
		epoch := current.tallyOf(deed.Advance.Epoch)
		epoch.grant(deed.Grant.Steps)
		epoch.Stopped = epoch.Stopped || deed.Grant.Stopped
		epoch.Final = epoch.Final || epoch.Stopped || deed.Advance.Step >= deed.Grant.Steps
		m.hear(current, epoch, *deed.Advance)
	}
	return nil
}
