package profile

import (
	"sort"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func granted(g *group) jobspec.Resources { return g.Granted }
func advised(g *group) jobspec.Resources { return g.Advised }

// limitToNodes cuts the advice down to what the nodes have room for. No container may be larger than a node, and a job
// that fits must still fit after growing. Containers shrink first. Then memory grows into the room, and then vcores.
func (a *analysis) limitToNodes() {
	mustHold := a.holdsJob(granted)
	wanted := map[*group]jobspec.Resources{}
	for _, g := range a.Types {
		wanted[g] = g.Advised
		a.shrinkToNode(g)
	}
	fits := func(g *group) bool { return a.pack(g, g.Advised).PerNode > 0 && (!mustHold || a.holdsJob(advised)) }
	for _, g := range a.Types {
		if more := wanted[g].MemoryMB; more > g.Granted.MemoryMB {
			grow(&g.Advised.MemoryMB, more, a.stepMB, func() bool { return fits(g) })
		}
	}
	for _, g := range a.Types {
		if more := wanted[g].VCores; more > g.Granted.VCores {
			grow(&g.Advised.VCores, more, 1, func() bool { return fits(g) })
		}
		if g.Advised != wanted[g] {
			a.addCaveat("The measurements call for %s containers of %s, for which the nodes have no room.",
				g.Name, wanted[g])
		}
	}
}

// shrinkToNode undoes any advised growth. A container that is to shrink, but would still be larger than every node,
// shrinks further if its peak allows, and otherwise keeps its size.
func (a *analysis) shrinkToNode(g *group) {
	var most jobspec.Resources
	for _, nodes := range a.hardware.partition(g.label) {
		most.MemoryMB = max(most.MemoryMB, nodes.Size.MemoryMB)
		most.VCores = max(most.VCores, nodes.Size.VCores)
	}
	if limit := a.hardware.largest; limit.MemoryMB > 0 {
		most.MemoryMB = min(most.MemoryMB, limit.MemoryMB)
	}
	if limit := a.hardware.largest; limit.VCores > 0 {
		most.VCores = min(most.VCores, limit.VCores)
	}
	memory := min(g.Advised.MemoryMB, most.MemoryMB/a.stepMB*a.stepMB)
	cores := min(g.Advised.VCores, most.VCores)
	if g.Advised.MemoryMB >= g.Granted.MemoryMB || float64(memory) <= g.peakMB() {
		memory = g.Granted.MemoryMB
	}
	if g.Advised.VCores >= g.Granted.VCores {
		cores = g.Granted.VCores
	}
	g.Advised.MemoryMB, g.Advised.VCores = memory, cores
}

// grow raises a value to the highest that fits, in steps down from a limit. If no higher one fits, it is left as it is.
func grow[T int | int64](value *T, limit, step T, fits func() bool) {
	start := *value
	tooMany := sort.Search(int((limit-start+step-1)/step), func(steps int) bool {
		*value = limit - T(steps)*step
		return fits()
	})
	*value = max(limit-T(tooMany)*step, start)
}
