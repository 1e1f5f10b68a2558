package profile

import (
	"cmp"
	"fmt"
	"slices"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A fit is how one task type's containers go into the nodes, if nothing else runs there.
type fit struct {
	Type    string  `json:"type"`
	Now     packing `json:"now"`
	Advised packing `json:"advised"`
}

// A packing is how many containers of one size the nodes hold.
type packing struct {
	Size jobspec.Resources `json:"size"`
	// PerNode and Limit are for the nodes that hold the most. Limit is memory, vcores or gpus.
	PerNode   int    `json:"per_node"`
	Limit     string `json:"limit"`
	InCluster int    `json:"in_cluster"`
	// Stranded is what the full nodes have left over.
	Stranded jobspec.Resources `json:"stranded"`
}

// capacity says how many containers of a size fit into a node's room, and which resource runs out. In a tie that is the
// GPUs, since they are what a node should run out of.
func (h *Hardware) capacity(size, room jobspec.Resources) (count int, limit string) {
	count, limit = int(room.MemoryMB/max(size.MemoryMB, 1)), "memory"
	if byCores := room.VCores / max(size.VCores, 1); byCores < count && (h.CountsCores || byCores == 0) {
		count, limit = byCores, "vcores"
	}
	if size.GPUs > 0 && room.GPUs/size.GPUs <= count {
		count, limit = room.GPUs/size.GPUs, "gpus"
	}
	switch {
	case h.largest.MemoryMB > 0 && size.MemoryMB > h.largest.MemoryMB:
		return 0, "memory"
	case h.largest.VCores > 0 && size.VCores > h.largest.VCores:
		return 0, "vcores"
	}
	return count, limit
}

func (h *Hardware) leftOf(room, size jobspec.Resources, count int) jobspec.Resources {
	room.MemoryMB -= int64(count) * size.MemoryMB
	room.GPUs -= count * size.GPUs
	if h.CountsCores {
		room.VCores -= count * size.VCores
	}
	return room
}

func (a *analysis) pack(g *group, size jobspec.Resources) packing {
	size.MemoryMB = a.roundUp(float64(size.MemoryMB))
	p := packing{Size: size}
	for _, nodes := range a.hardware.partition(g.label) {
		count, limit := a.hardware.capacity(size, nodes.Size)
		p.InCluster += count * nodes.Count
		if count > p.PerNode || p.Limit == "" {
			p.PerNode, p.Limit = count, limit
		}
		left := a.hardware.leftOf(nodes.Size, size, count)
		p.Stranded.MemoryMB += int64(nodes.Count) * left.MemoryMB
		p.Stranded.GPUs += nodes.Count * left.GPUs
		p.Stranded.VCores += nodes.Count * max(nodes.Size.VCores-count*size.VCores, 0)
	}
	return p
}

func (p packing) strandsGPUs() bool { return p.Size.GPUs > 0 && p.Stranded.GPUs > 0 && p.PerNode > 0 }

// makesRoom says that a smaller size would free stranded GPUs, or let more of the tasks run at once.
func (a *analysis) makesRoom(g *group, smaller jobspec.Resources) bool {
	if a.hardware == nil || g.inMaster {
		return false
	}
	now := a.pack(g, g.Granted)
	return (now.strandsGPUs() || now.InCluster < g.Instances) && a.pack(g, smaller).InCluster > now.InCluster
}

// holdsJob says whether the nodes hold all tasks and the master at once. It places the largest containers first, and
// the master last.
func (a *analysis) holdsJob(sizeOf func(*group) jobspec.Resources) bool {
	groups := slices.SortedStableFunc(slices.Values(a.Types), func(a, b *group) int {
		return cmp.Or(cmp.Compare(sizeOf(b).GPUs, sizeOf(a).GPUs), cmp.Compare(sizeOf(b).MemoryMB, sizeOf(a).MemoryMB))
	})
	free, master := slices.Clone(a.hardware.Pools), a.job.Master
	for _, g := range groups {
		if g.inMaster {
			master.MemoryMB += int64(g.Instances) * (sizeOf(g).MemoryMB - g.Asked.MemoryMB)
			master.VCores += g.Instances * (sizeOf(g).VCores - g.Asked.VCores)
			continue
		}
		free = a.place(free, g.label, sizeOf(g), g.Instances)
		if free == nil {
			return false
		}
	}
	label := cmp.Or(a.job.Settings["tony.am.node-label"], a.job.Settings["tony.application.node-label"])
	return master.MemoryMB <= 0 || a.place(free, label, master, 1) != nil
}

// place puts containers on the free nodes. It returns the room that is left, or nil if there was too little.
func (a *analysis) place(free []pool, label string, size jobspec.Resources, count int) []pool {
	h := a.hardware
	size.MemoryMB = a.roundUp(float64(size.MemoryMB))
	anywhere := !slices.ContainsFunc(h.Pools, func(p pool) bool { return p.Label == label })
	for i := 0; i < len(free) && count > 0; i++ {
		each, _ := h.capacity(size, free[i].Size)
		each = min(each, count)
		if each > 0 && free[i].Count > 0 && (anywhere || free[i].Label == label) {
			used := pool{
				Count: min(free[i].Count, count/each), Size: h.leftOf(free[i].Size, size, each), Label: free[i].Label,
			}
			free[i].Count -= used.Count
			count -= used.Count * each
			free = append(free, used)
			i-- // the same pool may still take the rest, which do not fill a node
		}
	}
	if count > 0 {
		return nil
	}
	return free
}

func (a *analysis) fitToNodes() {
	for _, g := range a.Types {
		if g.inMaster || g.Granted.MemoryMB <= 0 {
			continue
		}
		now, then := a.pack(g, g.Granted), a.pack(g, g.Advised)
		a.Fits = append(a.Fits, fit{g.Name, now, then})
		switch {
		case now.InCluster < g.Instances:
			advice := fmt.Sprintf("Lower tony.%s.%s or tony.%[1]s.instances, or use other nodes.", g.Name, now.Limit)
			if then.InCluster >= g.Instances {
				advice = fmt.Sprintf("With the settings below they hold %d.", then.InCluster)
			}
			a.addFinding(noRoom, g.Name, fmt.Sprintf("the nodes hold %d of the %d %s tasks, for lack of %s",
				now.InCluster, g.Instances, g.Name, now.Limit), advice)
		case now.strandsGPUs():
			advice := fmt.Sprintf("Another tony.%s.%s, or nodes of another shape, would let them be used.",
				g.Name, now.Limit)
			if then.Size.GPUs > 0 && then.Stranded.GPUs < now.Stranded.GPUs {
				advice = fmt.Sprintf("With the settings below it holds %d, which leaves %d.",
					then.PerNode, then.Stranded.GPUs)
			}
			a.addFinding(strandedGPUs, g.Name,
				fmt.Sprintf("a node runs out of %s at %s, which leaves %s of the cluster unusable",
					now.Limit, plural.Count(now.PerNode, g.Name+" task"), plural.Count(now.Stranded.GPUs, "GPU")),
				advice)
		}
	}
	lacksRoom := func(f fit) bool { return f.Now.InCluster < a.job.Instances[f.Type] }
	if !slices.ContainsFunc(a.Fits, lacksRoom) && !a.holdsJob(advised) {
		a.addCaveat("Each type fits the nodes, " +
			"but no way was found to place all tasks and the application master at once.")
	}
}
