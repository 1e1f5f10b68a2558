package localnode

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A Handle lets other processes find a process that Start has started, without mistaking a later one with the same id
// for it.
type Handle struct {
	Host string `json:"host"`
	// Namespace is the PID namespace to which PID belongs.
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	// Started is the id of the machine's boot and the process's start time. It is empty for a dead process.
	Started string `json:"birth"`
}

// Handle describes the process as it was when it started.
func (p *Process) Handle() Handle { return p.handle }

func handleOf(pid int) Handle {
	// What cannot be read is left empty, for the writer and the reader of a handle alike.
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	handle := Handle{Host: host, Namespace: namespace, PID: pid}
	const state, startTime = 0, 19 // the fields after the command's name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) > startTime && fields[state] != "Z" {
		handle.Started = strings.TrimSpace(string(boot)) + "/" + fields[startTime]
	}
	return handle
}

// IsAlive says whether the process still runs. It fails if the process is on another machine or in another namespace.
func (h Handle) IsAlive() (bool, error) {
	now := handleOf(h.PID)
	if now.Host != h.Host || now.Namespace != h.Namespace {
		return false, fmt.Errorf("it was started on %s, whose processes cannot be seen from here", h.Host)
	}
	return now.Started != "" && now.Started == h.Started, nil
}

// Kill kills the process's whole group, if it is alive.
func (h Handle) Kill() error {
	if alive, err := h.IsAlive(); !alive {
		return err
	}
	if err := unix.Kill(-h.PID, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}
