package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of CPU time in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

type process struct {
	pid int
	// cpu includes that of the children that it has reaped.
	cpu               time.Duration
	resident, virtual int64
}

func (p process) path(name string) string { return "/proc/" + strconv.Itoa(p.pid) + "/" + name }

// descendants lists the processes below this one, parents first.
func descendants() []process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc") // without /proc, the watchdog remains
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent ...", where the name may hold anything. Fields are numbered as in proc(5).
		stat, _ := os.ReadFile(process{pid: pid}.path("stat"))
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		field := func(number int) int64 {
			value, _ := strconv.ParseInt(string(fields[number-3]), 10, 64)
			return value
		}
		if len(fields) > 24-3 {
			cpu := time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick
			children[int(field(4))] = append(children[int(field(4))],
				process{pid, cpu, field(24) * int64(os.Getpagesize()), field(23)})
		}
	}
	found := []process{{pid: os.Getpid()}}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found[1:]
}

// transferred is the bytes that it has read and written, through files, pipes and open TCP connections.
func (p process) transferred() (total int64) {
	counters, _ := os.ReadFile(p.path("io")) // it may have exited
	for line := range bytes.Lines(counters) {
		if name, count, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(name) == "rchar" ||
			string(name) == "wchar" {
			value, _ := strconv.ParseInt(string(count), 10, 64)
			total += value
		}
	}
	return total + p.sentAndReceived()
}

// sentAndReceived borrows each socket for a moment, since the counters above leave out send and recv.
// That takes Linux 5.6.
func (p process) sentAndReceived() (total int64) {
	handle, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(handle)                   //nolint:errcheck // it holds no data
	descriptors, _ := os.ReadDir(p.path("fd")) // it may have exited
	for _, descriptor := range descriptors {
		number, _ := strconv.Atoi(descriptor.Name())
		if target, _ := os.Readlink(p.path("fd/" + descriptor.Name())); !strings.HasPrefix(target, "socket:") {
			continue
		}
		if socket, err := unix.PidfdGetfd(handle, number, 0); err == nil {
			if info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				total += int64(info.Bytes_acked + info.Bytes_received)
			}
			_ = unix.Close(socket)
		}
	}
	return total
}

func (p process) hasOpen(file os.FileInfo) bool {
	descriptors, _ := os.ReadDir(p.path("fd")) // it may have exited
	for _, descriptor := range descriptors {
		if info, err := os.Stat(p.path("fd/" + descriptor.Name())); err == nil && os.SameFile(info, file) {
			return true
		}
	}
	return false
}

// ownUse is what the runner itself has used. Sizes are in bytes.
type ownUse struct {
	cpu                     time.Duration
	resident, peak, virtual int64
}

func readOwnUse() (use ownUse) {
	var counted unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &counted) == nil {
		use.cpu = time.Duration(counted.Utime.Nano() + counted.Stime.Nano())
	}
	// The peak in counted is inherited, and may be a NodeManager's.
	status, _ := os.ReadFile("/proc/self/status") // without /proc there are no sizes at all
	sizes := map[string]*int64{"VmRSS:": &use.resident, "VmHWM:": &use.peak, "VmSize:": &use.virtual}
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) > 1 && sizes[fields[0]] != nil {
			kilobytes, _ := strconv.ParseInt(fields[1], 10, 64)
			*sizes[fields[0]] = kilobytes << 10
		}
	}
	return use
}
