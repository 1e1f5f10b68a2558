package metrics

import (
	"cmp"
	"fmt"
	"sync"
)

const (
	// A warning takes several slow periods in a row, so that neither start-up nor one hiccup causes it.
	periodSeconds    = 3
	sustainedPeriods = 3
	// A wait for the first batch that is shorter than this is not blamed on any stage.
	slowStartSeconds = 5
)

// A StallDetector decides when to say that a feed keeps its consumer waiting. It carries on from one iteration to
// the next, since an epoch may be shorter than a period. The zero value is ready, and is safe for concurrent use.
type StallDetector struct {
	mu     sync.Mutex
	period Totals
	// stage was the bottleneck in each of the last streak periods.
	stage  string
	streak int
	// began is the totals at the start of the first iteration, whose first batch took firstWait seconds.
	began     Totals
	firstWait float64
	// setup is that of the latest iteration.
	setup Setup
}

// BeginIteration takes the totals at the start of an iteration.
func (d *StallDetector) BeginIteration(now Totals, s Setup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.began = cmp.Or(d.began, now)
	d.setup = s
}

// NoteBatch takes the totals at an iteration's first batch.
func (d *StallDetector) NoteBatch(now Totals) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.firstWait = cmp.Or(d.firstWait, now.Elapsed-d.began.Elapsed)
}

// Bottleneck says what has kept the consumer waiting, over all iterations. Unlike a warning it includes the start
// of each iteration, which is where a shuffled feed of little data does all its reading.
func (d *StallDetector) Bottleneck(now Totals) Bottleneck {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.firstWait == 0 {
		return Bottleneck{}
	}
	all := now.Since(d.began)
	waited := all.ConsumerWait - all.PeerWait
	if d.firstWait < slowStartSeconds {
		waited -= d.firstWait
	}
	// The threshold is half that of the warning, so that whoever finds a wait notable is also told its cause.
	share := waited / all.Elapsed
	if slowest, load := all.BusiestStage(d.setup); share >= notableWait/2 && load >= notableLoad*share {
		return all.Bottleneck(d.setup, slowest)
	}
	return Bottleneck{}
}

// Observe takes what has been done since the last call, and returns a warning or "".
func (d *StallDetector) Observe(recent Totals, s Setup) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.period = d.period.plus(1, recent)
	if d.period.Elapsed < periodSeconds {
		return ""
	}
	ended := d.period
	d.period = Totals{}
	stage, found := ended.stallingStage(s)
	if !found || stage.Name != d.stage {
		d.stage, d.streak = stage.Name, 0
	}
	if found {
		d.streak++
	}
	if d.streak != sustainedPeriods {
		return ""
	}
	return fmt.Sprintf("training waits for the feed %.0f%% of the time, and %s is the limit: %s",
		100*min(ended.ConsumerWait/ended.Elapsed, 1), stage.Name, ended.Bottleneck(s, stage).Recommendation)
}
