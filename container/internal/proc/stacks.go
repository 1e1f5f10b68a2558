package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/job/history"
)

const (
	// stacksFileName is where the package's sitecustomize has Python write its stacks on SIGURG.
	stacksFileName = "__treadle_stacks__"

	mostDumpedProcesses = 4
	maxDumpBytes        = 16 << 10
	dumpTimeout         = time.Second
	// A dump has no mark at its end, so it is taken to be whole when it has not grown for this long.
	dumpSettling = 50 * time.Millisecond
)

func (r *runner) stacksFile() string { return filepath.Join(r.workDir, stacksFileName) }

func (r *runner) clearStacks() error { return os.WriteFile(r.stacksFile(), nil, 0o600) }

// isFailing says that the main thread of one of the task's Pythons has failed, and that the process
// is on its way out. Such a Python locks the stacks file.
func (r *runner) isFailing() bool {
	file, err := os.Open(r.stacksFile())
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it was only read
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// dumpStacks passes on where the task's Python processes are. That works even while one holds the
// interpreter's lock, since the signal's handler itself writes the dump.
func (r *runner) dumpStacks() {
	file, err := os.Stat(r.stacksFile())
	var dumps []string
	for _, each := range descendants() {
		if err == nil && len(dumps) < mostDumpedProcesses && each.hasOpen(file) {
			command, _ := os.ReadFile(each.path("cmdline")) // it may have exited
			name := shorten(strings.Join(strings.Fields(strings.ReplaceAll(string(command), "\x00", " ")), " "), 100)
			dumps = append(dumps, fmt.Sprintf("Process %d (%s)\n%s", each.pid, name, r.dumpOf(each)))
		}
	}
	if len(dumps) == 0 {
		dumps = []string{"It has no Python process that can be asked for its stacks."}
	}
	r.outbox.add(history.Event{Kind: history.Stacks, Text: strings.Join(dumps, "\n")})
}

func (r *runner) dumpOf(python process) string {
	if r.clearStacks() != nil || unix.Kill(python.pid, unix.SIGURG) != nil {
		return "It cannot be asked."
	}
	var dump []byte
	for deadline := time.Now().Add(dumpTimeout); time.Now().Before(deadline); {
		time.Sleep(dumpSettling)
		before := len(dump)
		dump, _ = os.ReadFile(r.stacksFile())
		if before > 0 && len(dump) == before {
			break
		}
	}
	if len(dump) == 0 {
		return "It does not answer; it may be suspended, or blocked in the kernel."
	}
	// The main thread comes last.
	return strings.ToValidUTF8(strings.TrimSpace(string(dump[max(0, len(dump)-maxDumpBytes):])), "")
}
