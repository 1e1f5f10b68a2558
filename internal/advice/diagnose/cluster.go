package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/client/submit"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	managerCheck    check.Name = "resourcemanager"
	gpuTypeCheck    check.Name = "gpu-type"
	calculatorCheck check.Name = "calculator"
	queueCheck      check.Name = "queue"
	roomCheck       check.Name = "room"

	calculatorFix = "Set yarn.scheduler.capacity.resource-calculator to " +
		"org.apache.hadoop.yarn.util.resource.DominantResourceCalculator in capacity-scheduler.xml."
)

func (d *diagnosis) checkCluster(ctx context.Context, home string) {
	client, err := yarn.NewClient(d.manifest.Hadoop, d.manifest.User)
	if err != nil {
		d.add(managerCheck.Failf("%v", err))
		return
	}
	defer client.Close()
	// The cluster is looked at for the job and not for the probes, since only the job's labels may be in several
	// partitions.
	asJob := *d.manifest
	asJob.Spec = d.job
	cluster, err := submit.QueryCluster(ctx, client, &asJob)
	if err != nil {
		d.add(managerCheck.Failf("%v", err))
		return
	}
	d.add(judgeManager(cluster, client.Addresses()), judgeGPUType(cluster))
	// What the scheduler counts is a guess until a master has run, and is then replaced.
	calculator := len(d.report.Client)
	d.add(inferCalculator(cluster.Types), judgeQueue(cluster.Queue, d.job.Queue), d.judgeRoom(cluster))
	if result := d.checkNodes(ctx, cluster, home); result != nil {
		d.report.Client[calculator] = judgeCalculator(result.CountsCores, cluster.Types)
	}
}

func judgeManager(cluster *submit.Cluster, addresses []string) check.Check {
	where := strings.Join(addresses, " or ")
	usable := 0
	var total yarn.Resources
	for _, node := range cluster.Nodes {
		if node.Usable {
			usable++
			total.MemoryMB += node.Total.MemoryMB
			total.VCores += node.Total.VCores
			total.GPUs += node.Total.GPUs
		}
	}
	switch {
	case !cluster.KnowsNodes:
		return managerCheck.Failf("%s answers, but has not listed its nodes", where).
			WithFix("Try again, and see whether `yarn node -list` works for you.")
	case usable == 0:
		return managerCheck.Failf("%s has no running node", where).
			WithFix("Start the NodeManagers, and look in their logs.")
	}
	return managerCheck.Passf("%s has %s, with %s; the largest container is %s",
		where, plural.Count(usable, "running node"), jobspec.Resources(total), jobspec.Resources(cluster.Largest))
}

// judgeGPUType only warns if there are no GPUs, since a job may need none. For a job that does, judgeRoom fails.
func judgeGPUType(cluster *submit.Cluster) check.Check {
	hasGPUs := func(node yarn.Node) bool { return node.Total.GPUs > 0 }
	switch {
	case cluster.Types == nil:
		return gpuTypeCheck.Warnf("the ResourceManager has not listed its resource types")
	case !slices.Contains(cluster.Types, yarn.GPUResourceType):
		return gpuTypeCheck.Warnf("%s is not a resource type, so no job can ask for GPUs", yarn.GPUResourceType).
			WithFix("If the nodes have GPUs, add it to yarn.resource-types in resource-types.xml, " +
				"and use the DominantResourceCalculator.")
	case slices.ContainsFunc(cluster.Nodes, func(node yarn.Node) bool { return node.Usable && hasGPUs(node) }):
		if cluster.Largest.GPUs == 0 {
			return gpuTypeCheck.Failf("nodes offer %s, but no container may have any", yarn.GPUResourceType).
				WithFix("Raise yarn.resource-types.yarn.io/gpu.maximum-allocation.")
		}
		return gpuTypeCheck.Passf("%s is a resource type, and nodes offer it", yarn.GPUResourceType)
	case slices.ContainsFunc(cluster.Nodes, hasGPUs):
		return gpuTypeCheck.Failf("every node that offers %s is out of service", yarn.GPUResourceType).
			WithFix("See what is said of those nodes below.")
	}
	return gpuTypeCheck.Warnf("%s is a resource type, but no node offers any", yarn.GPUResourceType).
		WithFix("On nodes with GPUs, set yarn.nodemanager.resource-plugins to yarn.io/gpu.")
}

// inferCalculator guesses what the scheduler counts, which YARN tells only a master. The CapacityScheduler will not
// start with a third resource type if it counts memory alone.
func inferCalculator(types []string) check.Check {
	if len(types) > 2 {
		return judgeCalculator(true, types)
	}
	return calculatorCheck.Skipf("only an application master is told what the scheduler counts, and none has run")
}

func judgeCalculator(countsCores bool, types []string) check.Check {
	switch {
	case countsCores:
		return calculatorCheck.Passf("the scheduler counts more than memory")
	case slices.Contains(types, yarn.GPUResourceType):
		return calculatorCheck.Failf("the scheduler counts memory alone, so it does not share out GPUs").
			WithFix("Use the CapacityScheduler. " + calculatorFix)
	}
	return calculatorCheck.Warnf(
		"the scheduler counts memory alone, so vcores limit nothing, and GPUs cannot be added").
		WithFix(calculatorFix)
}

func judgeQueue(queue *yarn.Queue, name string) check.Check {
	switch {
	case queue == nil:
		return queueCheck.Warnf(
			"the ResourceManager knows no queue %s, so only a placement rule can admit a job", name).
			WithFix("Set tony.yarn.queue; `mapred queue -list` shows the queues.")
	case !queue.Running:
		return queueCheck.Failf("%s is stopped, and takes no jobs", name).WithFix("Set tony.yarn.queue to another.")
	}
	found := name + " is running"
	if limit := queue.Limit; limit != nil && limit.VCores == math.MaxInt32 {
		found += fmt.Sprintf(", and may hold %d MB", limit.MemoryMB)
	} else if limit != nil {
		found += ", and may hold " + jobspec.Resources(*limit).String()
	}
	return queueCheck.Passf("%s; its node labels: %s", found, cmp.Or(strings.Join(queue.Labels, ", "), "none"))
}

func (d *diagnosis) judgeRoom(cluster *submit.Cluster) check.Check {
	warnings, err := cluster.Admit(d.job, d.manifest.User.Name)
	if err != nil {
		return roomCheck.Failf("%v", err)
	} else if len(warnings) > 0 {
		return roomCheck.Warnf("%s", strings.Join(warnings, "; "))
	}
	var tasks []string
	for _, kind := range d.job.Types {
		tasks = append(tasks, fmt.Sprintf("%d × %s of %s", kind.Instances, kind.Name, kind.Resources))
	}
	return roomCheck.Passf("a job with %s would be admitted", strings.Join(tasks, " and "))
}
