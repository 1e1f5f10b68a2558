package proc

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// The watchdog waits for its lifeline to bring a line or to break, and then kills its group. After a
// break it first starts a search, in a group of its own, for the processes that have left that
// group. They are known by the variable in $0.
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

// A watchdog kills the task if the runner dies. YARN kills only the runner's own group, and may miss
// even that: a NodeManager can delete a failed container's pid file before it has read it.
type watchdog struct {
	// group is for the task to join.
	group    int
	lifeline *os.File
}

// startWatchdog also makes the runner adopt orphans. The watchdog itself is orphaned before that, so
// it is no part of the task's tree.
func startWatchdog(marker string) (*watchdog, error) {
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
	return &watchdog{shell.Process.Pid, writeEnd}, nil
}

// dismiss is for when the task has no process left.
func (w *watchdog) dismiss() {
	_, _ = w.lifeline.WriteString("\n") // the task may have killed its own group
	_ = w.lifeline.Close()
}
