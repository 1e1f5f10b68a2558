package core

import "time"

// A stop is the request that a job end its feeds.
//
// It ends the iterations that are open, and any endless one. A finite iteration that begins later may be the script's
// last step, such as an evaluation. So it runs to its end if its feed is new, or if the job had an endless iteration
// before the stop. Otherwise it is the next pass of a training loop, and the stop ends it.
type stop struct {
	// Time is zero until the stop is requested. The others say what had begun by then.
	Time                 time.Time
	HasBegun, HasEndless bool
}

func (s stop) isRequested() bool { return !s.Time.IsZero() }

// IsStopping says that a stop has been requested.
func (s *State) IsStopping() bool { return s.Stop.isRequested() }

// Drain requests a stop. In lock-step, every member still gets the steps that any member has been granted.
func (s *State) Drain(now time.Time) {
	if s.Stop.isRequested() {
		return
	}
	s.Stop.Time = now
	for it := range s.iterations {
		if it.isActive() {
			s.applyStop(it)
		}
	}
	s.changeDurably()
}

// applyStop spares an iteration whose steps have all been granted, since a position lies beyond it.
func (s *State) applyStop(it *iteration) {
	it.IsStopped = it.IsStoppable && s.Stop.isRequested() && it.hasEpoch(it.Epoch)
}

// NoteIteration tells the state of an iteration that another coordinator has, for the sake of what a stop ends.
func (s *State) NoteIteration(isEndless bool) { s.isEndedByStop(&feed{}, isEndless) }

// isEndedByStop notes that an iteration begins, and says whether a stop, past or future, ends it.
func (s *State) isEndedByStop(of *feed, isEndless bool) bool {
	if s.Stop.isRequested() && s.Stop.HasBegun {
		return isEndless || of.HasBegun && !s.Stop.HasEndless
	}
	of.HasBegun, s.Stop.HasBegun = true, true
	s.Stop.HasEndless = s.Stop.HasEndless || isEndless
	return true
}
