package profile

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/treadle-ml/treadle/internal/data/metrics"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// starvedShare is the share of its time from which a task's input wait is a finding. A feed begins to warn at the
	// same share.
	starvedShare = 0.2
	// A shorter wait for the first batch is part of any start.
	longFirstWaitSeconds = 5
	// maxCoresGrowth bounds the advice for a task that did nearly nothing but wait.
	maxCoresGrowth = 4
	// leastChosenFiles is how many files a feed opens by itself, if need be, on any storage.
	leastChosenFiles = 16
)

// longFirstWait is the wait for the first batch, if that was long. A shuffled feed of little data does all its reading
// then. A stream's does not count, since it waits for files to arrive.
func (t task) longFirstWait() float64 {
	if t.usage.Watches || t.usage.FirstWaitSeconds < longFirstWaitSeconds {
		return 0
	}
	return t.usage.FirstWaitSeconds
}

func (t task) allWait() float64 { return t.waitSeconds + t.longFirstWait() }

func (a *analysis) checkInput(g *group) {
	var waited, feedSeconds, first float64
	for _, t := range g.Tasks {
		waited += t.allWait()
		feedSeconds += t.feedSeconds + t.longFirstWait()
		first += t.longFirstWait()
	}
	worst := slices.MaxFunc(g.Tasks, func(a, b task) int { return cmp.Compare(a.allWait(), b.allWait()) })
	if worst.feedSeconds+worst.longFirstWait() < minMeasuredSeconds || waited < starvedShare*feedSeconds {
		return
	}
	g.isStarved = true
	measurement := fmt.Sprintf("%s tasks waited for input %.0f%% of the time, %s of %s",
		g.Name, 100*waited/feedSeconds, duration(waited), duration(feedSeconds))
	if first > 0 {
		measurement += fmt.Sprintf(", with %s for first batches", duration(first))
	}
	usage := worst.usage
	if usage.FeedBottleneck == "" {
		a.addFinding(inputWait, g.Name, measurement,
			"No stage of the feed was busy meanwhile, so it was listing files, "+
				"or waiting for other workers or the master.")
		return
	}
	// The feed must get faster by this factor for the wait to go.
	speedUp := 1 / max(1-worst.allWait()/(worst.feedSeconds+worst.longFirstWait()), 0.01)
	advice := fmt.Sprintf("The feed's bottleneck was %s: %s.", usage.FeedBottleneck, usage.FeedAdvice)
	switch width := max(usage.FeedWidth, 1); metrics.RecommendationKind(usage.FeedRecommendation) {
	case metrics.MoreOpenFiles:
		reason := fmt.Sprintf("%s, with %s open", measurement, plural.Count(width, "file"))
		a.openMoreFiles(width, speedUp, usage.FeedBottleneck == metrics.ReadingStage, reason)
	case metrics.MoreCores:
		// A feed has two threads even with one vcore, so only more vcores than threads give it more.
		threads := int(math.Ceil(float64(width) * min(speedUp*headroom, maxCoresGrowth)))
		g.Advised.VCores = g.Granted.VCores + threads - min(width, g.Granted.VCores)
		g.coresReason = fmt.Sprintf("%s, with %s busy", measurement, plural.Count(width, "thread"))
	case metrics.InScript:
		advice += " That is an argument of the Feed, which no setting overrides."
	case metrics.Elsewhere:
		advice += " No setting of the feed would help."
	}
	a.addFinding(inputWait, g.Name, measurement, advice)
}

// openMoreFiles advises twice the open files that would just be enough, because the slowest file holds up those behind
// it. If the job's own setting has held the feed back from slow storage, it advises letting the feed choose.
func (a *analysis) openMoreFiles(open int, speedUp float64, waitsForStorage bool, reason string) {
	files := min(1<<bits.Len(uint(math.Ceil(2*float64(open)*speedUp))-1), jobspec.MaxOpenFiles)
	given, _ := strconv.Atoi(a.job.Settings[jobspec.OpenFilesKey]) // 0 is its default
	if waitsForStorage && 0 < given && given < leastChosenFiles {
		files, reason = 0, reason+"; with 0 the feed opens as many as it needs"
	} else if files <= given {
		return
	}
	advised := setting{jobspec.OpenFilesKey, strconv.Itoa(files), strconv.Itoa(given), reason}
	if at := slices.IndexFunc(a.Settings, func(s setting) bool { return s.Key == advised.Key }); at < 0 {
		a.Settings = append(a.Settings, advised)
	} else if other, _ := strconv.Atoi(a.Settings[at].Value); files > other { // the key is for all types
		a.Settings[at] = advised
	}
}
