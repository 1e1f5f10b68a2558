package container

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/history"
)

const (
	// leftoverGrace is for processes that outlive the command, which has had its chance to end them.
	leftoverGrace = time.Second
	killTimeout   = 5 * time.Second
	killInterval  = 50 * time.Millisecond
)

// A processTree is the user's command with all its descendants. Orphans become the runner's
// children, so none is lost. They have a process group of their own, so that `kill 0` spares the runner.
type processTree struct {
	pid int
	// exited is closed when the command has, and status is then set. empty is closed when all have.
	exited, empty chan struct{}
	status        unix.WaitStatus
}

func startTree(command string, environment []string, stdout, stderr *os.File) (*processTree, error) {
	group, err := startWatchdog()
	if err != nil {
		return nil, fmt.Errorf("cannot start the task's watchdog: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the task's orphans: %w", err)
	}
	// The shell does not look for a script in the working directory.
	if first, _, _ := strings.Cut(command, " "); !strings.Contains(first, "/") {
		if info, err := os.Stat(first); err == nil && info.Mode().IsRegular() {
			command = "./" + command
		}
	}
	shell := exec.Command("bash", "-c", command) //nolint:noctx // stop ends it
	shell.Env, shell.Stdout, shell.Stderr = environment, stdout, stderr
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := shell.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	tree := &processTree{pid: shell.Process.Pid, exited: make(chan struct{}), empty: make(chan struct{})}
	go tree.reap()
	return tree, shell.Process.Release()
}

// startWatchdog founds a process group that is killed when the runner dies. YARN kills only the
// runner's own group, and may miss even that: a NodeManager can delete a failed container's pid
// file before it has read it. The watchdog is orphaned at once, so it is no part of the tree.
func startWatchdog() (group int, _ error) {
	var lifeline [2]int
	if err := unix.Pipe2(lifeline[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	// Only the runner's exit closes the write end.
	readEnd := os.NewFile(uintptr(lifeline[0]), "lifeline")
	defer readEnd.Close()                                                                                    //nolint:errcheck // the watchdog has its own
	watchdog := exec.Command("bash", "-c", `trap "" HUP INT TERM USR1 USR2; (read -r -u 3; kill -KILL 0) &`) //nolint:noctx // it returns at once
	watchdog.Env, watchdog.ExtraFiles = []string{}, []*os.File{readEnd}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := watchdog.Run(); err != nil {
		return 0, err
	}
	return watchdog.Process.Pid, nil
}

func (t *processTree) reap() {
	defer close(t.empty)
	for command := t.pid; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		if pid == command {
			t.status, command = status, 0 // the id may come round again
			close(t.exited)
		}
	}
}

// exit can be asked after exited.
func (t *processTree) exit() *history.Exit {
	if t.status.Signaled() {
		return &history.Exit{Code: 128 + int(t.status.Signal()), Signal: unix.SignalName(t.status.Signal())}
	}
	return &history.Exit{Code: t.status.ExitStatus()}
}

// stop ends whatever is left of the tree. The error tells of survivors, and the exit is nil if the
// command is one.
func (t *processTree) stop(grace time.Duration) (_ *history.Exit, err error) {
	if !t.signalAndWait(unix.SIGTERM, grace) {
		// A process may fork while its parent is being killed, so one round may not do.
		for deadline := time.Now().Add(killTimeout); err == nil && !t.signalAndWait(unix.SIGKILL, killInterval); {
			if time.Now().After(deadline) {
				err = fmt.Errorf("processes %v have survived SIGKILL for %s", descendants(), killTimeout)
			}
		}
	}
	select {
	case <-t.exited:
		return t.exit(), err
	default:
		return nil, err
	}
}

func (t *processTree) signalAndWait(signal unix.Signal, wait time.Duration) (empty bool) {
	for _, pid := range descendants() {
		_ = unix.Kill(pid, signal) // it may have exited since
	}
	select {
	case <-t.empty:
		return true
	case <-time.After(wait):
		return false
	}
}

// descendants lists the processes below this one, parents first.
func descendants() []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // without /proc, the watchdog remains
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent ...", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found[1:]
}
