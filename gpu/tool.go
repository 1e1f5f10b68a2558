package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	outputLimit      = 8 << 20 // nvidia-smi prints up to about 100 KB a card
	errorOutputLimit = 200
)

// A tool is a program that calls the driver, and so may hang, even beyond the reach of SIGKILL.
type tool struct {
	name, path string
	environ    []string
	timeout    time.Duration
	abandoned  atomic.Int32 // runs that were killed and have not ended yet
}

// run returns what the tool printed, within its timeout.
func (t *tool) run(ctx context.Context, arguments ...string) ([]byte, error) {
	if t.path == "" {
		return nil, errors.New("not found")
	}
	if t.abandoned.Load() > 0 {
		return nil, errors.New("its last run is still stuck in the driver")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, fmt.Errorf("no answer in %v", t.timeout))
	defer cancel()
	stdout, stderr := &limitedBuffer{limit: outputLimit}, &limitedBuffer{limit: errorOutputLimit}
	command := exec.CommandContext(ctx, t.path, arguments...)
	command.Env, command.Stdout, command.Stderr = t.environ, stdout, stderr
	// It has a group of its own because some sites wrap nvidia-smi in a script.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	ended := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // Pdeathsig is sent when the thread that started it ends
		defer runtime.UnlockOSThread()
		ended <- command.Run()
	}()
	select {
	case <-ctx.Done():
		t.abandoned.Add(1)
		go func() {
			<-ended // nobody waits for its answer now
			t.abandoned.Add(-1)
		}()
		return nil, context.Cause(ctx)
	case err := <-ended:
		// A caller that reaps orphans may take the exit status. The output is then taken as it is.
		if err == nil || errors.Is(err, syscall.ECHILD) {
			return stdout.data, nil
		}
		// nvidia-smi prints its errors on its standard output.
		for _, output := range [][]byte{stderr.data, stdout.data} {
			if line, _, _ := bytes.Cut(bytes.TrimSpace(output), []byte("\n")); len(line) > 0 {
				return nil, fmt.Errorf("%w: %s",
					err, strings.ToValidUTF8(string(line[:min(len(line), errorOutputLimit)]), ""))
			}
		}
		return nil, err
	}
}

// A limitedBuffer drops whatever comes after its limit.
type limitedBuffer struct {
	data  []byte
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.limit-len(b.data))]...)
	return len(p), nil
}
