// Package backlog shares out the work of a feed that has results, a ledger or folders to watch.
//
// Such a feed is read in pieces: runs of a file's rows, numbered in input order. A piece is taken by
// one member, and is finished when its rows are consumed or its results stored. What a member leaves
// unfinished goes back for any to take.
//
// A [Desk] holds the state, in the application master or, for a feed that is not shared, in the
// feed's own process. Each member sees it as a [Source].
package backlog

import (
	"context"

	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// ID names one iteration, alike on all members.
type ID struct {
	// Key is the ledger, or else the output, or else the feed's name.
	Key   string `json:"key"`
	Round int    `json:"round"`
}

// Terms are what all members of a round must agree on.
type Terms struct {
	Inputs [][]string     `json:"inputs"`
	Watch  bool           `json:"watch"`
	Ledger string         `json:"ledger"`
	Output results.Output `json:"output"`
	// InStep says that all members deliver the same number of batches.
	InStep bool `json:"in_step"`
	// Seams allows cutting by byte range, and Reading is a digest of what else decides a piece's rows.
	Seams   bool   `json:"seams"`
	Reading string `json:"reading"`
}

// A Seat is a member's place in a round.
type Seat struct {
	// Round is the one that was asked for or, after a restart, the one that the member died in.
	Round  int           `json:"round"`
	Member int           `json:"member"`
	Seed   uint64        `json:"seed"`
	Parts  results.Names `json:"parts"`
	// HasPeers says that what it takes before it needs it is withheld from others.
	HasPeers bool `json:"has_peers"`
}

// Progress says what a member is waiting for.
type Progress struct {
	// Step is the next that it would deliver, in lock-step.
	Step int `json:"step"`
	// RowsOf is a file that it has rows of for that step, or nil if it has none.
	RowsOf *split.Cut `json:"rows_of,omitempty"`
}

// A Verdict ends a wait. If it neither grants the step nor ends the round, there is a piece to take.
type Verdict struct {
	Steps int  `json:"steps"`
	Ended bool `json:"ended,omitempty"`
	// Sample is a file that has rows, for filler.
	Sample *split.Cut `json:"sample,omitempty"`
}

// Skipped is how many bad rows a piece has had so far.
type Skipped struct {
	Piece int `json:"piece"`
	Rows  int `json:"rows"`
}

// A Farewell says how a member leaves.
type Farewell struct {
	// Cause is its failure, if any.
	Cause string `json:"cause,omitempty"`
	// Begun are unfinished pieces, with how many of their rows it has consumed.
	Begun []split.Piece `json:"begun,omitempty"`
	// Retracted are finished ones whose results have turned out not to line up.
	Retracted []split.Piece `json:"retracted,omitempty"`
}

// Source is one member's view of the desk. Every call can safely be repeated.
type Source interface {
	// Join comes first. It opens the ledger and the output, if no member has.
	Join(ctx context.Context, id ID, terms Terms) (Seat, error)
	// Take makes the member's nth attempt to get a piece, and gives nil if none is at hand.
	Take(ctx context.Context, id ID, n int) (*split.Piece, error)
	// Await waits for a step to be granted, a piece to arrive or the round to end. A step is granted
	// as soon as any member has rows for it.
	Await(ctx context.Context, id ID, progress Progress) (Verdict, error)
	// Finish returns once the ledger has these pieces.
	Finish(ctx context.Context, id ID, numbers []int) error
	// Skip returns how many bad rows all members have met.
	Skip(ctx context.Context, id ID, skipped Skipped) (total int, err error)
	// Leave comes last. The last member to leave a complete output marks it so.
	Leave(ctx context.Context, id ID, farewell Farewell) error
}
