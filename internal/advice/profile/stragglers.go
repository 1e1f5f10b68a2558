package profile

import (
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	// A straggler is this many times worse than its typical peer. The chief is allowed more, since it also saves and
	// logs.
	stragglerFactor, chiefFactor = 1.5, 2.5
	// A straggler is also this many times further from that peer than the better ones are, which is about four standard
	// deviations.
	noiseFactor = 6
	// minDelaySeconds keeps a slow start of Python from counting.
	minDelaySeconds     = 5
	maxStragglersListed = 5
)

// A symptom is one way to tell a straggler from its peers.
type symptom struct {
	// costs measures a task, and is higher for a worse one. All of a straggler's costs must stand out. A task without
	// any is not compared.
	costs func(task) []float64
	// margin is the least by which each cost must exceed the typical one.
	margin float64
	// describe takes the mean cost of the task, and of its typical peer.
	describe func(own, typical float64) string
}

func inEachHalf(cost func(rates) float64) func(task) []float64 {
	return func(t task) (costs []float64) {
		for _, half := range t.halves {
			costs = append(costs, cost(half))
		}
		return costs
	}
}

func versus(format string, scale float64) func(own, typical float64) string {
	return func(own, typical float64) string { return fmt.Sprintf(format, scale*own, scale*typical) }
}

var (
	slowRows = symptom{inEachHalf(func(s rates) float64 { return 1 / max(s.rows, 1e-9) }), 0,
		func(own, typical float64) string {
			return fmt.Sprintf("took %s rows/s, and its typical peer %s", amount(1/own), amount(1/typical))
		}}
	// In lock-step all tasks take rows at one rate, so the straggler shows by being busy while the others wait.
	longWait = symptom{
		inEachHalf(func(s rates) float64 { return s.wait }), starvedShare,
		versus("waited for input %.0f%% of the time, and its typical peer %.0f%%", 100),
	}
	busyCPU = symptom{
		inEachHalf(func(s rates) float64 { return s.cores }), 0.25,
		versus("kept %.1f cores busy for the same rows, and its typical peer %.1f", 1),
	}
	keptPeersWaiting = symptom{timeWithoutPeers, 0.25, func(own, typical float64) string {
		return fmt.Sprintf(
			"kept the others waiting: it waited for them %.0f%% of the time, and its typical peer %.0f%%",
			100*(1-own), 100*(1-typical))
	}}
	busyGPU = symptom{
		inEachHalf(func(s rates) float64 { return s.gpu }), 0.25,
		versus("kept its GPUs %.0f%% busy for the same rows, and its typical peer %.0f%%", 100),
	}
)

// timeWithoutPeers is the share of its time in which a task was not waiting for its peers.
func timeWithoutPeers(t task) []float64 {
	if t.halves == nil || t.Runs > 1 || t.usage.Watches || t.feedSeconds == 0 {
		return nil
	}
	return []float64{max(1-t.usage.PeerWaitSeconds/t.feedSeconds, 0)}
}

// lateEnd compares how long the tasks ran. It is the one symptom that needs no feed.
func (a *analysis) lateEnd() symptom {
	costs := func(t task) []float64 {
		if t.Runs > 1 || t.Result == history.Failed || !a.job.IsTracked(t.Task.Type) {
			return nil
		}
		return []float64{t.Seconds}
	}
	return symptom{costs, minDelaySeconds, func(own, typical float64) string {
		return fmt.Sprintf("ran for %s, and its typical peer for %s", duration(own), duration(typical))
	}}
}

func (a *analysis) checkStragglers(g *group) {
	symptoms := []symptom{slowRows, keptPeersWaiting}
	if g.isInLockStep() {
		symptoms = append(symptoms, longWait, busyCPU, busyGPU)
	}
	found := 0
	blame := func(t *task, measurement string) {
		if measurement == "" || t.IsStraggler {
			return
		}
		t.IsStraggler = true
		found++
		if found <= maxStragglersListed {
			a.addFinding(straggler, t.Task.String(), fmt.Sprintf("%s on %s %s", t.Task, t.Host, measurement),
				g.adviseOnStraggler(*t))
		}
	}
	for _, each := range symptoms {
		for at, measurement := range each.outliers(g.Tasks, a.factorFor) {
			blame(&g.Tasks[at], measurement)
		}
	}
	for at, measurement := range a.lateEnd().outliers(g.Tasks, a.factorFor) {
		// Only its rows can show that a chief was slow, and did not simply have more to do.
		if t := &g.Tasks[at]; !a.isChief(*t) || t.halves != nil && g.countRated() == 1 {
			blame(t, measurement)
		} else if measurement != "" && !t.IsStraggler {
			a.addCaveat("%s %s. It is not called a straggler, since a chief often has more to do.", t.Task, measurement)
		}
	}
	for at, measurement := range slowRows.outliers(g.Tasks, func(task) float64 { return stragglerFactor }) {
		if t := g.Tasks[at]; measurement != "" && !t.IsStraggler {
			a.addCaveat("%s %s. It is not called a straggler, since a chief also saves and logs.", t.Task, measurement)
		}
	}
	if found > maxStragglersListed {
		a.addCaveat("%d more %s tasks straggle; profiling_tasks.csv marks them.", found-maxStragglersListed, g.Name)
	}
}

func (a *analysis) isChief(t task) bool {
	return t.Task == jobspec.TaskID{Type: jobspec.Worker} && a.job.Instances[jobspec.Chief] == 0
}

func (a *analysis) factorFor(t task) float64 {
	if a.isChief(t) {
		return chiefFactor
	}
	return stragglerFactor
}

// countRated counts the tasks whose rows/s can be compared.
func (g *group) countRated() (count int) {
	for _, t := range g.Tasks {
		count += min(len(t.halves), 1)
	}
	return count
}

// isInLockStep says that the tasks took rows at the same rate, as all-reduce makes them.
func (g *group) isInLockStep() bool {
	var rowRates []float64
	for _, t := range g.Tasks {
		if t.halves != nil {
			rowRates = append(rowRates, t.halves[0].rows+t.halves[1].rows)
		}
	}
	return len(rowRates) > 1 && slices.Max(rowRates) <= 1.1*slices.Min(rowRates)
}

// outliers returns, for each task, a description if it stands out, and otherwise "".
func (s symptom) outliers(tasks []task, factorFor func(task) float64) []string {
	var columns [][]float64
	for _, t := range tasks {
		for i, cost := range s.costs(t) {
			if i == len(columns) {
				columns = append(columns, nil)
			}
			columns[i] = append(columns[i], cost)
		}
	}
	for _, column := range columns {
		slices.Sort(column)
	}
	described := make([]string, len(tasks))
	for at, t := range tasks {
		costs := s.costs(t)
		var own, peer float64
		standsOut := true
		for i, cost := range costs {
			// The lower median is a healthy task's even if half of them straggle.
			sorted := columns[i]
			typical, better := sorted[(len(sorted)-1)/2], sorted[(len(sorted)-1)/4]
			standsOut = standsOut && cost > factorFor(t)*typical &&
				cost-typical > max(s.margin, noiseFactor*(typical-better))
			own += cost
			peer += typical
		}
		if count := float64(len(costs)); standsOut && count > 0 {
			described[at] = s.describe(own/count, peer/count)
		}
	}
	return described
}

func (g *group) adviseOnStraggler(t task) string {
	switch {
	case t.waitSeconds >= starvedShare*t.feedSeconds && t.usage.FeedBottleneck != "":
		return fmt.Sprintf(
			"Its feed's bottleneck was %s. Look at that host's disks and network, and at the files that it read.",
			t.usage.FeedBottleneck)
	case slices.ContainsFunc(g.Tasks, func(peer task) bool { return peer.Host != t.Host }):
		return "Look at what else ran on that host and at its hardware, or at whether this task is given more work."
	default:
		return "Its peers ran on the same host, so look at whether this task is given more work."
	}
}
