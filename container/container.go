// Package container is the runner: the process that YARN, or a local job, starts in each of a job's
// containers. It is part of the treadle command, and its API may change in any release. Only package
// tfrecord is promised to other programs.
//
//	prepare    copy the job's files, reserve the task's ports and GPUs           prepare.go
//	wait       until the master wants a run, or wants the runner to leave  ◄─┐   container.go
//	run        start the feed and the user's command, and sample its usage   │   run.go
//	stop       when the master says so, on a signal, or after the command:   │
//	           SIGTERM, a grace period, then SIGKILL for the whole tree      │
//	report     say how the command ended ────────────────────────────────────┘
//
// A heartbeat runs beside these steps. It sends the runner's whole state, and brings back the state that
// the master desires. If the master stays silent and no new one comes, the task is stopped.
package container

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/container/internal/logs"
	"github.com/treadle-ml/treadle/container/internal/network"
	"github.com/treadle-ml/treadle/container/internal/proc"
	"github.com/treadle-ml/treadle/container/internal/taskenv"
	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
)

// lastOutputTimeout is how long a task that has failed, or been told to stop, may take to send its output.
const lastOutputTimeout = 2 * time.Second

type runner struct {
	control.Runner
	manifest   *jobmanifest.Manifest
	taskType   jobspec.TaskType
	env        *taskenv.Task
	stacks     proc.StacksFile
	capture    logs.CaptureConfig
	store      *storage.Store
	client     *control.Client
	session    *control.Session
	logger     *zap.Logger
	outbox     *logs.Outbox
	heartbeat  *heartbeat
	partCounts partcount.Tracker

	// These are set by prepare, and serve every run.
	ports []network.Port
	gpus  *gpu.Assignment
	// tensorBoard is nil except in TensorBoard's sidecar.
	tensorBoard *http.Server

	warnedOfLeftovers  bool
	warnedOfOpenServer sync.Once
}

// Run runs one task of the job that is staged in the working directory, and reports to the
// application master at the given address. It must have the process to itself, since it reaps
// every child.
func Run(ctx context.Context, task, master string, logger *zap.Logger) error {
	r, err := newRunner(task, master, logger)
	if err != nil {
		return err
	}
	defer r.store.Close() //nolint:errcheck // it was only read
	defer r.client.Close()

	// From here on, ctx also ends when the master is lost. The heartbeat ends with ctx, so that the master
	// can tell a task that was cut short from one that it has stopped. Output is sent for a little longer.
	printing, stopPrinting := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stopPrinting()
	defer cancel(nil)
	background.Go(func() { cancel(r.outbox.Send(printing, r.session, r.manifest.IsAdoptable())) })
	background.Go(func() { r.followTokens(ctx) })
	background.Go(func() { cancel(r.heartbeat.run(ctx, r.session, r.masterTimeout(), r.outbox.NoteArchived)) })

	r.serve(ctx)
	if ctx.Err() == nil {
		return nil
	}
	// No end is reported: whoever stopped the container knows the cause, and a report would hide it.
	select {
	case <-r.outbox.Flush():
	case <-time.After(lastOutputTimeout):
	}
	return fmt.Errorf("%s was cut short: %w", r.Task, context.Cause(ctx))
}

func newRunner(task, master string, logger *zap.Logger) (*runner, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	job, err := jobmanifest.Load(workDir)
	if err != nil {
		return nil, err
	}
	r := &runner{manifest: job, logger: logger, heartbeat: newHeartbeat()}
	r.Container = os.Getenv("CONTAINER_ID")
	if err := r.Task.UnmarshalText([]byte(task)); err != nil {
		return nil, err
	}
	if err := storage.AdoptCloudSettings(job.Spec.Env); err != nil {
		return nil, err
	}
	r.taskType = job.Spec.Type(r.Task.Type)
	r.env = &taskenv.Task{Manifest: job, ID: r.Task, WorkDir: workDir, Master: master}
	r.stacks = proc.StacksFile(r.env.StacksFile())
	r.capture = r.captureConfig()
	r.outbox = logs.NewOutbox(r.Runner)
	r.store = job.OpenStore()
	if !job.Local {
		r.store.AwaitNameNodes()
	}
	r.client, err = job.NewClient(r.store, master, r.masterTimeout())
	r.session = control.NewSession(r.client, r.Runner)
	return r, err
}

func (r *runner) captureConfig() logs.CaptureConfig {
	config := logs.CaptureConfig{
		Dir:             os.Getenv("LOG_DIRS"),
		StderrLines:     r.manifest.Spec.StderrLines,
		IsPreprocessing: r.taskType.Stage == jobspec.Preprocessing,
	}
	// YARN gives a list of folders. A local job has one, whose name may hold a comma.
	if !r.manifest.Local {
		config.Dir, _, _ = strings.Cut(config.Dir, ",")
	}
	if r.taskType.InMaster {
		config.Prefix = jobmanifest.HostedLogPrefix(r.Task)
	}
	return config
}

// masterTimeout is how long the task runs on without a master.
func (r *runner) masterTimeout() time.Duration {
	if r.manifest.IsAdoptable() {
		return max(r.manifest.Spec.RecoveryTimeout, r.manifest.Spec.MaxSilence())
	}
	return r.manifest.Spec.MaxSilence()
}

// serve returns when the runner is told to leave, or ctx ends.
func (r *runner) serve(ctx context.Context) {
	defer r.release()
	address, err := r.prepare(ctx)
	if err != nil {
		r.reportAfterOutput(ctx, true, func(report *control.Report) { report.Problem = err.Error() })
	} else {
		r.heartbeat.updateNow(func(report *control.Report) { report.Address = address })
	}
	for lastRun := 0; ctx.Err() == nil; {
		desired, replaced := r.heartbeat.desiredState()
		switch {
		case desired.Leave:
			return
		case desired.Run > lastRun:
			lastRun = desired.Run
			r.session.NoteRun(lastRun)
			r.heartbeat.update(func(report *control.Report) {
				report.Run = desired.Run
				report.Activity = control.Activity{}
				report.Failure, report.End = nil, nil
			})
			end, err := r.runCommand(ctx, desired)
			if err != nil {
				end = &control.End{Problem: err.Error()}
			}
			r.logger.Info("the task has ended", zap.Any("end", end))
			r.reportAfterOutput(ctx, end.Exit == nil || end.Exit.Code != 0, func(report *control.Report) {
				report.End = end
			})
		}
		select {
		case <-replaced:
		case <-ctx.Done():
		}
	}
}

// reportAfterOutput sends the task's output, and then changes the report. When the job is waiting for
// the report, output that takes too long is cut down to its last lines.
func (r *runner) reportAfterOutput(ctx context.Context, failed bool, change func(*control.Report)) {
	flushed := r.outbox.Flush()
	var timeout <-chan time.Time
	for {
		desired, replaced := r.heartbeat.desiredState()
		if timeout == nil && (desired.Stop || failed) {
			timeout = time.After(lastOutputTimeout)
		}
		select {
		case <-flushed:
			r.heartbeat.updateNow(change)
			return
		case <-timeout:
			r.outbox.SkipToEnd()
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
}

// notePartCount reports the parts that an unshared feed's results lack. The master hears of a new
// folder at once, in case this container is lost.
func (r *runner) notePartCount(count partcount.Count) {
	send := r.heartbeat.update
	if r.partCounts.Add(count) {
		send = r.heartbeat.updateNow
	}
	send(func(report *control.Report) { report.PartCounts = r.partCounts.All() })
}

func (r *runner) warn(message string) {
	r.logger.Warn(message)
	r.outbox.Warn(message)
}
