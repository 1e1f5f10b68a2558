package metrics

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
	periodSeconds    = 3
	sustainedPeriods = 3
	// A shorter wait for the first batch is no fault of any stage.
	slowStartSeconds = 5
)

// StallDetector decides when to say that a feed holds its consumer back. It carries on from one iteration to
// the next, since an epoch may be shorter than a stretch.
type StallDetector struct {
	mu     sync.Mutex
	period Totals
	// stage is the stage that was to blame in the last so many stretches.
	stage  string
	streak int
	// began is the totals when the first iteration did, which had its first batch after firstWait.
	began     Totals
	firstWait float64
	// setup is the latest iteration's.
	setup Setup
}

func (p *StallDetector) BeginIteration(now Totals, s Setup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began, p.setup = cmp.Or(p.began, now), s
}

func (p *StallDetector) NoteBatch(now Totals) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.firstWait = cmp.Or(p.firstWait, now.Elapsed-p.began.Elapsed)
}

// Bottleneck says what has held the consumer up, all in all. Unlike a warning it takes in the start of
// each iteration, which is where a shuffled feed of little data does all its reading.
func (p *StallDetector) Bottleneck(now Totals) Bottleneck {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.firstWait == 0 {
		return Bottleneck{}
	}
	all := now.Since(p.began)
	waited := all.ConsumerWait - all.PeerWait
	if p.firstWait < slowStartSeconds {
		waited -= p.firstWait
	}
	// Half the warning's share, so that whoever finds a wait notable is also told its cause.
	share := waited / all.Elapsed
	if limit, load := all.BusiestStage(p.setup); share >= notableWait/2 && load >= notableLoad*share {
		return all.Bottleneck(p.setup, limit)
	}
	return Bottleneck{}
}

// Observe takes what has happened since the last call, and returns a warning or nothing.
func (p *StallDetector) Observe(recent Totals, s Setup) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.period = p.period.plus(1, recent)
	if p.period.Elapsed < periodSeconds {
		return ""
	}
	ended := p.period
	p.period = Totals{}
	stage, found := ended.stallingStage(s)
	if !found || stage.Name != p.stage {
		p.stage, p.streak = stage.Name, 0
	}
	if found {
		p.streak++
	}
	if p.streak != sustainedPeriods {
		return ""
	}
	return fmt.Sprintf("training waits for the feed %.0f%% of the time, and %s is the limit: %s",
		100*min(ended.ConsumerWait/ended.Elapsed, 1), stage.Name, ended.Bottleneck(s, stage).Recommendation)
}

func (s *Service) setupOf(request *spec) Setup {
	return Setup{
		Threads: request.Threads, Cores: runtime.GOMAXPROCS(0), MachineCores: runtime.NumCPU(),
		HasOwnThreads: request.hasOwnThreads, InFileOrder: request.Ordered && !request.Shuffle,
		HasFilePerThread: !request.Ordered && !request.Shuffle && request.Tail == split.Keep,
		CoresSetting:     s.config.CoresSetting, OpenFilesSetting: s.config.OpenFilesSetting,
	}
}

// watchPace returns what an iteration calls after each batch. That is all that drives it, so a full
// ring costs nothing, and the wait for the first batch is not counted.
func (s *Service) watchPace(request *spec, state *feedState) func() {
	var looked time.Time
	var last Totals
	began, chosen := time.Now(), s.setupOf(request)
	chosen.ByPieces = request.isStream() || state.openResults() != nil
	state.pace.BeginIteration(state.activity(), chosen)
	return func() {
		if time.Since(looked) < lookInterval {
			return
		}
		now := state.activity()
		if looked.IsZero() {
			s.noteFirstBatch(began)
			state.pace.NoteBatch(now)
		} else if warning := state.pace.Observe(now.Since(last), chosen); warning != "" {
			state.notices.Warn("pace", 1, request.Inputs[0][0]+": "+warning)
		}
		looked, last = time.Now(), now
	}
}
