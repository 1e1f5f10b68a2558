// Package proc starts a task's processes, measures them, and makes sure that all of them end.
//
//	runner ──► bash -c COMMAND ──► python ──► …      the [Tree], whose orphans the runner adopts
//	   │
//	   └─ pipe ──► watchdog shell                    kills the tree if the pipe breaks
//
// The runner must have no other children, since a tree reaps every child of its process.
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
	killTimeout  = 5 * time.Second
	killInterval = 50 * time.Millisecond
)

// A Tree is the user's command with all its descendants. Orphans become the runner's children, so
// none is lost. The tree has a process group of its own, so that `kill 0` in it does not end the runner.
type Tree struct {
	PID int

	// exited is closed when the command has exited, and empty when all of the processes have.
	exited, empty chan struct{}
	status        unix.WaitStatus
	rusage        unix.Rusage
}

// Start runs a command with bash, in the watchdog's process group.
func Start(command string, environment []string, watchdog *Watchdog, stdout, stderr *os.File) (*Tree, error) {
	// The shell does not look for a script in the working directory.
	if first, _, _ := strings.Cut(command, " "); !strings.Contains(first, "/") {
		if info, err := os.Stat(first); err == nil && info.Mode().IsRegular() {
			command = "./" + command
		}
	}
	shell := exec.Command("bash", "-c", command) //nolint:noctx // Stop ends it
	shell.Env, shell.Stdout, shell.Stderr = environment, stdout, stderr
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.group}
	if err := shell.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	tree := &Tree{PID: shell.Process.Pid, exited: make(chan struct{}), empty: make(chan struct{})}
	go tree.reap()
	return tree, shell.Process.Release()
}

func (t *Tree) reap() {
	defer close(t.empty)
	for command := t.PID; ; {
		var status unix.WaitStatus
		var rusage unix.Rusage
		pid, err := unix.Wait4(-1, &status, 0, &rusage)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		if pid == command {
			t.status, t.rusage = status, rusage
			command = 0 // A later process may get the same id.
			close(t.exited)
		}
	}
}

// Exited returns a channel that is closed when the command has exited. Its descendants may live on.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// Rusage is what the kernel has counted for the command. The command must have exited.
func (t *Tree) Rusage() *unix.Rusage { return &t.rusage }

// Exit says how the command ended. The command must have exited.
func (t *Tree) Exit() *history.Exit {
	if t.status.Signaled() {
		return &history.Exit{Code: 128 + int(t.status.Signal()), Signal: unix.SignalName(t.status.Signal())}
	}
	return &history.Exit{Code: t.status.ExitStatus()}
}

// Stop sends SIGTERM to what is left of the tree, and SIGKILL after the grace period. The error counts
// the processes that survive both, and the exit is nil if the command is among them.
func (t *Tree) Stop(grace time.Duration) (_ *history.Exit, err error) {
	if !t.signalAndWait(unix.SIGTERM, grace) {
		// A process may fork while its parent is being killed, so one signal may not be enough.
		for deadline := time.Now().Add(killTimeout); err == nil && !t.signalAndWait(unix.SIGKILL, killInterval); {
			if time.Now().After(deadline) {
				err = fmt.Errorf("%d of its processes have survived SIGKILL for %s", len(descendants()), killTimeout)
			}
		}
	}
	select {
	case <-t.exited:
		return t.Exit(), err
	default:
		return nil, err
	}
}

func (t *Tree) signalAndWait(signal unix.Signal, wait time.Duration) (empty bool) {
	for _, each := range descendants() {
		_ = unix.Kill(each.PID, signal) // The process may have exited since.
	}
	select {
	case <-t.empty:
		return true
	case <-time.After(wait):
		return false
	}
}
