package submit

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/staging"
)

const (
	keeperReady   = "ready\n"
	keeperTimeout = time.Minute
)

// startKeeper leaves a detached local job with a process that outlives this one. That stands in for
// the submitter, so that even a master which is killed leaves a result and no files.
func startKeeper(ctx context.Context, workDir string) error {
	workDir, err := filepath.Abs(workDir)
	if err != nil {
		return err
	}
	keeper := exec.Command(filepath.Join(workDir, staging.Executable), "keep") //nolint:noctx // it outlives ctx
	keeper.Dir, keeper.SysProcAttr = workDir, &syscall.SysProcAttr{Setsid: true}
	pipe, err := keeper.StdoutPipe()
	if err != nil {
		return err
	}
	keeper.Stderr = keeper.Stdout
	if err := keeper.Start(); err != nil {
		return fmt.Errorf("cannot start the job; does TMPDIR allow programs to run? %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, keeperTimeout)
	defer cancel()
	spare := context.AfterFunc(ctx, func() { _ = keeper.Process.Kill() }) // it fails only for a dead one
	answer, _ := bufio.NewReader(pipe).ReadString('\n')                   // an answer that is cut short is a refusal too
	if answer == keeperReady && spare() {
		return nil
	}
	cancel()
	ending := keeper.Wait()
	return fmt.Errorf("cannot start the job: %s",
		cmp.Or(strings.TrimSpace(strings.TrimPrefix(answer, "treadle: ")), fmt.Sprint(ending)))
}

// Keep runs the local job that is staged in the working directory, and then removes that. It tells
// its submitter when the job has started. When ctx ends, the job is killed.
func Keep(ctx context.Context, submitter io.Writer) error {
	manifest, err := staging.Load(".")
	if err != nil {
		return err
	}
	target := &localTarget{}
	target.workDir, err = os.Getwd()
	if err != nil {
		return err
	}
	if !manifest.Local || !strings.Contains(filepath.Base(target.workDir), manifest.ID) {
		return fmt.Errorf("%s is not a local job's folder; run `treadle submit --local --detach`", target.workDir)
	}
	store := manifest.OpenStore()
	defer store.Close() //nolint:errcheck // every file has been closed
	cluster, err := manage.StartLocal(ctx, manifest, store, target.workDir)
	if err != nil {
		return err
	}
	defer target.close()
	job, err := manage.New(manifest, store, cluster)
	if err != nil {
		return err
	}
	defer job.Close()
	_, _ = io.WriteString(submitter, keeperReady) // the job goes on without it
	return job.Keep(ctx)
}
