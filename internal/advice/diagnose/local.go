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
	"github.com/treadle-ml/treadle/internal/client/staging"
)

// checkThisMachine runs one probe, where and as `treadle submit --local` would run a task.
func (d *diagnosis) checkThisMachine(ctx context.Context, home string) {
	d.manifest.ID = fmt.Sprintf("local_%d_%d", time.Now().UnixMilli(), os.Getpid())
	defer d.unstage(ctx)
	if !d.stage(ctx, home, sweep.Plan{}) {
		return
	}
	findings, err := d.probeHere(ctx)
	if err != nil {
		findings.Checks = append(findings.Checks, probeCheck.Failf("%v", err).
			WithFix("Set TMPDIR to a folder that has room, and in which programs may run."))
	}
	host, _ := os.Hostname() // it is only a title
	d.report.Nodes = []Node{{Address: host, Checks: findings.Checks, Facts: findings.Facts}}
	d.attachPythonLog(0, host, findings.Log)
}

func (d *diagnosis) probeHere(ctx context.Context) (findings probe.Findings, _ error) {
	workDir, err := os.MkdirTemp("", "treadle-"+d.manifest.ID+"-")
	if err != nil {
		return findings, err
	}
	defer os.RemoveAll(workDir) //nolint:errcheck // the findings matter more
	for _, file := range d.manifest.FilesFor(d.manifest.Spec.Types[0].Name) {
		if err := staging.Localize(ctx, d.store, file, workDir); err != nil {
			return findings, err
		}
	}
	brief, _ := json.Marshal(probe.Brief{Paths: d.Paths, Limit: d.Limit}) // it holds nothing that JSON refuses
	ctx, cancel := context.WithTimeout(ctx, d.Limit+cleanupTimeout)
	defer cancel()
	var complaints bytes.Buffer
	process := exec.CommandContext(ctx, filepath.Join(workDir, staging.Executable), probe.Command)
	process.Dir, process.Stdin, process.Stderr = workDir, bytes.NewReader(brief), &complaints
	process.Cancel, process.WaitDelay = func() error { return process.Process.Signal(syscall.SIGTERM) }, answerTimeout
	told, err := process.Output()
	for line := range bytes.Lines(told) {
		var grown probe.Findings
		if json.Unmarshal(line, &grown) == nil {
			findings = grown
		}
	}
	if err != nil {
		return findings, fmt.Errorf("it did not finish: %w %s", err, strings.TrimSpace(complaints.String()))
	}
	return findings, nil
}
