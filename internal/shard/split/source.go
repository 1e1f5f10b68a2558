package split

import "context"

// Tail says what becomes of the rows that do not fill a last batch on every member.
type Tail string

// With Pad and Drop the members move in lock-step: all get the same number of full batches.
const (
	Keep Tail = "keep"
	Pad  Tail = "pad"
	Drop Tail = "drop"
)

// ID names one iteration of one feed, alike on all members.
type ID struct {
	// Feed is the feed's name, a slash and its instance number, which is how many feeds of that name the member has
	// made before.
	Feed      string `json:"feed"`
	Iteration int    `json:"iteration"`
}

// Name is Feed without its instance number.
func (id ID) Name() string {
	name, _ := splitName(id.Feed)
	return name
}

// A FeedConfig is what all members of an iteration must agree on.
type FeedConfig struct {
	Inputs [][]string `json:"inputs"`
	Tail   Tail       `json:"tail"`
	// Window is the bytes within which rows are shuffled, or 0 if they are not.
	Window     int     `json:"window"`
	Seed       *uint64 `json:"seed"`
	FirstEpoch int     `json:"first_epoch"`
	// Epochs is 0 for no end.
	Epochs int `json:"epochs"`
	// Reading is a digest of whatever else decides which rows a stripe holds.
	Reading string `json:"reading"`
	// Chunkable says that the largest file can be read by chunks. It is a hint, and may differ.
	Chunkable bool `json:"chunkable"`
}

// An Overview describes a feed's listing without sending all of it.
type Overview struct {
	Files   int   `json:"files"`
	Largest Split `json:"largest"`
	// Unusual are files that may not be data, and Typical is one to compare them with.
	// Its path is empty if there is none.
	Typical Split   `json:"typical,omitzero"`
	Unusual []Split `json:"unusual,omitempty"`
}

func (t FeedConfig) limitsPrefetch(members int) bool {
	return t.Tail == Keep && members > 1 && t.Epochs > 0
}

// MaxOpen is how many splits a member reads at once. It bounds the memory for reading ahead.
const MaxOpen = 16

// Plan is a member's part in an iteration.
type Plan struct {
	Member int    `json:"member"`
	Seed   uint64 `json:"seed"`
	// ExpectedSplits is about how many splits the member will read in an epoch, and ExpectedBytes is their size.
	ExpectedSplits int     `json:"expected_splits"`
	ExpectedBytes  float64 `json:"expected_bytes"`
	// Sample, if it is not 0, is the number of splits in each lease, which together sample all rows.
	Sample int `json:"sample,omitempty"`
	// LimitsPrefetch says that the member should not take leases early, since that withholds them from faster
	// members.
	LimitsPrefetch bool `json:"limits_prefetch,omitempty"`
	// Resumable says that the member should report which leases it has finished.
	Resumable bool `json:"resumable,omitempty"`
	// In lock-step, Share is the member's splits in every epoch.
	Share *Share `json:"share,omitempty"`
	// Chunkable is the first member's hint, which the plan is based on.
	Chunkable bool `json:"chunkable,omitempty"`
}

// Skipped is how many bad rows a member has met so far in an epoch.
type Skipped struct {
	Epoch int `json:"epoch"`
	Rows  int `json:"rows"`
}

// A Lease is the next splits for a member that is not in lock-step.
type Lease struct {
	Splits []Split `json:"splits"`
	Epoch  int     `json:"epoch"`
	// Number counts the leases of all members and epochs.
	Number int `json:"number"`
	// Exhausted says that no splits are left.
	Exhausted bool `json:"exhausted,omitempty"`
}

// Progress says how far a member in lock-step has come in an epoch.
type Progress struct {
	Epoch int `json:"epoch"`
	// Step is the step that the member wants to deliver next, counted from 0.
	Step int `json:"step"`
	// HasRows says whether it can do that from its own share.
	HasRows bool `json:"has_rows"`
}

// A Grant says how many steps of an epoch are to be delivered so far.
type Grant struct {
	Steps int `json:"steps"`
	// Stopped says that the iteration ends with them.
	Stopped bool `json:"stopped,omitempty"`
}

// Source is one member's view of the coordinator. Every call can safely be repeated.
type Source interface {
	// List makes the feed's listing, if no member has, and returns an overview of it.
	List(ctx context.Context, id ID, inputs [][]string) (Overview, error)
	// Join comes before the calls below.
	Join(ctx context.Context, id ID, config FeedConfig) (Plan, error)
	// Acquire returns the member's nth lease, counted from 0.
	Acquire(ctx context.Context, id ID, n int) (Lease, error)
	// Finish says that all rows of the member's first n leases have been consumed.
	Finish(ctx context.Context, id ID, n int) error
	// Advance waits until it is known whether the step is to be delivered. Under Pad a step needs
	// rows on any member, and under Drop on all.
	Advance(ctx context.Context, id ID, progress Progress) (Grant, error)
	// Skip returns how many bad rows all members have met in the epoch.
	Skip(ctx context.Context, id ID, skipped Skipped) (total int, err error)
	// Leave comes last, whether or not the member has reached the end. Cause is its failure, if any.
	Leave(ctx context.Context, id ID, cause string) error
}
