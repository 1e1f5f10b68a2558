package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// judgeFailure explains why a node's probe did not finish. It only warns if the node may be healthy, and merely gave no
// container.
func (d *diagnosis) judgeFailure(outcome sweep.Outcome, target sweep.Target) check.Check {
	const retry = "Try again later with --node, or raise --wait."
	total, used := target.Node.Total, target.Node.Used
	switch outcome.Failure {
	case sweep.Refused:
		return probeCheck.Warnf("not probed: %s", excerpt(outcome.Cause)).
			WithFix("Set tony.yarn.queue to a queue that may use this node.")
	case sweep.NoRoom:
		if total.MemoryMB-used.MemoryMB < target.Size.MemoryMB || used.VCores >= total.VCores {
			return probeCheck.Warnf("not probed: it was full for %s, with %d of %d MB and %d of %d vcores in use",
				d.Wait, used.MemoryMB, total.MemoryMB, used.VCores, total.VCores).WithFix(retry)
		}
		return probeCheck.Warnf("not probed: it has room, but queue %s gave no container on it in %s",
			d.job.Queue, d.Wait).
			WithFix("The queue, or your share of it, may be full, or have no capacity in this node's partition. " +
				retry)
	case sweep.NotStarted:
		if outcome.Cause != "" {
			return probeCheck.Failf("%s", excerpt(outcome.Cause)).
				WithFix("Check that the NodeManager runs, and that other nodes reach its port.")
		}
		return probeCheck.Failf("it had not started %s after it got its container", d.Limit).
			WithFix("The node is slow to fetch a job's files, or stuck. " +
				"Look in its NodeManager's log, or raise --timeout.")
	case sweep.TooSlow:
		return probeCheck.Failf("it stopped answering").
			WithFix("The node is frozen or cut off, or a disk hangs. The archive has the checks that it finished.")
	}
	found := "it " + yarn.DescribeExit(outcome.ExitStatus)
	if outcome.ExitStatus == yarn.ExitPreempted {
		return probeCheck.Warnf("%s", found).WithFix(retry)
	}
	if outcome.Cause != "" {
		found += ": " + excerpt(outcome.Cause)
	}
	advice := adviseOnExit(yarn.DescribeExit(outcome.ExitStatus) + "\n" + outcome.Cause)
	return probeCheck.Failf("%s", found).WithFix(advice)
}

// adviseOnExit suggests a fix from YARN's diagnostics of a container that has died.
func adviseOnExit(diagnostics string) string {
	switch lower := strings.ToLower(diagnostics); {
	case strings.Contains(lower, "virtual memory limit") || strings.Contains(lower, "'virtual' memory limit"):
		return "That is address space, of which TensorFlow reserves far more than it uses. " +
			"Have yarn.nodemanager.vmem-check-enabled set to false, or yarn.nodemanager.vmem-pmem-ratio raised."
	case strings.Contains(lower, "memory limit"):
		return "TensorFlow needs more than that just to start. Raise tony.worker.memory."
	case strings.Contains(diagnostics, probe.MasterUnreachable):
		return "No task could run here. Check that the node resolves the master's host. " + portFix
	case strings.Contains(diagnostics, "/bin/treadle: Permission denied"):
		return "Mount yarn.nodemanager.local-dirs without noexec."
	}
	return cmp.Or(jobspec.AdviseOnArchitecture(diagnostics),
		"Look in the logs of the NodeManager, and in `yarn logs -applicationId` for this application.")
}

// boilerplate starts the lines that YARN wraps around every failure.
var boilerplate = []string{
	"Container id:", "Exit code:", "Last 4096 bytes of", "Exception from container-launch",
	"Container exited with a non-zero", "For more detailed output", "Failing this attempt",
	"Container killed on request", ". Failing the application",
}

// excerpt makes one line of YARN's diagnostics. It drops only whole lines, so that a secret keeps the name by which it
// is recognised and masked.
func excerpt(diagnostics string) string {
	const mostLines = 4
	diagnostics, _, _ = strings.Cut(diagnostics, "Dump of the process-tree")
	var kept []string
	for line := range strings.Lines(diagnostics) {
		if _, rest, hasTime := strings.Cut(line, "]"); hasTime && strings.HasPrefix(line, "[2") {
			line = rest
		}
		line = strings.TrimSpace(line)
		startsLine := func(start string) bool { return strings.HasPrefix(line, start) }
		if line != "" && !slices.Contains(kept, line) && !slices.ContainsFunc(boilerplate, startsLine) {
			kept = append(kept, line)
		}
	}
	if len(kept) > mostLines {
		kept = slices.Concat(kept[:1], []string{"…"}, kept[len(kept)-mostLines+1:])
	}
	return strings.Join(kept, " ")
}
