package submit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	allocationTimeoutKey = "tony.container.allocation.timeout"
	defaultQueue         = "default"
)

// A clusterInfo is what a ResourceManager has reported about its cluster.
type clusterInfo struct {
	// largest is the largest container that the scheduler grants.
	largest yarn.Resources
	// types is nil, and knowsNodes is false, if the ResourceManager did not report them.
	types      []string
	nodes      []yarn.Node
	knowsNodes bool
	// queues describes the job's queue in the partition of each node label, and under "" in the default partition.
	queues       map[string]yarn.Queue
	unknownQueue bool
	// declaresQueues says that the scheduler does not make a queue merely because a job names it.
	declaresQueues bool
}

// An obstacle is why a job cannot run, with the fix.
type obstacle struct {
	text string
	// needsNodes says that more nodes would remove the obstacle.
	needsNodes bool
	// blocksMaster says that not even the master can start.
	blocksMaster bool
}

func obstaclef(format string, args ...any) *obstacle {
	return &obstacle{text: fmt.Sprintf(format, args...)}
}

func shortagef(format string, args ...any) *obstacle {
	return &obstacle{text: fmt.Sprintf(format, args...), needsNodes: true}
}

// labelsOf lists the node labels that a job uses. It includes "", which stands for the queue's default label.
func labelsOf(spec *jobspec.Spec) []string {
	labels := []string{"", spec.Label, spec.MasterLabel}
	for _, t := range spec.Types {
		labels = append(labels, t.Label)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// admit refuses only a job that is sure not to work.
func (c clusterInfo) admit(spec *jobspec.Spec, user string) (admitted admission, _ error) {
	admitted.warnings = c.clip(spec)
	if found := c.checkRequests(spec); found != nil {
		return admitted, jobspec.Usagef("%s", found.text)
	}
	if c.unknownQueue && spec.Queue != defaultQueue {
		// Placement rules make queues that are named by their whole path, or after their user.
		if c.declaresQueues && !strings.Contains(spec.Queue, ".") && spec.Queue != user {
			return admitted, jobspec.Usagef(
				"tony.yarn.queue names an unknown queue, %s; `mapred queue -list` shows the queues. "+
					"If several have that name, or a placement rule creates it, "+
					"give its whole path, as in root.parent.%[1]s", spec.Queue)
		}
		admitted.warnings = append(admitted.warnings,
			"tony.yarn.queue names an unknown queue, "+spec.Queue+", which only a placement rule can create")
	}
	anyQueue := c
	anyQueue.queues = nil
	inAnyQueue := anyQueue.checkCapacity(spec)
	inThisQueue := cmp.Or(c.checkQueue(spec), c.checkCapacity(spec))
	// An obstacle that more nodes would remove is tolerated if the user has agreed to wait for them.
	isTolerated := func(found *obstacle) bool { return found == nil || found.needsNodes && spec.AllocationTimeout > 0 }
	switch {
	case !isTolerated(inAnyQueue):
		return admitted, jobspec.Usagef("%s", inAnyQueue.refusal())
	case !isTolerated(inThisQueue) && spec.Queue != defaultQueue:
		return admitted, jobspec.Usagef("%s", inThisQueue.refusal())
	case !isTolerated(inThisQueue):
		// Placement rules may move a job from the default queue to its user's own, and a client cannot see them.
		admitted.queueRefusal = inThisQueue.refusal()
	}
	for _, found := range []*obstacle{inAnyQueue, inThisQueue} {
		if found != nil && isTolerated(found) {
			admitted.masterWaits = admitted.masterWaits || found.blocksMaster
			if found == inAnyQueue || inAnyQueue == nil {
				admitted.warnings = append(admitted.warnings,
					fmt.Sprintf("%s. The job waits up to %s for more nodes (%s)",
						found.text, spec.AllocationTimeout, allocationTimeoutKey))
			}
		}
	}
	return admitted, nil
}

// clip cuts what the tony.am keys ask for down to the largest container, as TonY does.
func (c clusterInfo) clip(spec *jobspec.Spec) (warnings []string) {
	clip := func(whose string, size *jobspec.Resources) {
		asked := *size
		size.MemoryMB, size.VCores = min(asked.MemoryMB, c.largest.MemoryMB), min(asked.VCores, c.largest.VCores)
		if *size != asked {
			warnings = append(warnings,
				fmt.Sprintf("tony.am asks for %s, which is above the largest container, so %s gets %s",
					asked, whose, *size))
		}
	}
	if !spec.Hosted().InMaster {
		clip("the application master", &spec.Master)
	}
	for i, t := range spec.Types {
		if t.Name == jobspec.Solo {
			clip("the task", &spec.Types[i].Resources)
		}
	}
	return warnings
}

func (o *obstacle) refusal() string {
	if o.needsNodes {
		return o.text + ". If the cluster adds nodes on demand, set " + allocationTimeoutKey + " to wait for them"
	}
	return o.text
}

// checkRequests finds a container request that the ResourceManager would refuse, however many nodes were added.
func (c clusterInfo) checkRequests(spec *jobspec.Spec) *obstacle {
	master := masterOf(spec)
	if key := exceededResource(master.size, jobspec.Resources(c.largest), true); key != "" {
		return obstaclef("%s needs one container of %s, but the largest is %s; %s",
			master, master.size, jobspec.Resources(c.largest), c.suggestFix(master, key))
	}
	for _, t := range spec.Types {
		if t.Resources.GPUs > 0 && c.types != nil && !slices.Contains(c.types, yarn.GPUResourceType) {
			return obstaclef("tony.%s.gpus is %d, but this cluster does not schedule GPUs: "+
				"%s is not among its yarn.resource-types; set the key to 0, or have the type added",
				t.Name, t.Resources.GPUs, yarn.GPUResourceType)
		}
		// This holds for vcores even where the scheduler does not count them.
		if key := exceededResource(t.Resources, jobspec.Resources(c.largest), true); key != "" {
			return obstaclef("each %s asks for %s, but the largest container is %s; %s",
				t.Name, t.Resources, jobspec.Resources(c.largest), c.suggestFix(demandOf(t), key))
		}
	}
	return nil
}

func (c clusterInfo) checkQueue(spec *jobspec.Spec) *obstacle {
	queue, known := c.queues[""]
	if !known {
		return nil
	}
	if !queue.Running {
		return obstaclef("queue %s is stopped, and takes no jobs; set tony.yarn.queue to another", spec.Queue)
	}
	for _, label := range labelsOf(spec) {
		if label != "" && reportsLabels(queue) && !mayUse(queue, label) {
			return obstaclef("queue %s may not use the node label %s (its labels: %s); "+
				"change the node-label, or set tony.yarn.queue to a queue that may",
				spec.Queue, label, cmp.Or(strings.Join(queue.Labels, ", "), "none"))
		}
	}
	return nil
}

// reportsLabels says whether an empty list of labels means that the queue has none. Only the scheduler that reports a
// queue's share reports its labels too.
func reportsLabels(queue yarn.Queue) bool { return queue.Share > 0 || len(queue.Labels) > 0 }

func mayUse(queue yarn.Queue, label string) bool {
	return slices.Contains(queue.Labels, label) || slices.Contains(queue.Labels, "*")
}
