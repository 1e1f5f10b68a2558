package split

import "sync"

// A Stop is the request that a job end its feeds. It is safe for concurrent use.
//
// It ends the iterations that are open and those that have no end. Of later ones it spares what
// may be the script's last step, such as an evaluation: those of a feed that is new, and all of them
// in a job whose own loop was endless.
type Stop struct {
	requested chan struct{}

	mu         sync.Mutex
	begun      map[string]bool
	hasEndless bool
}

func newStop() *Stop { return &Stop{requested: make(chan struct{}), begun: map[string]bool{}} }

func (s *Stop) request() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.IsRequested() {
		close(s.requested)
	}
}

// Requested is closed by the request.
func (s *Stop) Requested() <-chan struct{} { return s.requested }

// IsRequested says whether that has happened.
func (s *Stop) IsRequested() bool {
	select {
	case <-s.requested:
		return true
	default:
		return false
	}
}

// Begin notes an iteration of the named feed, and says whether the request, made or to come, ends it.
func (s *Stop) Begin(feed string, isEndless bool) (ends bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.IsRequested() && len(s.begun) > 0 {
		return isEndless || s.begun[feed] && !s.hasEndless
	}
	s.begun[feed], s.hasEndless = true, s.hasEndless || isEndless
	return true
}
