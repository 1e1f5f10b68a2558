// Package localnode starts a process as a NodeManager starts a container, for jobs that run without Hadoop and for
// tasks that share their master's container. [Start] gives its caller a [Process]. Other processes reach that one
// through its [Handle].
package localnode

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Host is the name of the only node that a local job has.
const Host = "127.0.0.1"

const logDirName = "__treadle_logs__"

// Process is a container's first process, which leads a session of its own.
type Process struct {
	command *exec.Cmd
	log     string
	handle  Handle
	done    chan struct{}

	mu sync.Mutex
	// reaped says that the process has been waited for, so another process may have its id by now.
	reaped bool
}

// Start runs args in a folder, whose name is the container's id. The process gets SIGTERM if the
// caller dies.
func Start(folder string, args []string) (*Process, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	logDir := filepath.Join(folder, logDirName)
	if err := os.Mkdir(logDir, 0o700); err != nil {
		return nil, err
	}
	variables := append(os.Environ(), "NM_HOST="+Host, "LOG_DIRS="+logDir)
	return start(folder, filepath.Join(logDir, "stderr"), args, variables, syscall.SIGTERM)
}

// StartWithin is like Start, but for use inside a YARN container. Its paths must be absolute. The process gets
// SIGKILL if the caller dies, since YARN then gives the container's resources to others.
func StartWithin(folder, logFile string, args, variables []string) (*Process, error) {
	return start(folder, logFile, args, variables, syscall.SIGKILL)
}

func start(folder, logFile string, args, variables []string, whenOrphaned syscall.Signal) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // the process has its own descriptor

	command := exec.Command(filepath.Join(folder, args[0]), args[1:]...) //nolint:noctx // Kill ends it
	command.Dir = folder
	command.Stdout, command.Stderr = log, log
	command.Env = append(slices.Clip(variables), "PWD="+folder, "CONTAINER_ID="+filepath.Base(folder))
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: whenOrphaned}
	if err := command.Start(); err != nil {
		return nil, err
	}
	process := &Process{
		command: command, log: log.Name(), handle: handleOf(command.Process.Pid), done: make(chan struct{}),
	}
	go process.wait()
	return process, nil
}

func (p *Process) wait() {
	defer close(p.done)
	// Wait without reaping: until the leader is reaped, no other group can have its id, so Kill is safe.
	for {
		err := unix.Waitid(unix.P_PID, p.command.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	p.Kill()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reaped = true
	_ = p.command.Wait() // ProcessState has the outcome
}

// Kill kills the process's whole group.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reaped {
		_ = unix.Kill(-p.command.Process.Pid, unix.SIGKILL) // it fails only if all are dead
	}
}

// Done is closed when the process has exited, and the rest of its group has been killed.
func (p *Process) Done() <-chan struct{} { return p.done }

// Succeeded says whether the process exited with 0. It may be called only after Done is closed.
func (p *Process) Succeeded() bool { return p.command.ProcessState.Success() }

// Describe says, after Done, how the process ended, in words that follow "the container".
func (p *Process) Describe() string {
	description := "ended (" + p.command.ProcessState.String() + ")"
	if log, err := os.ReadFile(p.log); err == nil {
		if _, message, found := strings.Cut("\n"+string(log), "\ntreadle: "); found {
			description += ": " + strings.TrimSpace(message)
		} else if _, stack, found := strings.Cut(string(log), "panic: "); found {
			description += ": panic: " + stack
		}
	}
	return description
}
