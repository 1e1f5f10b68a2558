package am

import (
	"regexp"
	"strings"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/yarn"
)

// exitLost is the exit code that a restarted NodeManager gives a container that it cannot find.
const exitLost = 154

var (
	losses = map[int]job.Loss{
		yarn.ExitPreempted: job.Preempted, yarn.ExitEvicted: job.Preempted,
		// The state machine has forgotten the containers that it has released itself.
		yarn.ExitAborted: job.NodeLost, yarn.ExitKilledByManager: job.NodeLost, yarn.ExitDisksFailed: job.NodeLost, exitLost: job.NodeLost,
		yarn.ExitPhysicalMemory: job.PhysicalMemory, yarn.ExitVirtualMemory: job.VirtualMemory,
	}
	memoryInUse = map[job.Loss]*regexp.Regexp{
		job.PhysicalMemory: regexp.MustCompile(`([\d.]+ \w?B of [\d.]+ \w?B) physical memory used`),
		job.VirtualMemory:  regexp.MustCompile(`([\d.]+ \w?B of [\d.]+ \w?B) virtual memory used`),
	}
)

func endOf(completed yarn.Completion) job.ContainerEnded {
	ended := job.ContainerEnded{Container: completed.ID.String(), Loss: losses[completed.ExitStatus], Cause: yarn.DescribeExit(completed.ExitStatus)}
	diagnostics := strings.TrimSpace(completed.Diagnostics)
	if pattern := memoryInUse[ended.Loss]; pattern != nil {
		// The rest is a dump of the process tree.
		if figures := pattern.FindStringSubmatch(diagnostics); figures != nil {
			ended.Cause, diagnostics = ended.Cause+", using "+figures[1], ""
		}
	}
	if diagnostics != "" {
		ended.Cause += "\n" + diagnostics
	}
	return ended
}
