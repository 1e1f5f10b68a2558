package feed

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/treadle-ml/treadle/feed/internal/wire"
)

// A loaderLoop is a script's loop over a DataLoader with workers. A worker reaches the end of the batches long before
// the script does, so its iteration is not left until the loop is over. The loop lasts as long as the connection that
// has declared it a peek, on which a second Close says that it has run to its end.
type loaderLoop struct {
	conn *net.UnixConn

	mu     sync.Mutex
	isOver bool
	// latest is the worker's iteration. A dataset that repeats the feed makes several in one loop.
	latest *loaderPass
}

// A loaderPass is one iteration in a loaderLoop.
type loaderPass struct {
	loop *loaderLoop
	// conn is the worker's, and session is nil until it has joined. The loop's lock guards session.
	conn    *net.UnixConn
	session *session
	// over is closed when the iteration may be left.
	over chan struct{}
}

var (
	errLoopIsOver     = errors.New("the loop over this worker's DataLoader is over")
	errStreamRepeated = errors.New("a dataset has iterated a feed with watch= or ledger= twice in one loop over a " +
		"DataLoader with workers, and the feed cannot know which rows have been trained on; " +
		"iterate it once, or give the DataLoader num_workers=0")
)

// serveLoaderLoop returns when the loop is over.
func (s *Service) serveLoaderLoop(ctx context.Context, conn *net.UnixConn, request *spec, state *feedState) {
	loop := &loaderLoop{conn: conn}
	state.loops.Store(request.Loader.ID, loop)
	defer state.loops.CompareAndDelete(request.Loader.ID, loop)
	servePeek(conn, request, state)
	frame, err := wire.Read(conn, 0)
	hasEnded := err == nil && frame.Kind == wire.Close

	loop.mu.Lock()
	loop.isOver = true
	last := loop.latest
	loop.mu.Unlock()
	if last != nil {
		err = last.finish(ctx, hasEnded)
	}
	if hasEnded {
		s.iterations.awaitHangUps(ctx)
		sendAnswer(conn, nil, err)
	}
}

// beginPass adds a worker's iteration to its loop. It returns nil for an iteration of any other consumer.
func (f *feedState) beginPass(conn *net.UnixConn, request *spec) (*loaderPass, error) {
	if !request.Loader.hasWorkers() {
		return nil, nil
	}
	found, _ := f.loops.Load(request.Loader.ID)
	loop, isKnown := found.(*loaderLoop)
	if !isKnown {
		return nil, errLoopIsOver
	}
	loop.mu.Lock()
	before, pass := loop.latest, &loaderPass{loop: loop, conn: conn, over: make(chan struct{})}
	var err error
	switch {
	case loop.isOver:
		err = errLoopIsOver
	case before != nil && request.isStream():
		err = errStreamRepeated
	default:
		loop.latest = pass
	}
	loop.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if before != nil {
		before.endSession()
		close(before.over)
	}
	return pass, nil
}

func (p *loaderPass) attach(joined *session) {
	p.loop.mu.Lock()
	defer p.loop.mu.Unlock()
	p.session = joined
}

// endSession notes that the script has come as far as the worker. It returns the session, if there is one.
func (p *loaderPass) endSession() *session {
	p.loop.mu.Lock()
	ended := p.session
	p.loop.mu.Unlock()
	if ended != nil {
		ended.update(ended.endLoader)
	}
	return ended
}

// finish is called for a loop's last iteration, once the loop has run to its end or has been left.
func (p *loaderPass) finish(ctx context.Context, hasEnded bool) error {
	defer close(p.over)
	// A worker that waits for a file could otherwise neither exit nor begin the next loop.
	_, _ = p.conn.CloseRead(), p.conn.CloseWrite() // they fail only if the worker has gone
	if !hasEnded {
		return nil
	}
	ended := p.endSession()
	if ended == nil || !ended.isStream || ended.wasLeftEarly() || ended.membership.IsOver {
		return nil
	}
	return ended.report(ctx) // a script that has seen the end may exit, so the ledger must have it first
}

// isOver says that the iteration is about to be left, if its worker has hung up.
func (p *loaderPass) isOver() bool {
	select {
	case <-p.over:
		return true
	default:
		return false
	}
}
