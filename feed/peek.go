package feed

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// maxPeeks is how many short iterations in a row count as peeks. Any more are a script's way of reading.
const maxPeeks = 3

// A declaration is the script's word that it has taken only the first element of a tf.data pipeline or a DataLoader,
// however much that has fetched. It stands until the script withdraws it, and for good if the script hangs up first.
type declaration struct {
	conn *net.UnixConn
	// lookAhead is what the script knows of the pipeline's, and holds for a loop too.
	lookAhead   int
	isWithdrawn atomic.Bool
	// settled is closed when it can no longer change.
	settled chan struct{}
}

func servePeek(conn *net.UnixConn, request *spec, state *feedState) {
	declared := &declaration{conn: conn, lookAhead: request.LookAhead, settled: make(chan struct{})}
	defer close(declared.settled)
	state.declared.Store(declared)
	sendAnswer(conn, nil, nil)
	frame, err := wire.Read(conn, 0)
	state.declared.CompareAndSwap(declared, nil)
	if err == nil && frame.Kind == wire.Close {
		declared.isWithdrawn.Store(true)
		sendAnswer(conn, nil, nil)
	}
}

var errTakenForPeek = errors.New("this iterator was taken for a peek, since the feed was iterated again after its " +
	"first batch; to read two iterations at once, make two feeds, each with a name= of its own")

// settle keeps the declaration from being withdrawn. The script gets an error if it tries.
func (d *declaration) settle() {
	sendAnswer(d.conn, nil, errTakenForPeek)
	_ = d.conn.CloseRead() // it fails only if the script has gone
}

// allowPeek says how many batches a session may take and still be a peek. The caller holds the feed's lock.
func allowPeek(opened *session, request *spec) {
	// A lone task's iterations each get an epoch, however short, unless its script follows the epochs itself.
	opened.keepsPlace = opened.membership.Members > 1 || opened.membership.IsRejoined || opened.state.isTracked
	switch {
	case opened.state.peeks >= maxPeeks && opened.keepsPlace:
		opened.peekBatches = -1
	case request.Loader != nil:
		opened.peekBatches = request.Loader.PeekBatches
		return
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
	if outer.replace == nil || !outer.isReading() || outer.hasScriptEnded() {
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
	if latest == nil {
		return nil, nil
	}
	latest.mu.Lock()
	defer latest.mu.Unlock()
	mustEnd := latest.keepsPlace || f.isTracked || latest.isStream && latest.isDeclaredPeek()
	if !mustEnd || latest.replace == nil || latest.consumer().batches == 0 || latest.isReading() {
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
