// Package boundary keeps the proven starts of a file's records, and shares the work of finding them. It does no I/O.
//
// A line end may be quoted, and a TFRecord may lie inside another. So only framing from a file's start proves where a
// record starts. A prescan does that framing once for all readers, and on all their threads:
//
//	points     ╷   ╷   ╷   ╷   ╷   ╷   ╷   ╷   ╷   ╷     each gets a boundary: the first record at or after it
//	segments   ├───────────┼───────────┼───────────┤     each is framed by one thread
//	chain      ●──────────►●──────────►●
//
// A segment whose first record is not known yet is framed from each place that may be that record. Such a walk counts
// only once the chain from the file's start arrives at its first boundary. If the chain arrives at none of them, the
// segment is framed again from where it did.
//
// A reader that needs an entry asks the [Board], and is given segments to frame until there is one. So nobody waits for
// a reader that has not come, and a segment that is held too long goes to another. A new board only repeats work.
package boundary

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Source is a reader's way to a board.
type Source func(context.Context, Request) (Response, error)

// A Call is what a request asks for.
type Call int

const (
	// Await returns the unit's entry, or a segment that brings it nearer. It waits while others have all such segments.
	Await Call = iota
	// Help is like Await, but returns nothing instead of waiting.
	Help
	// Leave gives back the segments that the asker holds.
	Leave
	// Note tells the board of the first record after the unit's range, which its reader has framed its way to.
	Note
)

// A Request is one call of a reader. Every call can safely be repeated.
type Request struct {
	Call Call
	// Framing is a digest of all that decides how a file is framed. Only readers with the same one share boundaries.
	Framing string
	// Unit has a range, a piece or a portion.
	Unit  unit.Unit
	Asker string `json:",omitempty"`
	// Done is the result of the caller's last segment, and Next is the record for Note.
	Done *Result       `json:",omitempty"`
	Next unit.Boundary `json:",omitzero"`
}

// A Response has at most one of its fields.
type Response struct {
	Entry   *unit.Entry `json:",omitempty"`
	Segment *Segment    `json:",omitempty"`
}

// A Segment is a part of a file for one thread to frame.
type Segment struct {
	Index int
	// Points are the offsets that need boundaries, in order. The last is the first of the next segment.
	Points []int64
	// Start is the boundary of the first point, if that is proven. The first segment needs none.
	Start *unit.Boundary `json:",omitempty"`
}

// IsProven says that the segment's first record is known.
func (s Segment) IsProven() bool { return s.Index == 0 || s.Start != nil }

// A Result has a segment's walks, each with a boundary for every point. The points after a file's last record get its
// end. Those after damage that cannot be skipped get that damage, so that their readers report it.
type Result struct {
	Segment int
	// IsProven is [Segment.IsProven]. There is then one walk.
	IsProven bool
	Walks    [][]unit.Boundary
}
