package submit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const maxNodesNamed = 3

// A demand is a number of equal containers that must run at once.
type demand struct {
	// key is the middle word of their settings, such as worker in tony.worker.memory.
	key      string
	isMaster bool
	// hosted counts the parameter servers in a master's container.
	hosted int
	count  int
	size   jobspec.Resources
	label  string
}

func demandOf(t jobspec.TaskType) demand {
	return demand{key: t.Name, count: t.Instances, size: t.Resources, label: t.Label}
}

func masterOf(spec *jobspec.Spec) demand {
	return demand{
		key:      jobspec.Solo,
		isMaster: true,
		hosted:   spec.Hosted().Instances,
		count:    1,
		size:     spec.MasterContainer(),
		label:    cmp.Or(spec.MasterLabel, spec.Label),
	}
}

func (d demand) String() string {
	if d.hosted > 0 {
		return fmt.Sprintf("the application master with %d × ps", d.hosted)
	}
	if d.isMaster {
		return "the application master"
	}
	return fmt.Sprintf("%d × %s", d.count, d.key)
}

// gangs lists the sets of containers that must fit at once: the master alone, then the master with one task of each
// type, and then the master with each stage's tasks.
func gangs(spec *jobspec.Spec) [][]demand {
	master := masterOf(spec)
	types := slices.DeleteFunc(slices.Clone(spec.Types), func(t jobspec.TaskType) bool { return t.InMaster })
	all := [][]demand{{master}}
	for _, t := range types {
		one := demandOf(t)
		one.count = 1
		all = append(all, []demand{one, master})
	}
	for stage := jobspec.Preprocessing; spec.Gang && stage <= jobspec.Training; stage++ {
		var gang []demand
		for _, t := range types {
			if t.Stage == stage || t.Stage < stage && t.Role != jobspec.Tracked {
				gang = append(gang, demandOf(t))
			}
		}
		if slices.ContainsFunc(types, func(t jobspec.TaskType) bool { return t.Stage == stage }) {
			all = append(all, append(gang, master))
		}
	}
	return all
}

// checkCapacity finds what would not fit even if no other job ran.
func (c clusterInfo) checkCapacity(spec *jobspec.Spec) *obstacle {
	for i, gang := range gangs(spec) {
		for j := range gang {
			gang[j].label = cmp.Or(gang[j].label, c.queues[""].DefaultLabel)
		}
		for _, each := range gang {
			beside := slices.DeleteFunc(slices.Clone(gang), func(other demand) bool {
				return other.label != each.label
			})
			if found := cmp.Or(c.checkNodes(each, beside), c.checkQueueLimit(spec.Queue, beside)); found != nil {
				found.blocksMaster = i == 0
				return found
			}
		}
	}
	return nil
}

// countsCores is true if the scheduler is sure to count vcores. By default it counts only memory, but such a
// scheduler refuses to start on a cluster with a third type of resource.
func (c clusterInfo) countsCores() bool { return len(c.types) > 2 }

// mayHost says whether a node could get a container with that label, and says yes when in doubt. A labelled node may
// lend its room to unlabelled containers, and only a queue's share shows that it does not.
func (c clusterInfo) mayHost(node yarn.Node, label string) bool {
	if label == "" {
		return len(node.Labels) == 0 || c.queues[""].Share == 0
	}
	return slices.Contains(node.Labels, label)
}

// checkNodes checks that the nodes can hold the wanted containers. Together is all the demands in the same partition,
// including wanted.
func (c clusterInfo) checkNodes(wanted demand, together []demand) *obstacle {
	if !c.knowsNodes {
		return nil
	}
	where := "the cluster"
	if wanted.label != "" {
		where = "the partition " + wanted.label
	} else if slices.ContainsFunc(c.nodes, func(node yarn.Node) bool { return node.Usable && !c.mayHost(node, "") }) {
		where = "the cluster's unlabelled part"
	}
	var master, total, most jobspec.Resources
	if last := together[len(together)-1]; last.isMaster && !wanted.isMaster {
		master = last.size
	}
	usable, fitting := 0, 0
	// lostToMaster is how many of the wanted containers the master displaces, on the node where that is fewest.
	lostToMaster := math.MaxInt
	for _, node := range c.nodes {
		if !node.Usable || !c.mayHost(node, wanted.label) {
			continue
		}
		size := jobspec.Resources(node.Total)
		usable++
		fitting += c.countFitting(wanted.size, size)
		total = plus(total, size, 1)
		most = jobspec.Resources{
			MemoryMB: max(most.MemoryMB, size.MemoryMB),
			VCores:   max(most.VCores, size.VCores),
			GPUs:     max(most.GPUs, size.GPUs),
		}
		if exceededResource(master, size, c.countsCores()) == "" {
			besideMaster := c.countFitting(wanted.size, plus(size, master, -1))
			lostToMaster = min(lostToMaster, c.countFitting(wanted.size, size)-besideMaster)
		}
	}
	needed := sum(together)
	switch key := exceededResource(needed, total, c.countsCores()); {
	case usable == 0 && wanted.label != "":
		return shortagef("no usable node has the label %s; %schange the node-label",
			wanted.label, c.describeBrokenNodes(wanted))
	case usable == 0:
		return shortagef("%s has no usable node; %ssee `yarn node -list -all`", where, c.describeBrokenNodes(wanted))
	case fitting == 0:
		fix := c.suggestFix(wanted, exceededResource(wanted.size, most, c.countsCores()))
		request := fmt.Sprintf("tony.%s asks for containers of %s", wanted.key, wanted.size)
		if wanted.hosted > 0 {
			request = fmt.Sprintf("%s needs one container of %s", wanted, wanted.size)
		}
		return shortagef("%s, but no usable node of %s is that large (the most is %s); %s", request, where, most, fix)
	case key != "":
		return shortagef("the job needs %s at once (%s), but %s has %s; %slower the instances or their %s",
			needed, describeGang(together), where, total, c.describeBrokenNodes(wanted), key)
	case fitting-lostToMaster < wanted.count:
		return shortagef("the job needs %s at once, of %s each, "+
			"but beside the application master the nodes of %s have room for %d; %s",
			wanted, wanted.size, where, max(0, fitting-lostToMaster), c.suggestFix(wanted, ""))
	}
	return nil
}

func (c clusterInfo) checkQueueLimit(name string, together []demand) *obstacle {
	queue, known := c.queues[together[0].label]
	if !known && together[0].label == c.queues[""].DefaultLabel {
		queue = c.queues[""]
	}
	if queue.Limit == nil {
		return nil
	}
	needed, limit := sum(together), jobspec.Resources(*queue.Limit)
	key := exceededResource(needed, limit, true)
	if key == "" {
		return nil
	}
	allowed := limit.String()
	if limit.VCores == math.MaxInt32 {
		allowed = fmt.Sprintf("%d MB", limit.MemoryMB)
	}
	return shortagef("the job needs %s at once (%s), but the maximum of queue %s is %s; "+
		"lower the instances or their %s, or set tony.yarn.queue to a larger one",
		needed, describeGang(together), name, allowed, key)
}

// suggestFix names the setting to lower. Key is empty if no single resource is the cause.
func (c clusterInfo) suggestFix(wanted demand, key string) string {
	if wanted.hosted > 0 {
		return fmt.Sprintf("%slower tony.ps.%s or tony.am.%[2]s, or set treadle.ps.in-am=false",
			c.describeBrokenNodes(wanted), cmp.Or(key, "memory"))
	}
	return fmt.Sprintf("%slower tony.%s.%s",
		c.describeBrokenNodes(wanted), wanted.key, cmp.Or(key, "memory, .vcores or .gpus"))
}

// describeBrokenNodes names the unusable nodes that would be large enough. Its text is empty, or ends in "or ", so
// that another fix can follow it.
func (c clusterInfo) describeBrokenNodes(wanted demand) string {
	var broken []string
	for _, node := range c.nodes {
		isLargeEnough := c.countFitting(wanted.size, jobspec.Resources(node.Total)) > 0
		if !node.Usable && c.mayHost(node, wanted.label) && isLargeEnough {
			description := node.Address + " is " + strings.ToLower(node.State)
			if health, _, _ := strings.Cut(node.Health, "\n"); health != "" {
				description += " (" + health + ")"
			}
			broken = append(broken, description)
		}
	}
	if len(broken) == 0 {
		return ""
	}
	if len(broken) > maxNodesNamed {
		broken = append(broken[:maxNodesNamed], fmt.Sprintf("and %d more", len(broken)-maxNodesNamed))
	}
	return "nodes that would fit are out of service: " + strings.Join(broken, ", ") + "; have them repaired, or "
}

// countFitting is how many containers of a size fit in the given resources.
func (c clusterInfo) countFitting(size, room jobspec.Resources) int {
	count := int(room.MemoryMB / max(size.MemoryMB, 1))
	if c.countsCores() {
		count = min(count, room.VCores/max(size.VCores, 1))
	}
	if size.GPUs > 0 {
		count = min(count, room.GPUs/size.GPUs)
	}
	return count
}

// exceededResource names the resource of which more is wanted than there is, as the last word of its setting. It is
// empty if everything fits.
func exceededResource(wanted, room jobspec.Resources, countCores bool) string {
	switch {
	case wanted.GPUs > room.GPUs:
		return "gpus"
	case wanted.MemoryMB > room.MemoryMB:
		return "memory"
	case countCores && wanted.VCores > room.VCores:
		return "vcores"
	}
	return ""
}

func plus(a, b jobspec.Resources, times int) jobspec.Resources {
	return jobspec.Resources{
		MemoryMB: a.MemoryMB + int64(times)*b.MemoryMB, VCores: a.VCores + times*b.VCores, GPUs: a.GPUs + times*b.GPUs,
	}
}

func sum(gang []demand) (total jobspec.Resources) {
	for _, each := range gang {
		total = plus(total, each.size, each.count)
	}
	return total
}

func describeGang(gang []demand) string {
	parts := make([]string, len(gang))
	for i, each := range gang {
		parts[i] = each.String()
	}
	return strings.Join(parts, ", ")
}
