package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/cache"
)

// A session is this task's part in one iteration at the coordinator. It numbers the rows of its leases in the order in
// which they are delivered, and tells the coordinator how far the script has come. It is safe for concurrent use.
type session struct {
	source     shard.Source
	feed, name string
	framing    string
	membership core.Membership
	state      *feedState
	isStream   bool
	// The session has this number among the feed's iterations, and begins at this place and epoch. keepsPlace says that
	// after a peek the Feed goes back there.
	numbers       *numbering
	number, epoch int
	from          place
	keepsPlace    bool
	// outer is the session that was open when this one began, and peekedAt is how many batches this one had given
	// at the latest peek within it. The feed's lock guards both.
	outer    *session
	peekedAt int

	mu      sync.Mutex
	changed *sync.Cond
	consumption
	// leases counts those that the session has had, and rows counts their rows that have been read.
	leases int
	rows   int64
	// rowBytes is the size of one of them.
	rowBytes int
	// ends has where the leases from number firstEnd on end, until the coordinator has been told.
	ends     []int64
	firstEnd int
	// isIdle says that no lease was at hand, and isOver that no more rows will be read. isExhausted adds that this is
	// because there are none.
	isIdle, isOver, isExhausted bool
	// isPeek is set when the session has been left as one. isRefused says that its Join was answered with an error.
	isPeek, isRefused bool
	// replace ends the iteration from the service's side. It is nil unless a consumer is iterating.
	replace func()
	// pieces is nil unless the feed has results open.
	pieces *pieceList
	// view is nil for local files. It is set before the first lease is asked for.
	view *cache.View
	// isCached says that the view adds what it reads to the cache.
	isCached bool
	// prefersNear says that leases may leave the files' order, for splits that are on this node.
	prefersNear bool
}

func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// await returns when a condition holds, or reading is over. It runs the condition under the lock.
func (s *session) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !holds() && !s.isOver && ctx.Err() == nil {
		s.changed.Wait()
	}
	return ctx.Err()
}

// progress is called under the lock.
func (s *session) progress() core.Progress {
	progress := s.observe()
	progress.FirstEnd, progress.Ends, progress.RowBytes = s.firstEnd, slices.Clone(s.ends), s.rowBytes
	progress.Sources = sourcesOf(s.view)
	return progress
}

// call sends a request, with the session's progress.
func (s *session) call(ctx context.Context, request core.Request) (core.Response, error) {
	s.mu.Lock()
	bad := request.Progress.Bad
	request.Feed, request.Session, request.Progress = s.feed, s.name, s.progress()
	request.Progress.Bad, request.Framing = bad, s.framing
	s.mu.Unlock()
	response, err := s.source(ctx, request)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if told := request.Progress.FirstEnd + len(request.Progress.Ends) - s.firstEnd; told > 0 {
			s.ends, s.firstEnd = s.ends[told:], s.firstEnd+told
		}
	}
	return response, err
}

func (s *session) report(ctx context.Context) error {
	_, err := s.call(ctx, core.Request{})
	return err
}

// reportInterval is short where a peer's position or a ledger depends on it, and keeps a large job to about a thousand
// reports a second.
func (s *session) reportInterval(isInStep bool) time.Duration {
	switch members := s.membership.Members; {
	case members > 1 && !isInStep:
		return time.Duration(max(members, 10)) * time.Millisecond
	case s.isStream:
		return time.Duration(max(members, 100)) * time.Millisecond
	default:
		return time.Duration(max(members, 500)) * time.Millisecond
	}
}

// reportUntil tells the coordinator of the script's progress whenever there is some, until done is closed.
func (s *session) reportUntil(ctx context.Context, done <-chan struct{}, interval time.Duration) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := (core.Progress{}); ; {
		select {
		case <-ticker.C:
		case <-done:
			return nil
		}
		s.mu.Lock()
		now := s.progress()
		s.mu.Unlock()
		if now.Taken != last.Taken || now.Consumed != last.Consumed || len(now.Ends) > 0 {
			if err := s.report(ctx); err != nil {
				return err
			}
			last = now
		}
	}
}

// acquire implements [splitread.Leases].
func (s *session) acquire(ctx context.Context, ahead int) (*splitread.Lease, error) {
	defer s.state.counters.PeerWait.Start()()
	asked := core.Acquire{Number: s.leases, Ahead: ahead}
	if s.view != nil && s.prefersNear && s.membership.Members > 1 {
		asked.Node, asked.IsCached = storage.NodeNames(), s.isCached
	}
	response, err := s.call(ctx, core.Request{Acquire: &asked})
	given := response.Lease
	if given == nil || err != nil {
		return nil, err
	}
	s.update(func() { s.leases++ })
	s.view.BeginLease(given.Epoch)
	return &splitread.Lease{Number: s.leases - 1, Epoch: given.Epoch, Run: given.Run, Split: given.Split}, nil
}

// noteChunk counts what has been read.
func (s *session) noteChunk(next splitread.Chunk) {
	if next.Lease != nil {
		s.view.NoteRows(next.Lease.Epoch)
	}
	s.update(func() {
		s.isIdle = next.Lease == nil
		s.rows += int64(len(next.Rows))
		if s.rowBytes == 0 && len(next.Rows) > 0 {
			s.rowBytes = next.Rows[len(next.Rows)/2].Size() + 1
		}
		if next.IsEnd {
			s.ends = append(s.ends, s.rows)
		}
	})
}

// putMark says which rows a step has, before it is submitted. It returns whether the step is irregular.
func (s *session) putMark(mark core.Mark) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks.Put(mark)
}

// awaitConsumer returns when the script has taken so many batches, and has asked for one more. That shows only in the
// ring's counters, so it has to look again and again.
func (s *session) awaitConsumer(ctx context.Context, batches int) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		s.mu.Lock()
		passed := s.consumer().passed
		s.mu.Unlock()
		if passed >= batches {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leave ends the session, and says whether it was a peek. It may be called more than once, and also if joining has
// failed.
func (s *session) leave(ctx context.Context, leave core.Leave) (isPeek bool, _ error) {
	s.update(func() { s.isOver = true })
	response, err := s.call(ctx, core.Request{Leave: &leave})
	isPeek = leave.IsPeek
	if leave.Excess != nil && err == nil {
		isPeek = response.IsPeek
	}
	s.update(func() { s.isPeek = s.isPeek || isPeek })
	return isPeek, err
}

func (s *session) wasLeftEarly() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.isPeek && !s.hasScriptEnded()
}

// isUntold says that the session cannot know what the script has consumed, and that the script has never said.
func (s *session) isUntold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lookAhead == unknownLookAhead && !s.hasTold && !s.hasResults
}
