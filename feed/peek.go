package feed

import (
	"context"

	"github.com/treadle-ml/treadle/internal/shard/core"
)

// maxPeeks is how many short iterations in a row count as peeks. Any more are a script's way of reading.
const maxPeeks = 3

// allowPeek says how many batches a session may take and still be a peek. The caller holds the feed's lock.
func allowPeek(opened *session, request *spec) {
	// A lone task's iterations each get an epoch, however short, unless its script follows the epochs itself.
	opened.keepsPlace = opened.membership.Members > 1 || opened.membership.IsRejoined || opened.state.isTracked
	switch {
	case opened.state.peeks >= maxPeeks && opened.keepsPlace:
		opened.peekBatches = -1
	case opened.keepsPlace && request.LookAhead == unknownLookAhead:
		opened.peekBatches += usualPrefetch
	case opened.keepsPlace || !opened.isStream:
		opened.peekBatches += max(request.LookAhead, 0)
	}
	if opened.peekBatches > 0 && request.LookAhead != 0 && opened.membership.Members > 1 {
		opened.doubtfulBatches = core.MaxExcess
	}
}

// noteOuter finds the loop that a session begins within, if any. Peeks are not in a row if that loop has gone on
// between them. The caller holds the feed's lock.
func noteOuter(opened *session) {
	outer := opened.state.latest
	if outer == nil {
		return
	}
	outer.mu.Lock()
	defer outer.mu.Unlock()
	if outer.replace == nil || !outer.isReading() || outer.hasEnded() {
		return
	}
	opened.outer = outer
	if batches := outer.consumer().batches; batches > outer.peekedAt {
		outer.peekedAt, opened.state.peeks = batches, 0
	}
}

// keptPeek returns the Feed's latest session if that is still open, has been no more than a peek so far, and must not
// move the Feed's place. replace ends it.
func (f *feedState) keptPeek() (_ *session, replace func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.latest
	if latest == nil || !latest.keepsPlace && !f.isTracked {
		return nil, nil
	}
	latest.mu.Lock()
	defer latest.mu.Unlock()
	if latest.replace == nil || latest.consumer().batches == 0 || latest.isReading() {
		return nil, nil
	}
	latest.keepsPlace = true
	return latest, latest.replace
}

// endPeeks returns once the script's peeks have been left, so that the Feed is back where it was before them. A peek
// whose iterator the script still has would otherwise keep the iteration that the task's peers are about to read.
func (s *Service) endPeeks(ctx context.Context, state *feedState) {
	if _, replace := state.keptPeek(); replace != nil {
		replace()
	}
	s.iterations.awaitHangUps(ctx)
}
