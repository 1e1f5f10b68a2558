package proc

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/container/internal/logs"
)

const (
	maxCommandBytes    = 100
	maxDumpedProcesses = 4
	maxDumpBytes       = 16 << 10
	dumpTimeout        = time.Second
	// A dump has no mark at its end, so it is taken to be whole when it has not grown for this long.
	dumpQuietTime = 50 * time.Millisecond
)

// A StacksFile is the path at which the treadle package's sitecustomize has each of the task's Python
// processes write its stacks on SIGURG.
type StacksFile string

// Clear creates the file, or empties it.
func (f StacksFile) Clear() error { return os.WriteFile(string(f), nil, 0o600) }

// IsFailing says whether the main thread of one of the task's Python processes has failed, so that the
// process is exiting. Such a process locks the file.
func (f StacksFile) IsFailing() bool {
	file, err := os.Open(string(f))
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it was only read
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// Dump returns the stacks of the task's Python processes. It works even while a thread holds the
// interpreter's lock, since the signal's handler itself writes the dump.
func (f StacksFile) Dump() string {
	file, err := os.Stat(string(f))
	var dumps []string
	for _, each := range descendants() {
		if err == nil && len(dumps) < maxDumpedProcesses && each.hasOpen(file) {
			words, _ := each.CmdLine() // The process may have exited.
			name := logs.Shorten(strings.Join(strings.Fields(strings.Join(words, " ")), " "), maxCommandBytes)
			dumps = append(dumps, fmt.Sprintf("Process %d (%s)\n%s", each.PID, name, f.dumpOf(each)))
		}
	}
	if len(dumps) == 0 {
		return "It has no Python process that can be asked for its stacks."
	}
	return strings.Join(dumps, "\n")
}

func (f StacksFile) dumpOf(python process) string {
	if f.Clear() != nil || unix.Kill(python.PID, unix.SIGURG) != nil {
		return "It cannot be asked."
	}
	var dump []byte
	for deadline := time.Now().Add(dumpTimeout); time.Now().Before(deadline); {
		time.Sleep(dumpQuietTime)
		before := len(dump)
		dump, _ = os.ReadFile(string(f))
		if before > 0 && len(dump) == before {
			break
		}
	}
	if len(dump) == 0 {
		return "It does not answer; it may be suspended, or blocked in the kernel."
	}
	// A long dump keeps its end, which has the main thread.
	return strings.ToValidUTF8(strings.TrimSpace(string(dump[max(0, len(dump)-maxDumpBytes):])), "")
}
