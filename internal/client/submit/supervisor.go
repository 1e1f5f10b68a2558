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
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

const (
	supervisorReady   = "ready\n"
	supervisorTimeout = time.Minute
)

// startSupervisor hands a detached local job to a process that outlives this one. That process stands in for the
// client, so that even a master which is killed leaves a result and no files.
func startSupervisor(ctx context.Context, workDir string) error {
	workDir, err := filepath.Abs(workDir)
	if err != nil {
		return err
	}
	command := exec.Command(filepath.Join(workDir, jobmanifest.Executable), "keep") //nolint:noctx // it outlives ctx
	command.Dir = workDir
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return fmt.Errorf("cannot start the job; does TMPDIR allow programs to run? %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	disarm := context.AfterFunc(ctx, func() { _ = command.Process.Kill() }) // it fails only for a dead process
	// An answer that is cut short is a refusal too, so the error is not needed.
	answer, _ := bufio.NewReader(pipe).ReadString('\n')
	if answer == supervisorReady && disarm() {
		return nil
	}
	cancel()
	waitErr := command.Wait()
	return fmt.Errorf("cannot start the job: %s",
		cmp.Or(strings.TrimSpace(strings.TrimPrefix(answer, "treadle: ")), fmt.Sprint(waitErr)))
}

// Supervise runs the local job whose files are in the working directory, and then removes that directory. It writes
// to client once the job has started. When ctx ends, the job is killed.
func Supervise(ctx context.Context, client io.Writer) error {
	manifest, err := jobmanifest.Load(".")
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
	_, _ = io.WriteString(client, supervisorReady) // the job goes on even if the client has gone
	return job.Supervise(ctx)
}
