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

// A survey is what a ResourceManager has told of its cluster.
type survey struct {
	largest yarn.Resources
	// types is nil, and knowsNodes false, if it has not told.
	types      []string
	nodes      []yarn.Node
	knowsNodes bool
	// queues is the job's queue in the partition of each label, and for "" in its default one.
	queues       map[string]yarn.Queue
	unknownQueue bool
	// declaresQueues says that the scheduler does not make a queue merely because a job names it.
	declaresQueues bool
}

// An obstacle is why a job cannot run, with the fix.
type obstacle struct {
	text string
	// curable says that more nodes would remove it, and ofMaster that it stops even the master.
	curable, ofMaster bool
}

func obstaclef(format string, args ...any) *obstacle {
	return &obstacle{text: fmt.Sprintf(format, args...)}
}

func curablef(format string, args ...any) *obstacle {
	return &obstacle{text: fmt.Sprintf(format, args...), curable: true}
}

// labelsOf includes "", which stands for the queue's default.
func labelsOf(spec *jobspec.Spec) []string {
	labels := []string{"", spec.Label, spec.AMLabel}
	for _, t := range spec.Types {
		labels = append(labels, t.Label)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// admit refuses only what is sure not to work.
func (s survey) admit(spec *jobspec.Spec, user string) (admitted admission, _ error) {
	admitted.warnings = s.clip(spec)
	if found := s.checkRequests(spec); found != nil {
		return admitted, jobspec.Usagef("%s", found.text)
	}
	if s.unknownQueue && spec.Queue != defaultQueue {
		// Placement rules make queues that are named by their whole path, or after their user.
		if s.declaresQueues && !strings.Contains(spec.Queue, ".") && spec.Queue != user {
			return admitted,
				jobspec.Usagef("tony.yarn.queue names an unknown queue, %s; `mapred queue -list` shows the queues. "+
					"If several have that name, or a placement rule creates it, give its whole path, as in root.parent.%[1]s", spec.Queue)
		}
		admitted.warnings = append(admitted.warnings,
			"tony.yarn.queue names an unknown queue, "+spec.Queue+", which only a placement rule can create")
	}
	anyQueue := s
	anyQueue.queues = nil
	inAnyQueue, inThisQueue := anyQueue.checkRoom(spec), cmp.Or(s.checkQueue(spec), s.checkRoom(spec))
	waives := func(found *obstacle) bool { return found == nil || found.curable && spec.AllocationTimeout > 0 }
	switch {
	case !waives(inAnyQueue):
		return admitted, jobspec.Usagef("%s", inAnyQueue.refusal())
	case !waives(inThisQueue) && spec.Queue != defaultQueue:
		return admitted, jobspec.Usagef("%s", inThisQueue.refusal())
	case !waives(inThisQueue):
		// A client cannot see the rules that send such jobs to a queue of their user's.
		admitted.doubt = inThisQueue.refusal()
	}
	for _, found := range []*obstacle{inAnyQueue, inThisQueue} {
		if found != nil && waives(found) {
			admitted.masterWaits = admitted.masterWaits || found.ofMaster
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
func (s survey) clip(spec *jobspec.Spec) (warnings []string) {
	clip := func(whose string, size *jobspec.Resources) {
		asked := *size
		size.MemoryMB, size.VCores = min(asked.MemoryMB, s.largest.MemoryMB), min(asked.VCores, s.largest.VCores)
		if *size != asked {
			warnings = append(warnings,
				fmt.Sprintf("tony.am asks for %s, which is above the largest container, so %s gets %s",
					asked, whose, *size))
		}
	}
	if !spec.Hosted().InMaster {
		clip("the application master", &spec.AM)
	}
	for i, t := range spec.Types {
		if t.Name == jobspec.Solo {
			clip("the task", &spec.Types[i].Resources)
		}
	}
	return warnings
}

func (o *obstacle) refusal() string {
	if o.curable {
		return o.text + ". If the cluster adds nodes on demand, set " + allocationTimeoutKey + " to wait for them"
	}
	return o.text
}

// checkRequests finds what the ResourceManager would not take as a request, and so no node can come for.
func (s survey) checkRequests(spec *jobspec.Spec) *obstacle {
	master := masterOf(spec)
	if key := excess(master.size, jobspec.Resources(s.largest), true); key != "" {
		return obstaclef("%s needs one container of %s, but the largest is %s; %s",
			master, master.size, jobspec.Resources(s.largest), s.remedy(master, key))
	}
	for _, t := range spec.Types {
		if t.Resources.GPUs > 0 && s.types != nil && !slices.Contains(s.types, yarn.GPUResourceType) {
			return obstaclef("tony.%s.gpus is %d, but this cluster does not schedule GPUs: %s is not among its yarn.resource-types; "+
				"set the key to 0, or have the type added", t.Name, t.Resources.GPUs, yarn.GPUResourceType)
		}
		// This holds for vcores even where the scheduler does not count them.
		if key := excess(t.Resources, jobspec.Resources(s.largest), true); key != "" {
			return obstaclef("each %s asks for %s, but the largest container is %s; %s",
				t.Name, t.Resources, jobspec.Resources(s.largest), s.remedy(demandOf(t), key))
		}
	}
	return nil
}

func (s survey) checkQueue(spec *jobspec.Spec) *obstacle {
	queue, known := s.queues[""]
	if !known {
		return nil
	}
	if !queue.Running {
		return obstaclef("queue %s is stopped, and takes no jobs; set tony.yarn.queue to another", spec.Queue)
	}
	for _, label := range labelsOf(spec) {
		if label != "" && tellsLabels(queue) && !mayUse(queue, label) {
			return obstaclef("queue %s may not use the node label %s (its labels: %s); change the node-label, or set tony.yarn.queue to a queue that may",
				spec.Queue, label, cmp.Or(strings.Join(queue.Labels, ", "), "none"))
		}
	}
	return nil
}

// tellsLabels is true of the scheduler that tells a queue's share.
func tellsLabels(queue yarn.Queue) bool { return queue.Share > 0 || len(queue.Labels) > 0 }

func mayUse(queue yarn.Queue, label string) bool {
	return slices.Contains(queue.Labels, label) || slices.Contains(queue.Labels, "*")
}
