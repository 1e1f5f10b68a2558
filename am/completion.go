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
	memoryKill = regexp.MustCompile(`beyond (?:the )?(?i:'?(physical|virtual)'?) memory limits?\. ` +
		`Current usage: (.+?) physical memory used; (.+?) virtual memory used`)
	timestamp = regexp.MustCompile(`\[\d{4}-\d\d-\d\d [\d:.]+\]`)
	// boilerplate matches the lines of YARN's diagnostics that say no more than the exit status does.
	boilerplate = regexp.MustCompile(`^(Exception from container-launch|Container id:|Exit code:|` +
		`Container exited with a non-zero|Last \d+ bytes of|Killed by external signal|` +
		`Container killed on request|Container preempted by scheduler|Container released on a|$)`)
)

// containerEndOf turns YARN's report of a finished container into the state machine's event.
func containerEndOf(completed yarn.Completion) job.ContainerEnded {
	status, detail := completed.ExitStatus, ""
	// If a process obeys SIGTERM quickly, the NodeManager reports its exit code in place of the kill for memory. So
	// the diagnostics decide, and not the status.
	if figures := memoryKill.FindStringSubmatch(completed.Diagnostics); figures == nil {
		detail = trimDiagnostics(completed.Diagnostics)
	} else if strings.EqualFold(figures[1], "physical") {
		status, detail = yarn.ExitPhysicalMemory, ", using "+figures[2]
	} else {
		status, detail = yarn.ExitVirtualMemory, ", using "+figures[3]
	}
	return job.ContainerEnded{
		Container: completed.ID.String(), Loss: losses[status], Cause: yarn.DescribeExit(status) + detail,
	}
}

// trimDiagnostics drops timestamps, boilerplate and repeated lines. Each line that is left follows a line break.
func trimDiagnostics(diagnostics string) (trimmed string) {
	for line := range strings.SplitSeq(timestamp.ReplaceAllString(diagnostics, "\n"), "\n") {
		line = strings.TrimSpace(line)
		if !boilerplate.MatchString(line) && !strings.Contains(trimmed, line) {
			trimmed += "\n" + line
		}
	}
	return trimmed
}
