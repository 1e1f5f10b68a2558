package am

import (
	"testing"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

func TestANodeManagersDiagnosticsAreCutToTheirPoint(t *testing.T) {
	const usage = "Current usage: 1.1 GB of 1 GB physical memory used; 21.2 GB of 2.1 GB virtual memory used. " +
		"Killing container.\nDump of the process-tree"
	const exited = "[2026-01-02 03:04:05.678]Container exited with a non-zero exit code 2. " +
		"Error file: prelaunch.err.\nLast 4096 bytes of stderr :\nit broke\n\n"
	for _, test := range []struct {
		status      int
		diagnostics string
		loss        job.Loss
		cause       string
	}{
		{
			1, "is running 9B beyond the 'VIRTUAL' memory limit. " + usage, job.VirtualMemory,
			"was killed for exceeding its virtual memory limit, using 21.2 GB of 2.1 GB",
		},
		{
			-104, "is running beyond physical memory limits. " + usage, job.PhysicalMemory,
			"was killed for exceeding its physical memory limit, using 1.1 GB of 1 GB",
		},
		{-102, "Container preempted by scheduler", job.Preempted, "was preempted to make room for another application"},
		{
			2, "Exception from container-launch.\nContainer id: c\nExit code: 2\n" + exited + exited, job.Unexplained,
			"exited with code 2\nit broke",
		},
	} {
		got := containerEndOf(yarn.Completion{ExitStatus: test.status, Diagnostics: test.diagnostics})
		if got.Loss != test.loss || got.Cause != test.cause {
			t.Errorf("got %d, %q; want %d, %q", got.Loss, got.Cause, test.loss, test.cause)
		}
	}
}
