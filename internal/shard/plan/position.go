package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

const (
	positionFormat = "treadle-position"
	// Version 2 has added portioned layouts and anchors, and version 3 has quote="" among its arguments.
	positionVersion = 3
)

// A Position says which of a feed's rows are still to come. It is what a script saves as the feed's state, so it is a
// stored format. testdata keeps one of each version.
type Position struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Epoch is the first that has rows left, and FirstEpoch is the one that its iteration began with.
	Epoch      int `json:"epoch"`
	FirstEpoch int `json:"first_epoch"`
	// Seed is text, since many readers of JSON round large numbers.
	Seed uint64 `json:"seed,string"`
	// Rows is how many rows have been consumed in all epochs. It serves only the job's account.
	Rows int64 `json:"rows"`
	// Arguments has a digest of each argument of the feed that decides which rows a run means.
	Arguments map[string]string `json:"arguments"`

	// A fixed listing has Files, and the remainder of each epoch that has been begun, in order.
	Files unit.Digest `json:"files,omitzero"`
	Begun []Remainder `json:"begun,omitempty"`
	// Anchors spare a resume the prescan up to where the first of those epochs is. They change no row.
	Anchors Anchors `json:"anchors,omitzero"`
	// A stream has this instead.
	Stream *StreamPosition `json:"stream,omitempty"`
}

// A Remainder is what is left of one epoch.
type Remainder struct {
	Epoch  int    `json:"epoch"`
	Layout Layout `json:"layout"`
	// Shares has the runs of each member in lock-step, in order. Independent members have one list between them.
	Shares [][]Run `json:"shares"`
	// Steps is how many steps of the epoch have been taken in lock-step.
	Steps int `json:"steps,omitempty"`
	// BadRows counts those of the splits that are done.
	BadRows int `json:"bad_rows,omitempty"`
}

// Anchors are proven starts of records. They hold only for a feed that frames its files as Framing says.
type Anchors struct {
	Framing string   `json:"framing"`
	Lanes   []Anchor `json:"lanes"`
}

// An Anchor is the first record at or after byte From of the file with which a lane of a split begins.
type Anchor struct {
	Split int   `json:"split"`
	Lane  int   `json:"lane,omitempty"`
	From  int64 `json:"from"`
	// These are the record's, as in a [unit.Boundary].
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

// A StreamPosition says which of a ledger's pieces are left: those in Runs, and all from Next on.
type StreamPosition struct {
	Next int   `json:"next"`
	Runs []Run `json:"runs"`
	// Last is the file of the piece before Next, by which the ledger is recognised.
	Last string `json:"last,omitempty"`
}

// RecordsNoQuoting says that the arguments tell quote="" from the default.
func (p Position) RecordsNoQuoting() bool { return p.Version >= 3 }

// Encode gives the position as it is stored.
func (p Position) Encode() ([]byte, error) {
	p.Format, p.Version = positionFormat, positionVersion
	return json.Marshal(p)
}

// Decode reads a stored position.
func Decode(stored []byte) (*Position, error) {
	var head struct {
		Format  string
		Version int
	}
	if json.Unmarshal(stored, &head) != nil || head.Format != positionFormat {
		return nil, errors.New("it is not what a feed's state_dict() returns")
	}
	if head.Version > positionVersion {
		return nil, fmt.Errorf("it is of version %d, from a later release of Treadle; use that one", head.Version)
	}
	var position Position
	if err := json.Unmarshal(stored, &position); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	isOutOfRange := func(each Remainder) bool { return !each.isInRange() }
	isAstray := func(each Anchor) bool {
		return len(position.Begun) == 0 || each.Split >= position.Begun[0].Layout.Splits ||
			min(int64(each.Split), int64(each.Lane), each.From, each.Offset) < 0
	}
	if min(position.Epoch, position.FirstEpoch) < 0 || slices.ContainsFunc(position.Begun, isOutOfRange) ||
		slices.ContainsFunc(position.Anchors.Lanes, isAstray) {
		return nil, errors.New("it is damaged: a number is out of range")
	}
	return &position, nil
}

func (r Remainder) isInRange() bool {
	const maxSplits = 1 << 30
	layout := r.Layout
	isOutside := func(run Run) bool { return run.End > layout.Splits || run.IsPartial() && run.End != run.First+1 }
	return slices.Contains([]Method{Sampled, Portioned, Dealt, Scattered}, layout.Method) &&
		min(layout.Splits, layout.Lanes, layout.Shares, len(r.Shares)) > 0 && layout.Splits%layout.Shares == 0 &&
		layout.Splits <= maxSplits && layout.Lanes <= MaxLanes &&
		min(layout.Window, r.Steps, r.BadRows) >= 0 &&
		!slices.ContainsFunc(slices.Concat(r.Shares...), isOutside)
}
