package profile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const (
	// headroom covers what happens between samples, and from one run to the next.
	headroom      = 1.25
	nearLimit     = 0.9
	defaultStepMB = 1024
	// A saving must reach both of these to be worth changing a job for, unless it lets more tasks onto a node.
	worthwhileShare, worthwhileMB = 0.25, 1024
	// feedGrowthMB is what a starved feed grows by once it keeps up: its ring, which both processes are charged for,
	// and its read-ahead buffers.
	feedGrowthMB = 2*48 + 32
	// defaultVirtualRatio is Hadoop's.
	defaultVirtualRatio = 2.1
)

// memoryStep is what YARN rounds memory up to a multiple of. That is Hadoop's default, unless the cluster's settings or
// the sizes that it has granted show otherwise.
func (a *analysis) memoryStep() int64 {
	if a.hardware != nil && a.hardware.stepMB > 0 {
		return a.hardware.stepMB
	}
	const finest = 128
	step := int64(defaultStepMB)
	for _, g := range a.Types {
		for step > finest && len(g.Tasks) > 0 && !g.inMaster && g.Granted.MemoryMB%step != 0 {
			step /= 2
		}
	}
	return step
}

func (a *analysis) roundUp(megabytes float64) int64 {
	return max(int64(math.Ceil(megabytes/float64(a.stepMB))), 1) * a.stepMB
}

func (g *group) peakMB() float64 { return *cmp.Or(g.PeakMemoryMB, new(0.0)) }

func (a *analysis) checkMemory(g *group) {
	granted, peak := float64(g.Granted.MemoryMB), g.peakMB()
	if granted <= 0 {
		return
	}
	needed := peak
	if g.isStarved {
		needed += feedGrowthMB
	}
	killed := slices.MaxFunc(g.Tasks, func(a, b task) int { return cmp.Compare(a.kill, b.kill) })
	measurement := fmt.Sprintf("%s tasks peaked at %s of %s", g.Name, size(peak), size(granted))
	raise := func(to float64, advice string) {
		g.Advised.MemoryMB = a.roundUp(to)
		g.memoryReason = measurement
		a.addFinding(tooLittleMemory, g.Name, measurement, advice)
	}
	const unknownNeed = "How much it needs is not known, since it did not get there. Double it, and profile that run."
	switch {
	case killed.kill == forPhysicalMemory:
		measurement = fmt.Sprintf("%s was killed for exceeding its %s", killed.Task, size(granted))
		raise(max(2*granted, headroom*needed), unknownNeed)
	case killed.kill == forVirtualMemory:
		a.addFinding(tooLittleMemory, g.Name,
			fmt.Sprintf("%s was killed for exceeding the virtual memory that goes with %s", killed.Task, size(granted)),
			"That is address space, of which TensorFlow reserves far more than it uses. "+
				"Have yarn.nodemanager.vmem-check-enabled set to false on the nodes.")
	case killed.kill == bySignal && peak > granted/2:
		measurement += fmt.Sprintf(", and %s died of SIGKILL", killed.Task)
		raise(max(2*granted, headroom*needed),
			"That most often comes from the kernel, when memory runs out. "+unknownNeed)
	case peak > nearLimit*granted:
		raise(headroom*needed, "A node that checks memory kills a task at its limit. Leave a quarter above the peak.")
	case killed.kill == 0 && a.sawFullRun(g):
		a.shrinkMemory(g, headroom*needed, measurement)
	}
}

func (a *analysis) shrinkMemory(g *group, wanted float64, measurement string) {
	var virtual float64
	for _, t := range g.Tasks {
		virtual = max(virtual, float64(t.peakVirtualMB))
	}
	granted := float64(g.Granted.MemoryMB)
	check := virtualCheck{ratio: defaultVirtualRatio}
	if a.hardware != nil {
		check = a.hardware.virtual
	}
	// A lower request also lowers the limit on address space. If a task went above its limit and lived, the nodes do
	// not enforce one.
	forVirtual := virtual / nearLimit / check.ratio
	isAtRisk := !check.isOff && virtual <= check.ratio*granted && a.roundUp(forVirtual) > a.roundUp(wanted)
	unchecked := a.roundUp(wanted)
	if isAtRisk { // the check is on unless a site has turned it off
		wanted = forVirtual
		measurement += fmt.Sprintf(", and at %s of address space, which YARN limits too", size(virtual))
	}
	smaller := g.Granted
	smaller.MemoryMB = a.roundUp(wanted)
	saved := granted - float64(smaller.MemoryMB)
	if smaller.MemoryMB >= g.Asked.MemoryMB ||
		saved < max(worthwhileShare*granted, worthwhileMB) && !a.makesRoom(g, smaller) {
		return
	}
	g.Advised.MemoryMB = smaller.MemoryMB
	g.memoryReason = measurement
	advice := fmt.Sprintf("%s leaves at least a quarter above the peak, and frees %s in all.",
		size(float64(smaller.MemoryMB)), size(saved*float64(g.Instances)))
	if isAtRisk {
		advice += fmt.Sprintf(" Where yarn.nodemanager.vmem-check-enabled is false, %s would do.",
			size(float64(unchecked)))
	}
	a.addFinding(tooMuchMemory, g.Name, measurement, advice)
}
