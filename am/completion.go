package am

import (
	"regexp"
	"strings"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

// exitLost is the exit code that a restarted NodeManager gives a container that it cannot find.
const exitLost = 154

var (
	losses = map[int]job.Loss{
		yarn.ExitPreempted: job.Preempted, yarn.ExitEvicted: job.Preempted,
		// The state machine has forgotten the containers that it has released itself.
		yarn.ExitAborted: job.NodeLost, yarn.ExitKilledByManager: job.NodeLost, yarn.ExitDisksFailed: job.NodeLost,
		exitLost:                job.NodeLost,
		yarn.ExitPhysicalMemory: job.PhysicalMemory, yarn.ExitVirtualMemory: job.VirtualMemory,
	}
	memoryKill = regexp.MustCompile(`beyond (?:the )?(?i:'?(physical|virtual)'?) memory limits?\. Current usage: (.+?) physical memory used; (.+?) virtual memory used`)
	timestamp  = regexp.MustCompile(`\[\d{4}-\d\d-\d\d [\d:.]+\]`)
	// boilerplate says no more than the exit status does.
	boilerplate = regexp.MustCompile(`^(Exception from container-launch|Container id:|Exit code:|Container exited with a non-zero|Last \d+ bytes of|` +
		`Killed by external signal|Container killed on request|Container preempted by scheduler|Container released on a|$)`)
)

func endOf(completed yarn.Completion) job.ContainerEnded {
	status, detail := completed.ExitStatus, ""
	// A NodeManager replaces its own verdict by the exit code of a process that is quick to obey SIGTERM.
	if figures := memoryKill.FindStringSubmatch(completed.Diagnostics); figures == nil {
		detail = essenceOf(completed.Diagnostics)
	} else if strings.EqualFold(figures[1], "physical") {
		status, detail = yarn.ExitPhysicalMemory, ", using "+figures[2]
	} else {
		status, detail = yarn.ExitVirtualMemory, ", using "+figures[3]
	}
	return job.ContainerEnded{
		Container: completed.ID.String(), Loss: losses[status], Cause: yarn.DescribeExit(status) + detail,
	}
}

// essenceOf gives each line that says something once, after a line break.
func essenceOf(diagnostics string) (essence string) {
	for line := range strings.SplitSeq(timestamp.ReplaceAllString(diagnostics, "\n"), "\n") {
		line = strings.TrimSpace(line)
		if !boilerplate.MatchString(line) && !strings.Contains(essence, line) {
			essence += "\n" + line
		}
	}
	return essence
}
