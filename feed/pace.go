package feed

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	lookInterval = 100 * time.Millisecond
	// A warning takes several stretches in a row, which neither start-up nor one stall can fill.
	stretchSeconds     = 3
	sustainedStretches = 3
	// A shorter wait for the first batch is no fault of any stage.
	slowStartSeconds = 5
)

// pace decides when to say that a feed holds its consumer back. It carries on from one iteration to
// the next, since an epoch may be shorter than a stretch.
type pace struct {
	mu      sync.Mutex
	stretch activity
	// heldBy is the stage that was to blame in the last so many stretches.
	heldBy string
	streak int
	// began is the totals when the first iteration did, which had its first batch after firstWait.
	began     activity
	firstWait float64
	// setup is the latest iteration's.
	setup setup
}

func (p *pace) beginIteration(now activity, s setup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began, p.setup = cmp.Or(p.began, now), s
}

func (p *pace) noteBatch(now activity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.firstWait = cmp.Or(p.firstWait, now.elapsed-p.began.elapsed)
}

// verdict says what has held the consumer up, all in all. Unlike a warning it takes in the start of
// each iteration, which is where a shuffled feed of little data does all its reading.
func (p *pace) verdict(now activity) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.firstWait == 0 {
		return Verdict{}
	}
	all := now.since(p.began)
	waited := all.consumerWait - all.peerWait
	if p.firstWait < slowStartSeconds {
		waited -= p.firstWait
	}
	// Half the warning's share, so that whoever finds a wait notable is also told its cause.
	share := waited / all.elapsed
	if limit, load := all.limit(p.setup); share >= notableWait/2 && load >= notableLoad*share {
		return all.verdict(p.setup, limit)
	}
	return Verdict{}
}

// observe takes what has happened since the last call, and returns a warning or nothing.
func (p *pace) observe(recent activity, s setup) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stretch = p.stretch.plus(1, recent)
	if p.stretch.elapsed < stretchSeconds {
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
		100*min(ended.consumerWait/ended.elapsed, 1), stage.Name, ended.verdict(s, stage).Remedy)
}

func (s *Service) setupOf(wanted *spec) setup {
	return setup{
		threads: wanted.Threads, cores: runtime.GOMAXPROCS(0), machineCores: runtime.NumCPU(),
		hasOwnThreads: wanted.hasOwnThreads, inFileOrder: wanted.Ordered && !wanted.Shuffle,
		hasFileForThread: !wanted.Ordered && !wanted.Shuffle && wanted.Tail == split.Keep,
		coresSetting:     s.config.CoresSetting, openFilesSetting: s.config.OpenFilesSetting,
	}
}

// watchPace returns what an iteration calls after each batch. That is all that drives it, so a full
// ring costs nothing, and the wait for the first batch is not counted.
func (s *Service) watchPace(wanted *spec, state *feedState) func() {
	var looked time.Time
	var last activity
	began, chosen := time.Now(), s.setupOf(wanted)
	chosen.byPieces = wanted.isStream() || state.currentOutput() != nil
	state.pace.beginIteration(state.activity(), chosen)
	return func() {
		if time.Since(looked) < lookInterval {
			return
		}
		now := state.activity()
		if looked.IsZero() {
			s.noteFirstBatch(began)
			state.pace.noteBatch(now)
		} else if warning := state.pace.observe(now.since(last), chosen); warning != "" {
			state.notices.tell("pace", 1, wanted.Inputs[0][0]+": "+warning)
		}
		looked, last = time.Now(), now
	}
}
