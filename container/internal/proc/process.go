package proc

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// clockTick is the unit of CPU time in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

type process struct {
	procfs.Proc
	stat procfs.ProcStat
}

// descendants lists the processes below this one, parents first.
func descendants() []process {
	all, _ := procfs.AllProcs() // Without /proc, the watchdog still ends the task.
	children := map[int][]process{}
	for _, each := range all {
		if stat, err := each.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process{each, stat})
		}
	}
	found := []process{{Proc: procfs.Proc{PID: os.Getpid()}}}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found[1:]
}

// cpu includes the time of the children that the process has reaped.
func (p process) cpu() time.Duration {
	return time.Duration(int(p.stat.UTime+p.stat.STime)+p.stat.CUTime+p.stat.CSTime) * clockTick
}

// fileBytes is what the process has read and written through files and pipes.
func (p process) fileBytes() int64 {
	counters, _ := p.IO() // The process may have exited.
	return int64(counters.RChar + counters.WChar)
}

// socketBytes is what the process has sent and received on its open TCP connections. The counters in
// /proc leave out send and recv, so each socket is borrowed for a moment, which takes Linux 5.6.
func (p process) socketBytes() (total int64) {
	handle, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(handle)              //nolint:errcheck // it holds no data
	descriptors, _ := p.FileDescriptors() // The process may have exited.
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(p.pathOf(descriptor)); !strings.HasPrefix(target, "socket:") {
			continue
		}
		socket, err := unix.PidfdGetfd(handle, int(descriptor), 0)
		if err != nil {
			continue
		}
		if info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			total += int64(info.Bytes_acked + info.Bytes_received)
		}
		_ = unix.Close(socket)
	}
	return total
}

func (p process) hasOpen(file os.FileInfo) bool {
	descriptors, _ := p.FileDescriptors() // The process may have exited.
	return slices.ContainsFunc(descriptors, func(descriptor uintptr) bool {
		info, err := os.Stat(p.pathOf(descriptor))
		return err == nil && os.SameFile(info, file)
	})
}

func (p process) pathOf(descriptor uintptr) string {
	return fmt.Sprintf("/proc/%d/fd/%d", p.PID, descriptor)
}
