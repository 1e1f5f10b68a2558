// Package pass shares the reading for a feed's statistics among the tasks that ask for them.
//
// A pass is apart from the coordinator's iterations: any task may join it at any time, nobody waits for a task that has
// not, and no account or position knows of it. The master's [Board] only hands out splits. The summaries go through the
// job's staging folder, so the master's memory does not depend on them.
//
//	runner (share.go)                          master (board.go)
//	  │── Attend ────────────────────────────────►│ holds the call. If it breaks, others get the member's work.
//	  │── Open ──────────────────────────────────►│ lists the files, unless the answer is stored
//	  │── Await ─────────────────────────────────►│ Read
//	  │── Take, Take, … ─────────────────────────►│
//	  │   writes its part                         │
//	  │── Report ────────────────────────────────►│
//	  │── Await ─────────────────────────────────►│ Merge, for one member, once every split is in a part
//	  │   adds up the parts, writes the answer    │
//	  │── Finish ────────────────────────────────►│ the other members' Await returns Finished
//
// The stored answer is the only state that lasts. A new master knows no member, so those of an unfinished pass start
// again. Every call can safely be repeated.
package pass

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Source is a runner's way to the master's board.
type Source func(context.Context, Request) (Response, error)

// A Call is what a request asks for.
type Call int

// The package's comment shows the order of the calls.
const (
	Attend Call = iota
	Open
	Await
	Take
	Report
	Finish
	// Confirm only asks whether the ticket is void.
	Confirm
)

// A Request is one call of a member, which is one try of one process at a pass.
type Request struct {
	Call Call
	// Pass is the same for the requests that must get the same answer.
	Pass, Member string
	// Ticket is what Open has returned. It is void once the member's Attend has broken, even if that is then repeated.
	Ticket string

	// Inputs and Filters are for Open.
	Inputs  [][]string    `json:",omitempty"`
	Filters filter.Filter `json:",omitempty"`
	// Sample is for Take, and Number counts the member's earlier splits.
	Sample unit.Sample `json:",omitzero"`
	Number int
	// Part is the path for Report. It has all the member's splits that no earlier part has, and so many BadRows.
	Part    string `json:",omitempty"`
	BadRows int
}

// A Verdict tells a member what to do.
type Verdict int

// These are all the verdicts.
const (
	Proceed Verdict = iota
	// Void says that the master has given the member's work to others, so that it must start again.
	Void
	// Unlisted says that the master cannot list the files.
	Unlisted
	// Read says that splits are left. In the response to Take, it has one.
	Read
	Merge
	Finished
)

// A Response answers a [Request].
type Response struct {
	Verdict Verdict
	// These answer Open. Folder takes the parts, and Answer is the path of the answer.
	Ticket, Folder, Answer string        `json:",omitempty"`
	Overview               unit.Overview `json:",omitzero"`

	Units []unit.Unit `json:",omitempty"`
	// Parts come with Merge. BadRows, which answers Await, adds up those of all parts so far.
	Parts   []string `json:",omitempty"`
	BadRows int
}
