package feed

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	lookInterval = 100 * time.Millisecond
	// A warning takes several stretches in a row, which neither start-up nor one stall can fill.
	stretchSeconds     = 3
	sustainedStretches = 3
)

// pace decides when to say that a feed holds its consumer back. It carries on from one iteration to
// the next, since an epoch may be shorter than a stretch.
type pace struct {
	mu      sync.Mutex
	stretch activity
	// heldBy is the stage that was to blame in the last so many stretches.
	heldBy string
	streak int
	// overall is all that has been observed, under the latest setup.
	overall activity
	setup   setup
}

// verdict names the stage that has held the consumer up, all in all, and its remedy.
func (p *pace) verdict() (stage, remedy string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.overall.elapsed == 0 {
		return "", ""
	}
	limit, found := p.overall.holdUp(p.setup)
	if !found {
		return "", ""
	}
	return limit.Name, p.setup.remedy(limit)
}

// observe takes what has happened since the last call, and returns a warning or nothing.
func (p *pace) observe(recent activity, s setup) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.overall, p.setup = p.overall.plus(1, recent), s
	if p.stretch = p.stretch.plus(1, recent); p.stretch.elapsed < stretchSeconds {
		return ""
	}
	ended := p.stretch
	p.stretch = activity{}
	stage, found := ended.holdUp(s)
	if !found || stage.Name != p.heldBy {
		p.heldBy, p.streak = stage.Name, 0
	}
	if found {
		p.streak++
	}
	if p.streak != sustainedStretches {
		return ""
	}
	return fmt.Sprintf("training waits for the feed %.0f%% of the time, and %s is the limit: %s",
		100*min(ended.consumerWait/ended.elapsed, 1), stage.Name, s.remedy(stage))
}

func (s *Service) setupOf(wanted *spec) setup {
	return setup{
		threads: wanted.Threads, cores: runtime.GOMAXPROCS(0),
		inFileOrder: wanted.Ordered && !wanted.Shuffle, coresSetting: s.config.CoresSetting,
	}
}

// watchPace returns what an iteration calls after each batch. That is all that drives it, so a full
// ring costs nothing, and the wait for the first batch is not counted.
func (s *Service) watchPace(wanted *spec, state *feedState) func() {
	var looked time.Time
	var last activity
	began, chosen := time.Now(), s.setupOf(wanted)
	chosen.byPieces = wanted.isStream() || state.currentOutput() != nil
	return func() {
		if time.Since(looked) < lookInterval {
			return
		}
		now := state.activity()
		if looked.IsZero() {
			s.noteFirstBatch(began)
		} else if warning := state.pace.observe(now.since(last), chosen); warning != "" {
			state.notices.tell("pace", 1, wanted.Inputs[0][0]+": "+warning)
		}
		looked, last = time.Now(), now
	}
}
