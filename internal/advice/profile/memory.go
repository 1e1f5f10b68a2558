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
	// Less than both of these is not worth changing a job for, unless it lets more tasks onto a node.
	worthwhileShare, worthwhileMB = 0.25, 1024
	// fedMB is what a starved feed grows by once it keeps up: its ring, which both processes are charged
	// for, and the files that it reads ahead in.
	fedMB = 2*48 + 32
	// defaultVirtualRatio is Hadoop's.
	defaultVirtualRatio = 2.1
)

// memoryStep is Hadoop's default unless the cluster's settings, or what it has granted, say otherwise.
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
		needed += fedMB
	}
	killed := slices.MaxFunc(g.Tasks, func(a, b task) int { return cmp.Compare(a.kill, b.kill) })
	measurement := fmt.Sprintf("%s tasks peaked at %s of %s", g.Name, size(peak), size(granted))
	raise := func(to float64, advice string) {
		g.Advised.MemoryMB, g.memoryReason = a.roundUp(to), measurement
		a.find(tooLittleMemory, g.Name, measurement, advice)
	}
	const unknownNeed = "How much it needs is not known, since it did not get there. Double it, and profile that run."
	switch {
	case killed.kill == forPhysicalMemory:
		measurement = fmt.Sprintf("%s was killed for exceeding its %s", killed.Task, size(granted))
		raise(max(2*granted, headroom*needed), unknownNeed)
	case killed.kill == forVirtualMemory:
		a.find(tooLittleMemory, g.Name,
			fmt.Sprintf("%s was killed for exceeding the virtual memory that goes with %s", killed.Task, size(granted)),
			"That is address space, of which TensorFlow reserves far more than it uses. Have yarn.nodemanager.vmem-check-enabled set to false on the nodes.")
	case killed.kill == bySignal && peak > granted/2:
		measurement += fmt.Sprintf(", and %s died of SIGKILL", killed.Task)
		raise(max(2*granted, headroom*needed),
			"That most often comes from the kernel, when memory runs out. "+unknownNeed)
	case peak > nearLimit*granted:
		raise(headroom*needed, "A node that checks memory kills a task at its limit. Leave a quarter above the peak.")
	case killed.kill == 0 && a.isComplete(g):
		a.shrinkMemory(g, headroom*needed, measurement)
	}
}

func (a *analysis) shrinkMemory(g *group, wanted float64, measurement string) {
	virtual := float64(slices.MaxFunc(g.Tasks, func(a, b task) int {
		return cmp.Compare(a.peakVirtualMB, b.peakVirtualMB)
	}).peakVirtualMB)
	check, granted := virtualCheck{ratio: defaultVirtualRatio}, float64(g.Granted.MemoryMB)
	if a.hardware != nil {
		check = a.hardware.virtual
	}
	// A lower request also lowers the limit on address space. A task that outlived this one has none.
	forVirtual := virtual / nearLimit / check.ratio
	isAtRisk := !check.isOff && virtual <= check.ratio*granted && a.roundUp(forVirtual) > a.roundUp(wanted)
	unchecked := a.roundUp(wanted)
	if isAtRisk { // the check is on unless a site has turned it off
		wanted, measurement = forVirtual, fmt.Sprintf("%s, and at %s of address space, which YARN limits too",
			measurement, size(virtual))
	}
	smaller := g.Granted
	smaller.MemoryMB = a.roundUp(wanted)
	saved := granted - float64(smaller.MemoryMB)
	if smaller.MemoryMB >= g.Asked.MemoryMB ||
		saved < max(worthwhileShare*granted, worthwhileMB) && !a.makesRoom(g, smaller) {
		return
	}
	g.Advised.MemoryMB, g.memoryReason = smaller.MemoryMB, measurement
	advice := fmt.Sprintf("%s leaves at least a quarter above the peak, and frees %s in all.",
		size(float64(smaller.MemoryMB)), size(saved*float64(g.Instances)))
	if isAtRisk {
		advice += fmt.Sprintf(" Where yarn.nodemanager.vmem-check-enabled is false, %s would do.",
			size(float64(unchecked)))
	}
	a.find(tooMuchMemory, g.Name, measurement, advice)
}
