package split

import "sync"

// A Stop is the request that a job end its feeds. It is safe for concurrent use.
//
// It ends the iterations that are open, and any endless one. A finite iteration that begins later may be the script's
// last step, such as an evaluation. So it runs to its end if its feed is new, or if the job had an endless iteration
// before the stop. Otherwise it is the next pass of a training loop, and the stop ends it.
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

// Requested returns a channel that is closed when the stop is requested.
func (s *Stop) Requested() <-chan struct{} { return s.requested }

// IsRequested says whether the stop has been requested.
func (s *Stop) IsRequested() bool {
	select {
	case <-s.requested:
		return true
	default:
		return false
	}
}

// Begin notes that an iteration of the named feed begins. It says whether a stop, past or future, ends that
// iteration.
func (s *Stop) Begin(feed string, isEndless bool) (ends bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.IsRequested() && len(s.begun) > 0 {
		return isEndless || s.begun[feed] && !s.hasEndless
	}
	s.begun[feed] = true
	s.hasEndless = s.hasEndless || isEndless
	return true
}
