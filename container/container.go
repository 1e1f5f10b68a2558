// Package container is the runner: the process that YARN, or a local job, starts in each of a
// job's containers.
//
//	prepare    copy the job's files, reserve the task's ports and GPUs
//	wait       for the application master's order to run, or to leave     ◄─┐
//	run        start the feed and the user's command, and watch it          │
//	stop       on orders, on a signal, or after the command:                │
//	           SIGTERM, grace, SIGKILL for the whole tree                   │
//	report     say how the command ended ───────────────────────────────────┘
//
// A heartbeat runs beside these. If the master stays silent and no other comes, the task is stopped.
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

	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// lastOutputTimeout bounds the passing on of output by a task that has failed or been told to go.
	lastOutputTimeout = 2 * time.Second
	// gpuTimeout is how long YARN itself waits for a card that an ending container still has.
	gpuTimeout = 2 * time.Minute
)

type runner struct {
	control.Runner
	manifest *staging.Manifest
	kind     jobspec.TaskType
	master   string
	workDir  string
	logDir   string
	// logPrefix starts the names of its files in logDir.
	logPrefix string
	store     *storage.Store
	client    *control.Client
	session   *control.Session
	logger    *zap.Logger
	outbox    *outbox
	link      *link
	tallies   results.Tallies

	// These are set by prepare, and serve every run. boardPort is 0 unless the task may serve TensorBoard.
	endpoint  endpoint
	ports     []reservedPort
	boardPort int
	// boardServer is nil except in TensorBoard's sidecar.
	boardServer *http.Server
	gpus        *gpu.Assignment

	warnedOfLeftovers bool
	warnedOfOpenBoard sync.Once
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

	// ctx now also ends, with that cause, when the master is lost. The heartbeat ends with it, so that
	// the master can tell a task that was cut short from one that it has stopped. Output outlasts both.
	printing, stopPrinting := context.WithCancel(context.WithoutCancel(ctx))
	ctx, lose := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stopPrinting()
	defer lose(nil)
	background.Go(func() { lose(r.outbox.send(printing, r.session, r.manifest.IsAdoptable())) })
	background.Go(func() { r.followTokens(ctx) })
	background.Go(func() { lose(r.link.heartbeat(ctx, r.session, r.patience(), r.outbox.noteArchived)) })

	r.serve(ctx)
	if ctx.Err() == nil {
		return nil
	}
	// Whoever stopped the container knows why. A report would put the symptom in its place.
	select {
	case <-r.outbox.flush():
	case <-time.After(lastOutputTimeout):
	}
	return fmt.Errorf("%s was cut short: %w", r.Task, context.Cause(ctx))
}

func newRunner(task, master string, logger *zap.Logger) (_ *runner, err error) {
	r := &runner{master: master, logger: logger}
	r.Container = os.Getenv("CONTAINER_ID")
	r.logDir, _, _ = strings.Cut(os.Getenv("LOG_DIRS"), ",")
	r.workDir, err = os.Getwd()
	if err != nil {
		return nil, err
	}
	r.manifest, err = staging.Load(r.workDir)
	if err != nil {
		return nil, err
	}
	if err := r.Task.UnmarshalText([]byte(task)); err != nil {
		return nil, err
	}
	if r.manifest.Local {
		r.logDir = os.Getenv("LOG_DIRS") // one folder, whose name may hold a comma
	}
	if err := storage.AdoptCloudSettings(r.manifest.Spec.Env); err != nil {
		return nil, err
	}
	r.kind, r.store = r.manifest.Spec.Type(r.Task.Type), r.manifest.OpenStore()
	if !r.manifest.Local {
		r.store.AwaitNameNodes()
	}
	if r.kind.InMaster {
		r.logPrefix = staging.HostedLogPrefix(r.Task)
	}
	r.outbox, r.link = newOutbox(r.Runner), newLink()
	r.client, err = r.manifest.NewClient(r.store, master, r.patience())
	r.session = control.NewSession(r.client, r.Runner)
	return r, err
}

// patience is how long the task runs on without a master.
func (r *runner) patience() time.Duration {
	if r.manifest.IsAdoptable() {
		return max(r.manifest.Spec.RecoveryTimeout, r.manifest.Spec.MaxSilence())
	}
	return r.manifest.Spec.MaxSilence()
}

// serve returns when the runner is ordered to leave, or ctx ends.
func (r *runner) serve(ctx context.Context) {
	defer r.release()
	address, err := r.prepare(ctx)
	if err != nil {
		r.reportAfterOutput(ctx, true, func(report *control.Report) { report.Problem = err.Error() })
	} else {
		r.link.tell(func(report *control.Report) { report.Address = address })
	}
	for lastRun := 0; ctx.Err() == nil; {
		orders, replaced := r.link.current()
		switch {
		case orders.Leave:
			return
		case orders.Run > lastRun:
			lastRun = orders.Run
			r.session.NoteRun(lastRun)
			r.link.note(func(report *control.Report) {
				report.Run, report.Activity, report.Failure, report.End = orders.Run, control.Activity{}, nil, nil
			})
			end, err := r.runCommand(ctx, orders)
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

// reportAfterOutput passes all output on first, but only its end if the job is waiting for the report.
func (r *runner) reportAfterOutput(ctx context.Context, failed bool, change func(*control.Report)) {
	flushed := r.outbox.flush()
	var patience <-chan time.Time
	for {
		orders, replaced := r.link.current()
		if patience == nil && (orders.Stop || failed) {
			patience = time.After(lastOutputTimeout)
		}
		select {
		case <-flushed:
			r.link.tell(change)
			return
		case <-patience:
			r.outbox.skipToEnd()
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) prepare(ctx context.Context) (address string, err error) {
	spec := r.manifest.Spec
	if err := r.takeFiles(ctx, r.warn); err != nil {
		return "", err
	}
	if err := r.writeSettings(); err != nil {
		return "", err
	}
	r.endpoint, err = r.findEndpoint()
	if err != nil {
		return "", err
	}
	host := os.Getenv("NM_HOST")
	if r.endpoint.address.IsValid() {
		host = r.endpoint.address.String()
	}
	var own int
	if r.Task.Type == jobspec.TensorBoard {
		own, err = r.serveBoard(ctx, host)
	} else {
		own, err = r.reservePort()
	}
	if err != nil {
		return "", err
	}
	switch hasSidecar := spec.LogDir != ""; {
	case r.Task.Type == jobspec.Solo && !hasSidecar:
		r.boardPort = own // it has no other use for it
	case spec.IsChief(r.Task) && !hasSidecar && r.boardPort == 0:
		r.boardPort, err = r.reservePort()
		if err != nil {
			return "", err
		}
	}
	waiting, cancel := context.WithTimeoutCause(ctx, gpuTimeout, fmt.Errorf(
		"not done after %s; if the node's tasks together ask for more GPUs than it has, lower tony.%s.gpus or .instances", gpuTimeout, r.Task.Type))
	defer cancel()
	r.gpus, err = gpu.Assign(waiting, gpu.Request{
		Count: r.kind.Resources.GPUs, Tools: gpu.Tools{NVML: staging.NVML, SMI: spec.NvidiaSMI},
		Environ: pairsOf(r.userVariables(os.Environ())), Warn: r.warn,
	})
	return addressOf(host, own), err
}

func (r *runner) release() {
	r.releasePorts()
	if r.boardServer != nil {
		_ = r.boardServer.Close() // it only passes requests on
	}
	if r.gpus != nil {
		r.gpus.Release()
	}
}

// noteTally passes on what the task's own results lack. The master hears of a new folder at once,
// in case this container is lost.
func (r *runner) noteTally(tally results.Tally) {
	send := r.link.note
	if r.tallies.Add(tally) {
		send = r.link.tell
	}
	send(func(report *control.Report) { report.Results = r.tallies.All() })
}

func (r *runner) warn(message string) {
	r.logger.Warn(message)
	r.outbox.warn(message)
}
