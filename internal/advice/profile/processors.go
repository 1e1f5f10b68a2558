package profile

import (
	"fmt"
	"math"
	"slices"
)

const (
	// GPUs that are busy for less than idleGPUPercent of the time count as idle, and below unusedGPUPercent as unused.
	idleGPUPercent, unusedGPUPercent = 30, 0.5
	// minUnusedCores is how many vcores must be unused before fewer are advised, since vcores also give the feed its
	// threads.
	minUnusedCores = 4
)

func (g *group) isLongEnough() bool {
	return slices.ContainsFunc(g.Tasks, func(t task) bool { return t.isSampled && t.Seconds >= minMeasuredSeconds })
}

func (a *analysis) checkGPUs(g *group) {
	if g.GPUPercent == nil && g.Granted.GPUs > 0 {
		a.addCaveat("Whether the GPUs of %s tasks were idle is not known: none was sampled.", g.Name)
	}
	if g.GPUPercent == nil || *g.GPUPercent >= idleGPUPercent || !g.isLongEnough() {
		return
	}
	measurement := fmt.Sprintf("the GPUs of %s tasks were busy %.0f%% of the time, and idle for %s GPU-hours",
		g.Name, *g.GPUPercent, amount(*g.IdleGPUHours))
	isUnused := !slices.ContainsFunc(g.Tasks, func(t task) bool {
		return t.GPUPercent == nil || *t.GPUPercent >= unusedGPUPercent
	})
	advice := "Larger batches, or less work on the CPU in each step, would keep them busier."
	switch {
	case g.isStarved:
		advice = "They were waiting for input, so mend that first."
	case isUnused:
		advice = "They did no work. If they were meant to, check that your framework finds CUDA; " +
			"otherwise give them up."
		if a.sawFullRun(g) {
			g.Advised.GPUs = 0
			g.gpusReason = measurement
		}
	case g.Granted.GPUs > 1:
		advice += " Without a distribution strategy, TensorFlow uses only a task's first GPU."
	}
	a.addFinding(idleGPUs, g.Name, measurement, advice)
}

// checkCores skips tasks that are starved of input, since they will use more cores once they are not.
func (a *analysis) checkCores(g *group) {
	if g.isStarved || g.Cores == nil || g.Granted.VCores <= 0 || !g.isLongEnough() {
		return
	}
	peak := *g.Cores
	for _, t := range g.Tasks {
		peak = max(peak, t.peakCores)
	}
	smaller := g.Granted
	smaller.VCores = max(int(math.Ceil(headroom*peak)), 2)
	switch unused := g.Granted.VCores - smaller.VCores; {
	case *g.Cores >= headroom*float64(g.Granted.VCores)+1:
		g.Advised.VCores = int(math.Round(*g.Cores))
		g.coresReason = fmt.Sprintf("%s tasks kept up to %.1f cores busy on average, and were granted %d",
			g.Name, *g.Cores, g.Granted.VCores)
		a.addFinding(tooFewCores, g.Name, g.coresReason,
			"They lived on cores that other containers left free, and would be slower on a full node.")
	case a.sawFullRun(g) && smaller.VCores < g.Asked.VCores &&
		(unused >= max(minUnusedCores, smaller.VCores) || a.makesRoom(g, smaller)):
		g.Advised.VCores = smaller.VCores
		g.coresReason = fmt.Sprintf("%s tasks peaked at %.1f cores of %d", g.Name, peak, g.Granted.VCores)
		a.addFinding(tooManyCores, g.Name, g.coresReason,
			fmt.Sprintf("%d would do, and leave the rest to other containers.", smaller.VCores))
	}
}
