package proc

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// TaskUsage is the sum over a task's processes. Sizes are in bytes.
type TaskUsage struct {
	CPU               time.Duration
	Resident, Virtual int64
	// Transferred is what they have read and written through files, pipes and open TCP connections.
	Transferred int64
}

// ReadTaskUsage measures all of the runner's descendants.
func ReadTaskUsage() (total TaskUsage) {
	for _, each := range descendants() {
		total.CPU += each.cpu()
		total.Resident += int64(each.stat.ResidentMemory())
		total.Virtual += int64(each.stat.VirtualMemory())
		total.Transferred += each.fileBytes() + each.socketBytes()
	}
	return total
}

// RunnerUsage is what the runner itself has used. Sizes are in bytes.
type RunnerUsage struct {
	CPU                     time.Duration
	Resident, Peak, Virtual int64
}

// ReadRunnerUsage leaves the sizes at zero on a node without /proc.
func ReadRunnerUsage() (usage RunnerUsage) {
	var counted unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &counted) == nil {
		usage.CPU = time.Duration(counted.Utime.Nano() + counted.Stime.Nano())
	}
	self, err := procfs.Self()
	if err != nil {
		return usage
	}
	// The peak that getrusage gives is inherited, and may be a NodeManager's.
	status, _ := self.NewStatus()
	usage.Resident = int64(status.VmRSS)
	usage.Peak = int64(status.VmHWM)
	usage.Virtual = int64(status.VmSize)
	return usage
}
