package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// State is all that the coordinator knows. Its JSON is its snapshot, so the fields of the types below are exported. It
// is not safe for concurrent use.
type State struct {
	// Tasks has the names of those that share rows. RankCounts has each number of ranks that they have read with.
	Tasks      []string
	RankCounts []int
	// Seed is where the feeds without one derive theirs from.
	Seed     uint64
	Feeds    map[string]*feed
	Supplies map[int]*supply
	Accounts map[string]*feedAccount
	// Clock orders feeds and supplies by when they were made and used.
	Clock int
	// Departed tasks will make no more calls. Some of them have Failed.
	Departed, Failed bitset.Set
	// LastFeeds has the feed that each member has joined last.
	LastFeeds map[string]string
	Stop      stop

	// PieceBytes, if it is set, gives the size of a piece after decompression.
	PieceBytes func(supply, number int) float64 `json:"-"`

	effects Effects
}

// Effects are what the caller has to do after a change.
type Effects struct {
	// Wakes says that requests which have had to wait may now be answered.
	Wakes bool
	// IsDurable says that no log entry replays the change, so no member may hear of it before a snapshot has it.
	IsDurable bool
	Warnings  []string
	// Opened supplies are to be opened, and Retired ones closed.
	Opened  []Supply
	Retired []int
	// Stores are to be written before the response is sent. [State.Stored] follows each.
	Stores     []Store
	PartCounts []partcount.Count
}

// A feed is the iterations over the members' feeds of one name.
type feed struct {
	Name string
	group
	Made       int
	Iterations []*iteration
	// Cursors says where each member is.
	Cursors map[int]*cursor
	// HasBegun says that an iteration began before the stop.
	HasBegun bool
	// FirstToEnd is the first member to succeed, and HasDrifted says that another has made other iterations than it.
	FirstToEnd *int
	HasDrifted bool
}

// An iteration is one loop of the members' scripts over a feed, for one or more epochs.
type iteration struct {
	// Feed is the key of its feed, whose group it has.
	Feed string
	group
	Number, Origin int
	Config         Config
	FirstMember    int
	Sessions       map[int]*session
	// IsRead says that some session has been more than a peek.
	IsRead bool
	// IsUntouched says that it began after the stop and with no position, so a stop leaves all its rows.
	IsStoppable, IsStopped, IsUntouched bool
	// PeekExcess is the largest [Leave.Excess] that counts as a peek, and RowBytes is as in [Progress].
	PeekExcess, RowBytes int

	// Supply is the number of the supply that the pieces come from, or 0.
	Supply int
	fixedSupply
	lockStep
}

// New returns the state of a job in which nothing has been read.
func New(tasks []string, seed uint64) *State {
	return &State{
		Tasks: tasks, Seed: seed, Feeds: map[string]*feed{}, Supplies: map[int]*supply{},
		Accounts: map[string]*feedAccount{}, LastFeeds: map[string]string{},
	}
}

// TakeEffects returns the effects of the changes since the last call.
func (s *State) TakeEffects() Effects {
	taken := s.effects
	s.effects = Effects{}
	return taken
}

func (s *State) warn(message string) { s.effects.Warnings = append(s.effects.Warnings, message) }

func (s *State) changeDurably() { s.effects.IsDurable, s.effects.Wakes = true, true }

func (s *State) tick() int {
	s.Clock++
	return s.Clock
}

var errNotJoined = errors.New("the application master does not know this iteration of the feed")

// ErrForgotten answers a request for the position of an iteration that is long past.
var ErrForgotten = errors.New("so many other feeds have been iterated since this one's last loop that its position " +
	"is no longer known; call state_dict() before them")

// Apply answers the request of one of a task's members, or returns [ErrNotYet].
func (s *State) Apply(now time.Time, task int, request Request) (response Response, err error) {
	if request.Join != nil {
		response.Membership, err = s.join(now, task, request)
		return response, err
	}
	it, own := s.find(task, request)
	switch {
	case request.Leave != nil && (own == nil || own.HasLeft):
		return Response{IsPeek: own == nil && request.Leave.IsPeek || own != nil && own.IsPeek}, nil
	case own == nil && request.Locate != nil:
		return response, ErrForgotten
	case own == nil || own.HasLeft && request.Locate == nil:
		return response, errNotJoined
	}
	response.BadRows = s.progress(it, own, request.Progress)
	if request.Leave != nil {
		s.leave(it, own, it.judgePeek(*request.Leave))
		response.IsPeek = own.IsPeek
		return response, nil
	}
	if err := cmp.Or(s.failureOf(it), s.checkTails(it, own), s.checkRanks(it, own)); err != nil {
		return response, err
	}
	switch {
	case request.Acquire != nil:
		response.Lease = s.acquire(now, it, own, *request.Acquire)
	case request.Step != nil:
		response.Grant, err = s.step(now, it, own, *request.Step)
	case request.Locate != nil:
		response.Position, err = s.locate(it, own, *request.Locate)
	}
	return response, err
}

// Replay repeats a call that came after the snapshot, with the same outcome. Entries must come in their order. A call
// whose response was lost has no entry, and its member will make it again.
func (s *State) Replay(task int, entry LogEntry) {
	request := entry.Request
	it, own := s.find(task, request)
	if own == nil {
		return
	}
	s.progress(it, own, request.Progress)
	switch {
	case own.HasLeft:
	case entry.Lease != nil && request.Acquire.Number == own.leaseCount():
		s.issue(it, own, entry.Lease.Epoch, entry.Lease.Run)
	case request.Step != nil && it.Config.isInStep():
		it.replayStep(own, *request.Step, entry.Verdict)
	}
}

// find returns the session that a request is about, if there is one.
func (s *State) find(task int, request Request) (*iteration, *session) {
	member := request.Rank.MemberOf(task)
	if known := s.Feeds[request.FeedKey()]; known != nil {
		for _, it := range slices.Backward(known.Iterations) {
			if own := it.Sessions[member]; own != nil && own.Name == request.Session {
				return it, own
			}
		}
	}
	return nil, nil
}

// iterations gives every iteration, in an order that does not depend on chance.
func (s *State) iterations(yield func(*iteration) bool) {
	for _, known := range s.feedsByAge() {
		for _, it := range slices.Clone(known.Iterations) {
			if !yield(it) {
				return
			}
		}
	}
}

func (s *State) feedsByAge() []*feed {
	return slices.SortedFunc(maps.Values(s.Feeds), func(a, b *feed) int { return a.Made - b.Made })
}

// sessions gives an iteration's sessions in the order of their members.
func (it *iteration) sessions() []*session {
	return slices.SortedFunc(maps.Values(it.Sessions), func(a, b *session) int { return a.Member - b.Member })
}

// isActive says that some member is in the iteration.
func (it *iteration) isActive() bool {
	for _, each := range it.Sessions {
		if !each.HasLeft {
			return true
		}
	}
	return false
}

// isPast says that every member has left the iteration for good, or has departed.
func (s *State) isPast(it *iteration) bool {
	for member := range it.Members {
		own := it.Sessions[member]
		if !s.Departed.Has(it.taskOf(member)) && (own == nil || !own.HasLeft || own.IsPeek) {
			return false
		}
	}
	return true
}

// NeedsListing says whether members may yet read a listing.
func (s *State) NeedsListing(name string, origin int) bool {
	known := s.Feeds[name]
	return known != nil && slices.ContainsFunc(known.Iterations, func(it *iteration) bool {
		return it.Origin == origin && it.Supply == 0 && !s.isPast(it)
	})
}

// ForgetPeeks drops the iterations over a listing, unless one is in use or has been more than a peek.
func (s *State) ForgetPeeks(name string, origin int) (hadPeeks, isInUse bool) {
	over := slices.DeleteFunc(slices.Clone(cmp.Or(s.Feeds[name], &feed{}).Iterations), func(it *iteration) bool {
		return it.Origin != origin
	})
	if slices.ContainsFunc(over, func(it *iteration) bool { return it.IsRead || it.isActive() || it.Number > origin }) {
		return false, true
	}
	for _, it := range over {
		s.abandon(it)
	}
	return len(over) > 0, false
}

// keptLastIterations is for how many later iterations of the same name a Feed can still ask for its position.
const keptLastIterations = 16

// forgetPast drops the iterations that every member has gone on from. Those that a stop has cut short stay up to the
// first that is untouched, since they have the job's position. So does each Feed's last one, for a while.
func (s *State) forgetPast(known *feed) {
	hasUntouched, newest, lastOf := false, 0, map[int]int{}
	for _, it := range known.Iterations {
		newest, lastOf[it.Origin] = max(newest, it.Number), max(lastOf[it.Origin], it.Number)
	}
	reached := make([]int, known.Members)
	for member := range reached {
		reached[member] = known.reachedBy(member)
	}
	known.Iterations = slices.DeleteFunc(known.Iterations, func(it *iteration) bool {
		if it.IsStopped && !hasUntouched {
			hasUntouched = it.IsUntouched
			return false
		}
		for member := range it.Members {
			if !s.Departed.Has(it.taskOf(member)) && reached[member] <= it.Number {
				return false
			}
		}
		isRecent := it.Supply == 0 && it.IsRead && it.Number+keptLastIterations >= newest
		if it.isActive() || isRecent && lastOf[it.Origin] == it.Number && !it.hasFailure() {
			return false
		}
		s.closeAccount(it)
		return true
	})
}

// reachedBy returns the latest iteration that a member has joined, other than for a peek that is over.
func (f *feed) reachedBy(member int) int {
	at := f.Cursors[member]
	if at == nil {
		return -1
	}
	hasPeeked := false
	for _, it := range f.Iterations {
		if own := it.Sessions[member]; own != nil && it.Number == at.Iteration {
			if !own.IsPeek {
				return at.Iteration
			}
			hasPeeked = true
		}
	}
	if hasPeeked {
		return at.Iteration - 1
	}
	return at.Iteration
}

// runsOf returns the queue of an epoch that a member takes its leases from.
func (s *State) runsOf(it *iteration, member, epoch int) *[]plan.Run {
	if it.Supply != 0 {
		return &s.Supplies[it.Supply].Queue
	}
	shares := it.epoch(epoch).Shares
	return &shares[member%len(shares)]
}
