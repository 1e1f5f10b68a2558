package backlog

import (
	"context"

	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// ID names one iteration, alike on all members.
type ID struct {
	// Key is the ledger, or else the output, or else the feed's name.
	Key       string `json:"key"`
	Iteration int    `json:"iteration"`
}

// A FeedConfig is what all members of an iteration must agree on.
type FeedConfig struct {
	Inputs [][]string     `json:"inputs"`
	Watch  bool           `json:"watch"`
	Ledger string         `json:"ledger"`
	Output results.Output `json:"output"`
	// InStep says that all members deliver the same number of batches.
	InStep bool `json:"in_step"`
	// ByRange allows cutting files by byte range. Reading is a digest of whatever else decides a piece's rows.
	ByRange bool   `json:"by_range"`
	Reading string `json:"reading"`
}

// A Membership is a member's place in an iteration.
type Membership struct {
	// Iteration is the one that was asked for or, after a restart, the one that the member died in.
	Iteration int           `json:"iteration"`
	Member    int           `json:"member"`
	Seed      uint64        `json:"seed"`
	Parts     results.Names `json:"parts"`
	// HasPeers says that a piece which the member takes early is withheld from other members.
	HasPeers bool `json:"has_peers"`
}

// Progress says what a member is waiting for.
type Progress struct {
	// Step is the next step that the member would deliver, in lock-step.
	Step int `json:"step"`
	// RowsOf is a file that it has rows of for that step, or nil if it has none.
	RowsOf *split.Cut `json:"rows_of,omitempty"`
}

// A Grant ends a member's wait. If it neither grants the step nor ends the iteration, there is a piece to take.
type Grant struct {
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

// A LeaveRequest says how a member leaves.
type LeaveRequest struct {
	// Cause is the member's failure, if any.
	Cause string `json:"cause,omitempty"`
	// Begun are unfinished pieces, with how many of their rows it has consumed.
	Begun []split.Piece `json:"begun,omitempty"`
	// Retracted are finished pieces whose results have turned out not to line up with their rows.
	Retracted []split.Piece `json:"retracted,omitempty"`
}

// Source is one member's view of the dispatcher. Every call can safely be repeated.
type Source interface {
	// Join comes first. It opens the ledger and the output, if no member has.
	Join(ctx context.Context, id ID, feed FeedConfig) (Membership, error)
	// Take makes the member's nth attempt to get a piece, and gives nil if none is at hand.
	Take(ctx context.Context, id ID, n int) (*split.Piece, error)
	// Await waits for a step to be granted, a piece to arrive or the iteration to end. A step is granted as soon as
	// any member has rows for it.
	Await(ctx context.Context, id ID, progress Progress) (Grant, error)
	// Finish returns once the ledger has these pieces.
	Finish(ctx context.Context, id ID, numbers []int) error
	// Skip returns how many bad rows all members have met.
	Skip(ctx context.Context, id ID, skipped Skipped) (total int, err error)
	// Leave comes last. The last member to leave a complete output marks it so.
	Leave(ctx context.Context, id ID, leave LeaveRequest) error
}
