package core

import (
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// Tail says what becomes of the rows that do not fill a last batch on every member.
type Tail string

// With Pad and Drop the members move in lock-step: all get the same number of full batches.
const (
	Keep Tail = "keep"
	Pad  Tail = "pad"
	Drop Tail = "drop"
)

// A Config is what all members of an iteration must agree on.
type Config struct {
	Inputs  [][]string    `json:"inputs"`
	Filters filter.Filter `json:"filters,omitempty"`
	Tail    Tail          `json:"tail"`
	// Window is the memory for one shuffle window, or 0 if rows are not shuffled.
	Window int     `json:"window,omitempty"`
	Seed   *uint64 `json:"seed,omitempty"`
	// Reading is a digest of whatever else decides which rows a split has.
	Reading string `json:"reading,omitempty"`
	Epochs  Epochs `json:"epochs"`

	// With any of these, the rows come in pieces. ByRange allows cutting those by byte range.
	Watch   bool           `json:"watch,omitempty"`
	Ledger  string         `json:"ledger,omitempty"`
	Output  results.Output `json:"output,omitzero"`
	ByRange bool           `json:"by_range,omitempty"`
}

// Epochs says which epochs an iteration reads.
type Epochs struct {
	// It reads those from First on and before End, which is 0 for no end. Had it not been resumed, it would have begun
	// with Nominal.
	First   int `json:"first"`
	End     int `json:"end"`
	Nominal int `json:"nominal"`
	// Resumed is a digest of the position that it begins at, if it has one.
	Resumed string `json:"resumed,omitempty"`
}

// HasPieces says that the rows come from a supply of pieces, and not from the splits of a fixed listing.
func (c Config) HasPieces() bool { return c.IsStream() || c.Output.Path != "" }

// IsStream says that files are taken on as they are found, and each is read once.
func (c Config) IsStream() bool { return c.Watch || c.Ledger != "" }

func (c Config) isInStep() bool { return c.Tail != Keep }

func (c Config) isPlanned() bool { return c.isInStep() && !c.HasPieces() }

func (c Config) isEndless() bool { return c.Watch || c.Epochs.End == 0 }

// A Request is one call of a member. It has at most one command, and without one it only reports progress. Every
// request can safely be repeated.
type Request struct {
	// Feed is the name by which the members know the feed, and Session is the member's own name for its session.
	Feed     string   `json:"feed"`
	Session  string   `json:"session,omitempty"`
	Progress Progress `json:"progress,omitzero"`
	// Rank says which of its task's members calls.
	Rank Rank `json:"rank,omitzero"`

	List    *List    `json:"list,omitempty"`
	Join    *Join    `json:"join,omitempty"`
	Acquire *Acquire `json:"acquire,omitempty"`
	Step    *Step    `json:"step,omitempty"`
	Locate  *Locate  `json:"locate,omitempty"`
	Leave   *Leave   `json:"leave,omitempty"`
	// Schema proposes the columns of the session's results. The state ignores it, since their folder keeps the answer.
	Schema []encode.Column `json:"schema,omitempty"`
	// Boundaries is for the coordinator's board of record boundaries, and Framing says which of those may go with a
	// lease or a position. The state ignores both.
	Boundaries *boundary.Request `json:"boundaries,omitempty"`
	Framing    string            `json:"framing,omitempty"`
}

// A Response has the field that answers the request's command.
type Response struct {
	Overview   unit.Overview  `json:"overview,omitzero"`
	Membership Membership     `json:"membership,omitzero"`
	Lease      *Lease         `json:"lease,omitempty"`
	Grant      Grant          `json:"grant,omitzero"`
	Position   *plan.Position `json:"position,omitempty"`
	// Refusal answers a [List] whose folders are at fault. As an error it would lose its type on the way to a member.
	Refusal    string            `json:"refusal,omitempty"`
	Schema     []encode.Column   `json:"schema,omitempty"`
	Boundaries boundary.Response `json:"boundaries,omitzero"`
	// IsPeek answers [Leave.Excess].
	IsPeek bool `json:"peek,omitempty"`
	// BadRows answers [Progress.Bad] with how many all members have met in that epoch.
	BadRows int `json:"bad_rows,omitempty"`
}

// ErrNotYet says that a request cannot be answered before something changes, and is to be applied again then.
var ErrNotYet = errors.New("the request has to wait")

// Progress is what has become of a member's rows. It numbers them from 0, through all its leases in order.
type Progress struct {
	// Ends has the numbers of the rows that follow some leases, from lease FirstEnd on.
	FirstEnd int     `json:"first_end,omitempty"`
	Ends     []int64 `json:"ends,omitempty"`
	// The script has been given the rows before Taken, and is known to be done with those before Consumed. It will ask
	// for no position before Forgotten.
	Taken     int64 `json:"taken,omitempty"`
	Consumed  int64 `json:"consumed,omitempty"`
	Forgotten int64 `json:"forgotten,omitempty"`
	// Delivered is Taken without the rows that were dropped.
	Delivered int64 `json:"delivered,omitempty"`
	// RowBytes is the size of some row, by which the account estimates those that are never read.
	RowBytes int `json:"row_bytes,omitempty"`
	// Sources counts the bytes that the session has read of remote files.
	Sources account.Sources `json:"sources,omitzero"`
	// IsReading says that the session is more than a peek.
	IsReading bool     `json:"reading,omitempty"`
	Bad       *BadRows `json:"bad,omitempty"`
}

// BadRows is how many bad rows a lease has had so far.
type BadRows struct {
	Lease int `json:"lease"`
	Rows  int `json:"rows"`
}

// List asks for an overview of a fixed listing. It needs no session, and package shard answers it.
type List struct {
	Origin  int           `json:"origin"`
	Inputs  [][]string    `json:"inputs"`
	Filters filter.Filter `json:"filters,omitempty"`
	// Object tells the member's Feeds apart.
	Object string `json:"object"`
	// Expected, if it is set, is the listing of a position. Any other is refused.
	Expected *unit.Digest `json:"expected,omitempty"`
}

// Join begins a session.
type Join struct {
	// Iteration counts the member's earlier iterations over feeds of this name, without peeks. Origin is what that
	// count was when the member's Feed was new. Iterations of one origin have the same listing and seed.
	Iteration int    `json:"iteration"`
	Origin    int    `json:"origin"`
	Config    Config `json:"config"`
	// Label is what the user is shown as the feed's name.
	Label string `json:"label"`
	// Demand and Position count only if this request begins the iteration.
	Demand   plan.Demand    `json:"demand"`
	Position *plan.Position `json:"position,omitempty"`
	// Opening is added by package shard, when the core has asked for it.
	Opening *Opening `json:"-"`
}

// An Opening is what an iteration over a fixed listing needs to know of its files.
type Opening struct {
	Files  unit.Digest
	Layout plan.Layout
	// MixesPoorly says that the user should be told how little a shuffle can do.
	MixesPoorly bool
	// Resumed has the position's remainders, dealt to these members.
	Resumed []plan.Remainder
}

// An OpeningError asks for a [Join] to be applied again, with an [Opening].
type OpeningError struct {
	Members int
	Origin  int
	Config  Config
	Seed    uint64
}

func (*OpeningError) Error() string { return "the iteration needs its listing" }

// A Membership is a member's place in an iteration.
type Membership struct {
	// Iteration, Origin and Epochs are those that were asked for, unless the member has restarted.
	Iteration int    `json:"iteration"`
	Origin    int    `json:"origin"`
	Epochs    Epochs `json:"epochs"`
	// IsRejoined says that the member has come back to an iteration after a restart.
	IsRejoined bool `json:"rejoined,omitempty"`
	// IsOver says that no session has begun, since the member has restarted and is now ahead of its peers.
	IsOver  bool `json:"over,omitempty"`
	Member  int  `json:"member"`
	Members int  `json:"members"`
	// IsStoppable says that a stop ends the iteration.
	IsStoppable bool `json:"stoppable,omitempty"`
	// FirstStep is how many steps of the first epoch were taken before its position was saved.
	FirstStep int           `json:"first_step,omitempty"`
	Parts     results.Names `json:"parts,omitzero"`
	// MixesPoorly is as in [Opening].
	MixesPoorly bool `json:"mixes_poorly,omitempty"`
}

// Acquire asks for a lease. The response has none if none is at hand.
type Acquire struct {
	// Number is how many leases the session has had.
	Number int `json:"number"`
	// Ahead is how many of them it has not read yet.
	Ahead int `json:"ahead,omitempty"`
	// Node has the names and addresses of the member's node, if its files are remote and may come in any order.
	// IsCached says that it will keep the lease's bytes there. The state ignores both.
	Node     []string `json:"node,omitempty"`
	IsCached bool     `json:"cached,omitempty"`
	// Preferred is added by package shard. It has the splits that are nearest to the node, with the best first.
	Preferred []int `json:"-"`
}

// A Lease is rows for one member to read: those of a split that a run has.
type Lease struct {
	Epoch int      `json:"epoch"`
	Run   plan.Run `json:"run"`
	// Split is added by package shard, from Source.
	Split  plan.Split `json:"split,omitzero"`
	Source Source     `json:"-"`
}

// A Source says where the splits of a lease are found: in a supply if its number is not 0, and otherwise in a listing.
type Source struct {
	Supply int
	Origin int
	Config Config
	Layout plan.Layout
	Seed   uint64
	// Files is the listing that the iteration began with.
	Files unit.Digest
}

// Step waits until the member has something to do. In lock-step it comes before each step, and otherwise when no lease
// is at hand.
type Step struct {
	Epoch int `json:"epoch"`
	// Mark has the step's number among all of the session's, and the member's own rows for it.
	Mark
	// IsFull says that the step needs no filler.
	IsFull bool `json:"full,omitempty"`
	// NeedsFiller asks for [Grant.Filler]. FillerTries is how many such leases have had no rows.
	NeedsFiller bool `json:"needs_filler,omitempty"`
	FillerTries int  `json:"filler_tries,omitempty"`
	// RowsOf is a file that a stream's step has rows of, for the members that have never had any.
	RowsOf string `json:"rows_of,omitempty"`
	// IsIrregular says that the mark does not follow from the one before.
	IsIrregular bool `json:"irregular,omitempty"`
}

// A Verdict ends a member's wait.
type Verdict string

const (
	// Granted says that the step is to be delivered.
	Granted Verdict = "granted"
	// HasWork says that a lease is at hand.
	HasWork Verdict = "work"
	// EpochEnded says that the epoch has no such step.
	EpochEnded Verdict = "epoch ended"
	// Ended says that no rows are left.
	Ended Verdict = "ended"
	// Stopped says that the rows which are left will not be read.
	Stopped Verdict = "stopped"
)

// A Grant answers a [Step].
type Grant struct {
	Verdict Verdict `json:"verdict"`
	// Filler is a lease to repeat rows from, if one was asked for and there is another to try.
	Filler *Lease `json:"filler,omitempty"`
}

// Locate asks for the position of the whole job, at the point where the member has trained on so many steps and rows.
type Locate struct {
	Steps int   `json:"steps"`
	Rows  int64 `json:"rows"`
	// Origin is that of the membership. The state ignores it.
	Origin int `json:"origin,omitempty"`
}

// Leave ends a session.
type Leave struct {
	// Cause is the member's failure, if any.
	Cause string `json:"cause,omitempty"`
	// HasEnded says that the script has reached the end of the rows. IsPeek says that it has only looked at the first,
	// and will begin the same iteration again.
	HasEnded bool `json:"ended,omitempty"`
	IsPeek   bool `json:"peek,omitempty"`
	// Excess is set if IsPeek is in doubt, since a prefetch has decided it. It is how many more batches have been
	// fetched than a peek may have, and is at most [MaxExcess].
	Excess *int `json:"excess,omitempty"`
	// The rows before Presumed are consumed, unless the member fails before it does anything else.
	Presumed int64 `json:"presumed,omitempty"`
	// Retracted are finished pieces whose results have turned out not to line up with their rows.
	Retracted []unit.Piece `json:"retracted,omitempty"`
}

// A LogEntry is a request that was answered, with as much of the response as depended on other members.
type LogEntry struct {
	Request Request `json:"request"`
	Lease   *Lease  `json:"lease,omitempty"`
	Verdict Verdict `json:"verdict,omitempty"`
}

// EntryOf returns what a new master must replay of a call, or nil. A Join or a Leave is in a snapshot instead.
func EntryOf(request Request, response Response) *LogEntry {
	if request.List != nil || request.Boundaries != nil || request.Join != nil || request.Leave != nil {
		return nil
	}
	entry := &LogEntry{Request: request, Verdict: response.Grant.Verdict}
	entry.Request.Locate, entry.Request.Framing = nil, ""
	if asked := request.Acquire; asked != nil {
		entry.Request.Acquire = &Acquire{Number: asked.Number, Ahead: asked.Ahead}
	}
	if lease := response.Lease; lease != nil {
		entry.Lease = &Lease{Epoch: lease.Epoch, Run: lease.Run}
	}
	return entry
}

// CompactionKey is the same for those entries of one member of which only the last matters. It is empty for others.
func (e LogEntry) CompactionKey() string {
	request := e.Request
	isRegular := request.Step == nil || !request.Step.IsIrregular && e.Verdict != EpochEnded
	if e.Lease != nil || len(request.Progress.Ends) > 0 || request.Progress.Bad != nil || !isRegular {
		return ""
	}
	return fmt.Sprint(request.Session, " ", e.Verdict)
}
