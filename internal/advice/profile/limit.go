package profile

import (
	"sort"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func granted(g *group) jobspec.Resources { return g.Granted }
func advised(g *group) jobspec.Resources { return g.Advised }

// confineToNodes advises no container that a node lacks room for, and no growth that keeps a job that
// fits from fitting. All that shrinks does so first, and then memory has the first call on the room.
func (a *analysis) confineToNodes() {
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
			a.caveat("The measurements call for %s containers of %s, for which the nodes have no room.",
				g.Name, wanted[g])
		}
	}
}

// shrinkToNode undoes any growth. What is to shrink but is still above every node shrinks further if
// the peak allows, and otherwise stays as it was.
func (a *analysis) shrinkToNode(g *group) {
	var most jobspec.Resources
	for _, nodes := range a.hardware.partition(g.label) {
		most.MemoryMB, most.VCores = max(most.MemoryMB, nodes.Size.MemoryMB), max(most.VCores, nodes.Size.VCores)
	}
	if limit := a.hardware.largest; limit.MemoryMB > 0 {
		most.MemoryMB = min(most.MemoryMB, limit.MemoryMB)
	}
	if limit := a.hardware.largest; limit.VCores > 0 {
		most.VCores = min(most.VCores, limit.VCores)
	}
	memory, cores := min(g.Advised.MemoryMB, most.MemoryMB/a.stepMB*a.stepMB), min(g.Advised.VCores, most.VCores)
	if g.Advised.MemoryMB >= g.Granted.MemoryMB || float64(memory) <= g.peakMB() {
		memory = g.Granted.MemoryMB
	}
	if g.Advised.VCores >= g.Granted.VCores {
		cores = g.Granted.VCores
	}
	g.Advised.MemoryMB, g.Advised.VCores = memory, cores
}

// grow sets a value to the highest that fits, in steps down from a limit. If none above it does, it stays.
func grow[T int | int64](value *T, limit, step T, fits func() bool) {
	start := *value
	tooMany := sort.Search(int((limit-start+step-1)/step), func(steps int) bool {
		*value = limit - T(steps)*step
		return fits()
	})
	*value = max(limit-T(tooMany)*step, start)
}
