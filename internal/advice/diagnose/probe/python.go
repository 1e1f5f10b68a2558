package probe

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

//go:embed steps.py
var stepsScript string

const maxLogBytes = 16 << 10

var pythonVersion = regexp.MustCompile(`(?m)^Python (\d\S*)`)

// A step is the result of one step of steps.py, which writes a line of JSON for each.
type step struct {
	Name  string            `json:"step"`
	Facts map[string]string `json:"facts"`
	Error string            `json:"error"`
}

// checkPython asks for the version first, since an old interpreter could not even parse the script.
func (c *checker) checkPython(ctx context.Context, held heldGPUs) {
	environ := slices.Clone(c.environ)
	for name, value := range held.variables {
		environ = append(environ, name+"="+value) // of two values of one name, the last counts
	}
	spec := c.manifest.Spec
	var log logTail
	err := runShell(ctx, spec.Interpreter+" -V", environ, &log, nil)
	version := pythonVersion.FindSubmatch(log.kept)
	c.findings.Log = string(log.kept)
	if err != nil || version == nil {
		c.add(judgeMissingPython(spec, cmp.Or(err, errors.New("it is not Python")), log.lastLine()))
		return
	}
	c.addFact(PythonVersion, string(version[1]))
	if isOlder(string(version[1]), oldestPython) {
		c.add(pythonCheck.Failf("%s is Python %s", spec.Interpreter, version[1]).
			WithFix("Treadle's package needs " + oldestPython + ". " + environmentFix))
		return
	}

	pending := []string{"python", "tensorflow", "feed"}
	command := spec.Interpreter + " -"
	if held.assignment != nil {
		pending = append(pending, "cuda")
		command += " gpu"
	}
	err = runShell(ctx, command, environ, &log, func(done step) {
		if len(pending) == 0 || done.Name != pending[0] {
			return
		}
		pending = pending[1:]
		if done.Name == "tensorflow" && done.Error != "" {
			pending = pending[:1] // CUDA is tried through TensorFlow
		}
		for name, value := range done.Facts {
			c.addFact(done.Name+"."+name, value)
		}
		c.add(c.judgeStep(done))
	})
	c.findings.Log = string(log.kept)
	if len(pending) > 0 {
		cause := fmt.Sprintf("Python got no further: %v", cmp.Or(err, errors.New("it exited")))
		if last := log.lastLine(); last != "" {
			cause += "; its last line was: " + last
		}
		c.add(c.judgeStep(step{Name: pending[0], Error: cause}))
	}
}

// runShell runs a command as a runner does. If report is not nil, the command gets steps.py as its input, and report is
// called with each step's result.
func runShell(ctx context.Context, command string, environ []string, log io.Writer, report func(step)) error {
	steps, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer steps.Close() //nolint:errcheck // it was only read
	shell := exec.CommandContext(ctx, "bash", "-c", command)
	shell.Env = environ
	shell.Stdout, shell.Stderr = log, log
	shell.WaitDelay = time.Second
	if report != nil {
		shell.Stdin = strings.NewReader(stepsScript)
		shell.ExtraFiles = []*os.File{reporter}
	}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	ended := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // Pdeathsig is sent when the thread that started it ends
		defer runtime.UnlockOSThread()
		err := shell.Run()
		_ = reporter.Close() // only the child wrote to it
		// A wrapper's own children may hold the pipe open.
		_ = steps.SetReadDeadline(time.Now().Add(time.Second))
		ended <- err
	}()
	for lines := json.NewDecoder(steps); report != nil; {
		var done step
		if lines.Decode(&done) != nil {
			break
		}
		report(done)
	}
	switch err := <-ended; {
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return err
	}
}

// A logTail keeps the last whole lines of what is written to it.
type logTail struct{ kept []byte }

func (t *logTail) Write(more []byte) (int, error) {
	t.kept = append(t.kept, more...)
	if len(t.kept) > maxLogBytes {
		// The rest of a cut line is dropped, since it may be a secret without the name by which it would be masked.
		_, t.kept, _ = bytes.Cut(t.kept[len(t.kept)-maxLogBytes:], []byte("\n"))
	}
	return len(more), nil
}

func (t *logTail) lastLine() string {
	text := strings.TrimSpace(string(t.kept))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
