package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/job/history"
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
	rusage        unix.Rusage
}

func startTree(command string, environment []string, group int, stdout, stderr *os.File) (*processTree, error) {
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

func (t *processTree) reap() {
	defer close(t.empty)
	for command := t.pid; ; {
		var status unix.WaitStatus
		var rusage unix.Rusage
		pid, err := unix.Wait4(-1, &status, 0, &rusage)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		if pid == command {
			t.status, t.rusage, command = status, rusage, 0 // the id may come round again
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
				err = fmt.Errorf("%d of its processes have survived SIGKILL for %s", len(descendants()), killTimeout)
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
	for _, each := range descendants() {
		_ = unix.Kill(each.pid, signal) // it may have exited since
	}
	select {
	case <-t.empty:
		return true
	case <-time.After(wait):
		return false
	}
}
