package proc

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// The watchdog reads a pipe from the runner, and then kills its own process group. A line on the pipe
// means that the task has ended. End of file means that the runner has died, so the watchdog also
// searches for processes that have left the group. It knows them by the variable in $0.
const watchdogScript = `trap "" HUP INT TERM USR1 USR2
search() {
  for round in {1..20}; do
    found=
    for process in /proc/[0-9]*; do
      while IFS= read -r -d "" variable; do
        [[ $variable == "$0" ]] && kill -KILL "${process#/proc/}" && found=yes
      done <"$process/environ"
    done
    [[ $found ]] || break
  done
}
(
  read -r -u 3 || { set -m; search & }
  kill -KILL 0
) &`

// A Watchdog kills the task if the runner dies. YARN kills only the runner's own group, and may miss
// even that: a NodeManager can delete a failed container's pid file before it has read it.
type Watchdog struct {
	// group is for the task to join.
	group int
	pipe  *os.File
}

// StartWatchdog takes a NAME=VALUE that is in the environment of the task's processes and of no others.
// It also makes the runner adopt orphans. The watchdog itself is orphaned before that, so it is no part
// of the task's tree.
func StartWatchdog(marker string) (*Watchdog, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer readEnd.Close()                                       //nolint:errcheck // the watchdog has its own
	shell := exec.Command("bash", "-c", watchdogScript, marker) //nolint:noctx // it returns at once
	shell.Env, shell.ExtraFiles = []string{}, []*os.File{readEnd}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
	if err == nil {
		err = shell.Run()
	}
	if err == nil {
		err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	if err != nil {
		_ = writeEnd.Close() // it holds no data
		return nil, fmt.Errorf("cannot start the task's watchdog: %w", err)
	}
	return &Watchdog{shell.Process.Pid, writeEnd}, nil
}

// Stop ends the watchdog, once the task has no process left.
func (w *Watchdog) Stop() {
	_, _ = w.pipe.WriteString("\n") // the task may have killed its own group
	_ = w.pipe.Close()
}
