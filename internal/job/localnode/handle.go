package localnode

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A Trace lets other processes find one that Start has started, and not mistake a later one with
// the same id for it.
type Trace struct {
	Host string `json:"host"`
	// Namespace is the one in which PID has its meaning.
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	// Birth is the machine's boot, and the process's start within it. It is empty for a dead one.
	Birth string `json:"birth"`
}

// Trace describes the process as it was when it started.
func (p *Process) Trace() Trace { return p.trace }

func traceOf(pid int) Trace {
	// What cannot be read is left empty, for the writer and the reader of a trace alike.
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	trace := Trace{Host: host, Namespace: namespace, PID: pid}
	const state, startTime = 0, 19 // the fields after the command's name
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > startTime &&
		fields[state] != "Z" {
		trace.Birth = strings.TrimSpace(string(boot)) + "/" + fields[startTime]
	}
	return trace
}

// IsAlive fails for a process that cannot be seen from here.
func (t Trace) IsAlive() (bool, error) {
	now := traceOf(t.PID)
	if now.Host != t.Host || now.Namespace != t.Namespace {
		return false, fmt.Errorf("it was started on %s, whose processes cannot be seen from here", t.Host)
	}
	return now.Birth != "" && now.Birth == t.Birth, nil
}

// Kill kills the process's whole group, if it is alive.
func (t Trace) Kill() error {
	if alive, err := t.IsAlive(); !alive {
		return err
	}
	if err := unix.Kill(-t.PID, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}
