package profile

import (
	"fmt"
	"math"
	"slices"
)

const (
	// A GPU that is busy for less of the time is idle, and below unusedGPUPercent has done no work.
	idleGPUPercent, unusedGPUPercent = 30, 0.5
	// fewestSpareCores is what it takes to advise fewer, since vcores also give the feed its threads.
	fewestSpareCores = 4
)

func (g *group) isLongEnough() bool {
	return slices.ContainsFunc(g.Tasks, func(t task) bool { return t.isSampled && t.Seconds >= shortestSeconds })
}

func (a *analysis) checkGPUs(g *group) {
	if g.GPUPercent == nil && g.Granted.GPUs > 0 {
		a.caveat("Whether the GPUs of %s tasks were idle is not known: none was sampled.", g.Name)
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
		advice = "They did no work. If they were meant to, check that the environment's TensorFlow finds CUDA; otherwise give them up."
		if a.isComplete(g) {
			g.Advised.GPUs, g.gpusReason = 0, measurement
		}
	case g.Granted.GPUs > 1:
		advice += " Without a distribution strategy, TensorFlow uses only a task's first GPU."
	}
	a.find(idleGPUs, g.Name, measurement, advice)
}

// checkCores passes over a starved task, which will use more once it is fed.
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
	switch spare := g.Granted.VCores - smaller.VCores; {
	case *g.Cores >= headroom*float64(g.Granted.VCores)+1:
		g.Advised.VCores = int(math.Round(*g.Cores))
		g.coresReason = fmt.Sprintf("%s tasks kept up to %.1f cores busy on average, and were granted %d",
			g.Name, *g.Cores, g.Granted.VCores)
		a.find(tooFewCores, g.Name, g.coresReason,
			"They lived on cores that other containers left free, and would be slower on a full node.")
	case a.isComplete(g) && smaller.VCores < g.Asked.VCores &&
		(spare >= max(fewestSpareCores, smaller.VCores) || a.makesRoom(g, smaller)):
		g.Advised.VCores = smaller.VCores
		g.coresReason = fmt.Sprintf("%s tasks peaked at %.1f cores of %d", g.Name, peak, g.Granted.VCores)
		a.find(tooManyCores, g.Name, g.coresReason,
			fmt.Sprintf("%d would do, and leave the rest to other containers.", smaller.VCores))
	}
}
