package diagnose

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

// checkThisMachine runs one probe, where and as `treadle submit --local` would run a task.
func (d *diagnosis) checkThisMachine(ctx context.Context, home string) {
	d.manifest.ID = fmt.Sprintf("local_%d_%d", time.Now().UnixMilli(), os.Getpid())
	defer d.unstage(ctx)
	if !d.stage(ctx, home, sweep.Config{}) {
		return
	}
	findings, err := d.runLocalProbe(ctx)
	if err != nil {
		findings.Checks = append(findings.Checks, probeCheck.Failf("%v", err).
			WithFix("Set TMPDIR to a folder that has room, and in which programs may run."))
	}
	host, _ := os.Hostname() // it is only a title
	d.report.Nodes = []Node{{Address: host, Checks: findings.Checks, Facts: findings.Facts}}
	d.attachPythonLog(0, host, findings.Log)
}

// runLocalProbe runs a probe as a child process. Even with an error, it returns what the probe had reported by then.
func (d *diagnosis) runLocalProbe(ctx context.Context) (findings probe.Findings, _ error) {
	workDir, err := os.MkdirTemp("", "treadle-"+d.manifest.ID+"-")
	if err != nil {
		return findings, err
	}
	defer os.RemoveAll(workDir) //nolint:errcheck // the findings matter more
	for _, file := range d.manifest.FilesFor(d.manifest.Spec.Types[0].Name) {
		if err := localize.File(ctx, d.store, file, workDir); err != nil {
			return findings, err
		}
	}
	config, _ := json.Marshal(probe.Config{Paths: d.Paths, Limit: d.Limit}) // it holds nothing that JSON refuses
	ctx, cancel := context.WithTimeout(ctx, d.Limit+cleanupTimeout)
	defer cancel()
	var stderr bytes.Buffer
	process := exec.CommandContext(ctx, filepath.Join(workDir, jobmanifest.Executable), probe.Command)
	process.Dir = workDir
	process.Stdin = bytes.NewReader(config)
	process.Stderr = &stderr
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	process.WaitDelay = answerTimeout
	output, err := process.Output()
	for line := range bytes.Lines(output) {
		var latest probe.Findings
		if json.Unmarshal(line, &latest) == nil {
			findings = latest
		}
	}
	if err != nil {
		return findings, fmt.Errorf("it did not finish: %w %s", err, strings.TrimSpace(stderr.String()))
	}
	return findings, nil
}
