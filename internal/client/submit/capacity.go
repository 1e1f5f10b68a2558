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

// A demand is like containers that must run at once.
type demand struct {
	// key is the name in their settings, as in tony.worker.memory.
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
		label:    cmp.Or(spec.AMLabel, spec.Label),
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

// gangs lists what must run at once, starting with the master alone and then with each kind of task.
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

// checkRoom finds what would not fit even if no other job ran.
func (s survey) checkRoom(spec *jobspec.Spec) *obstacle {
	for i, gang := range gangs(spec) {
		for j := range gang {
			gang[j].label = cmp.Or(gang[j].label, s.queues[""].DefaultLabel)
		}
		for _, each := range gang {
			beside := slices.DeleteFunc(slices.Clone(gang), func(other demand) bool {
				return other.label != each.label
			})
			if found := cmp.Or(s.checkNodes(each, beside), s.checkLimit(spec.Queue, beside)); found != nil {
				found.ofMaster = i == 0
				return found
			}
		}
	}
	return nil
}

// countsCores is true if the scheduler surely does. By default it counts memory alone, but then it
// will not start with a third type of resource.
func (s survey) countsCores() bool { return len(s.types) > 2 }

// mayHost errs towards yes. Only a queue's share shows that labelled nodes are not lent out.
func (s survey) mayHost(node yarn.Node, label string) bool {
	if label == "" {
		return len(node.Labels) == 0 || s.queues[""].Share == 0
	}
	return slices.Contains(node.Labels, label)
}

// checkNodes looks at one demand, and at all that are in its partition, which include it.
func (s survey) checkNodes(wanted demand, together []demand) *obstacle {
	if !s.knowsNodes {
		return nil
	}
	where := "the cluster"
	if wanted.label != "" {
		where = "the partition " + wanted.label
	} else if slices.ContainsFunc(s.nodes, func(node yarn.Node) bool { return node.Usable && !s.mayHost(node, "") }) {
		where = "the cluster's unlabelled part"
	}
	var master, total, most jobspec.Resources
	if last := together[len(together)-1]; last.isMaster && !wanted.isMaster {
		master = last.size
	}
	usable, places, lostToMaster := 0, 0, math.MaxInt
	for _, node := range s.nodes {
		if !node.Usable || !s.mayHost(node, wanted.label) {
			continue
		}
		size := jobspec.Resources(node.Total)
		usable, places, total = usable+1, places+s.places(wanted.size, size), plus(total, size, 1)
		most = jobspec.Resources{
			MemoryMB: max(most.MemoryMB, size.MemoryMB),
			VCores:   max(most.VCores, size.VCores),
			GPUs:     max(most.GPUs, size.GPUs),
		}
		if excess(master, size, s.countsCores()) == "" {
			lostToMaster = min(lostToMaster, s.places(wanted.size, size)-s.places(wanted.size, plus(size, master, -1)))
		}
	}
	needed := sum(together)
	switch key := excess(needed, total, s.countsCores()); {
	case usable == 0 && wanted.label != "":
		return curablef("no usable node has the label %s; %schange the node-label", wanted.label, s.blameNodes(wanted))
	case usable == 0:
		return curablef("%s has no usable node; %ssee `yarn node -list -all`", where, s.blameNodes(wanted))
	case places == 0 && wanted.hosted > 0:
		return curablef("%s needs one container of %s, but no usable node of %s is that large (the most is %s); %s",
			wanted, wanted.size, where, most, s.remedy(wanted, excess(wanted.size, most, s.countsCores())))
	case places == 0:
		return curablef(
			"tony.%s asks for containers of %s, but no usable node of %s is that large (the most is %s); %s",
			wanted.key, wanted.size, where, most, s.remedy(wanted, excess(wanted.size, most, s.countsCores())))
	case key != "":
		return curablef("the job needs %s at once (%s), but %s has %s; %slower the instances or their %s",
			needed, describeGang(together), where, total, s.blameNodes(wanted), key)
	case places-lostToMaster < wanted.count:
		return curablef("the job needs %s at once, of %s each, but beside the application master the nodes of %s have room for %d; %s",
			wanted, wanted.size, where, max(0, places-lostToMaster), s.remedy(wanted, ""))
	}
	return nil
}

func (s survey) checkLimit(name string, together []demand) *obstacle {
	queue, known := s.queues[together[0].label]
	if !known && together[0].label == s.queues[""].DefaultLabel {
		queue = s.queues[""]
	}
	if queue.Limit == nil {
		return nil
	}
	needed, limit := sum(together), jobspec.Resources(*queue.Limit)
	key := excess(needed, limit, true)
	if key == "" {
		return nil
	}
	allowed := limit.String()
	if limit.VCores == math.MaxInt32 {
		allowed = fmt.Sprintf("%d MB", limit.MemoryMB)
	}
	return curablef("the job needs %s at once (%s), but the maximum of queue %s is %s; lower the instances or their %s, or set tony.yarn.queue to a larger one",
		needed, describeGang(together), name, allowed, key)
}

// remedy names the setting to lower. Key is empty if no one of them is to blame.
func (s survey) remedy(wanted demand, key string) string {
	if wanted.hosted > 0 {
		return fmt.Sprintf("%slower tony.ps.%s or tony.am.%[2]s, or set treadle.ps.in-am=false",
			s.blameNodes(wanted), cmp.Or(key, "memory"))
	}
	return fmt.Sprintf("%slower tony.%s.%s", s.blameNodes(wanted), wanted.key, cmp.Or(key, "memory, .vcores or .gpus"))
}

// blameNodes names the nodes that would do if they worked, in words that a fix follows.
func (s survey) blameNodes(wanted demand) string {
	var broken []string
	for _, node := range s.nodes {
		if !node.Usable && s.mayHost(node, wanted.label) && s.places(wanted.size, jobspec.Resources(node.Total)) > 0 {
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

// places is how many containers of a size fit in some room.
func (s survey) places(size, room jobspec.Resources) int {
	count := int(room.MemoryMB / max(size.MemoryMB, 1))
	if s.countsCores() {
		count = min(count, room.VCores/max(size.VCores, 1))
	}
	if size.GPUs > 0 {
		count = min(count, room.GPUs/size.GPUs)
	}
	return count
}

// excess is the end of the key that asks for more than there is, or empty if none does.
func excess(wanted, room jobspec.Resources, countCores bool) string {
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
