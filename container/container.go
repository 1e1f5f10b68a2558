// Package container is the runner: the process that YARN, or a local job, starts in each of a
// job's containers.
//
//	prepare    copy src_dir, reserve the task's port
//	barrier    report to the application master, and wait until all runners have
//	run        start the feed and the user's command, and pass its output on
//	stop       on orders, on a signal, or after the command: SIGTERM, grace, SIGKILL for the whole tree
//	report     say how the command ended
//
// From the barrier on, a heartbeat runs beside these. If the master stays silent, the task is stopped.
package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

// lastOutputTimeout bounds the passing on of output by a runner that has itself been told to go.
const lastOutputTimeout = 2 * time.Second

type runner struct {
	control.Runner
	manifest *staging.Manifest
	kind     jobspec.TaskType
	workDir  string
	logDir   string
	store    *storage.Store
	client   *control.Client
	logger   *zap.Logger
	outbox   *outbox
	// announce tells the master at once that the command has failed.
	announce func(*history.Exit)
	// orders holds the latest that have not been taken.
	orders chan control.Orders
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

	// ctx now also ends, with that cause, when the master is lost. Talking to it outlasts both.
	talking, stopTalking := context.WithCancel(context.WithoutCancel(ctx))
	ctx, lose := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stopTalking()
	defer lose(nil)
	sent := make(chan struct{})
	background.Go(func() {
		defer close(sent)
		if err := r.outbox.send(talking, r.client); err != nil {
			lose(err)
		}
	})

	report := control.Report{Runner: r.Runner}
	port, err := r.prepare()
	if err == nil {
		defer port.release()
		report.Address = port.address(os.Getenv("NM_HOST"))
		first := report
		background.Go(func() { lose(r.heartbeat(talking, first)) })
		r.announce = func(exit *history.Exit) {
			failure := first
			failure.Failure = exit
			background.Go(func() { _, _ = control.Call(talking, r.client, control.Sync, failure) }) // the end says it again
		}
		report.End, err = r.runTask(ctx)
	}
	if err != nil {
		report.End = &control.End{Problem: err.Error()}
	}

	r.outbox.close()
	select {
	case <-sent:
	case <-ctx.Done():
		select {
		case <-sent:
		case <-time.After(lastOutputTimeout):
		}
	}
	if ctx.Err() != nil {
		// Whoever stopped the container knows why. A report would put the symptom in its place.
		return fmt.Errorf("%s was cut short: %w", r.Task, context.Cause(ctx))
	}
	logger.Info("the task has ended", zap.Any("end", report.End))
	_, err = control.Call(ctx, r.client, control.Sync, report)
	return err
}

func newRunner(task, master string, logger *zap.Logger) (_ *runner, err error) {
	r := &runner{logger: logger, orders: make(chan control.Orders, 1)}
	r.Container = os.Getenv("CONTAINER_ID")
	r.logDir, _, _ = strings.Cut(os.Getenv("LOG_DIRS"), ",")
	if r.workDir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if r.manifest, err = staging.Load(r.workDir); err != nil {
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
	r.kind, r.store, r.outbox = r.manifest.Spec.Type(r.Task.Type), r.manifest.OpenStore(), newOutbox(r.Runner)
	r.client, err = r.manifest.NewClient(r.store, master, r.manifest.Spec.MaxSilence())
	return r, err
}

func (r *runner) prepare() (reservedPort, error) {
	if err := copySource(staging.SourceName, r.workDir, r.warn); err != nil {
		return reservedPort{}, fmt.Errorf("cannot copy src_dir: %w", err)
	}
	if wanted, found := r.kind.Resources.GPUs, countGPUs("/dev"); found == 0 && wanted > 0 {
		r.warn(fmt.Sprintf("it asked for %s, but this node has no NVIDIA device; it will run on the CPU", jobspec.Count(wanted, "GPU")))
	} else if found < wanted {
		r.warn(fmt.Sprintf("it asked for %s, but can open only %d on this node", jobspec.Count(wanted, "GPU"), found))
	}
	return reservePort()
}

func (r *runner) warn(message string) {
	r.logger.Warn(message)
	r.outbox.warn(message)
}

// heartbeat returns when the master has been out of reach for too long, or ctx ends.
func (r *runner) heartbeat(ctx context.Context, report control.Report) error {
	for {
		orders, err := control.Call(ctx, r.client, control.Sync, report)
		if err != nil {
			return err
		}
		if orders.Version > report.Obeying {
			report.Obeying = orders.Version
			select {
			case <-r.orders: // each order includes the ones before
			default:
			}
			r.orders <- orders
		}
	}
}

func (r *runner) runTask(ctx context.Context) (*control.End, error) {
	var orders control.Orders
	select {
	case orders = <-r.orders:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if orders.Stop {
		return &control.End{Stopped: true}, nil
	}
	if err := r.describeTask(orders); err != nil {
		return nil, err
	}
	feed, err := r.startFeed(ctx)
	if err != nil {
		return nil, err
	}
	defer feed.stop()
	environment, err := r.environment(os.Environ(), orders.Cluster, feed.variables)
	if err != nil {
		return nil, err
	}
	output, err := captureOutput(r.logDir, r.outbox, r.manifest.Spec.StderrLines)
	if err != nil {
		return nil, err
	}
	tree, err := startTree(r.kind.Command, environment, output.stdout, output.stderr)
	if err != nil {
		output.finish()
		return nil, err
	}
	r.logger.Info("the task has started", zap.Int("pid", tree.pid))

	end := &control.End{Stopped: r.supervise(ctx, tree)}
	grace := r.manifest.Spec.StopGrace
	if !end.Stopped && ctx.Err() == nil {
		grace = min(grace, leftoverGrace)
	}
	if end.Exit, err = tree.stop(grace); err != nil {
		r.warn(err.Error())
	}
	stderr := output.finish()
	if end.Exit == nil {
		return nil, errors.New("its process cannot be killed")
	}
	if !end.Stopped && end.Exit.Code != 0 {
		end.Exit.Stderr = stderr
	}
	return end, nil
}

// supervise waits until the command has exited or is to be stopped, and says if that is on orders.
func (r *runner) supervise(ctx context.Context, tree *processTree) (ordered bool) {
	for {
		select {
		case <-tree.exited:
			if exit := tree.exit(); exit.Code != 0 {
				r.announce(exit)
			}
			return false
		case <-ctx.Done():
			return false
		case orders := <-r.orders:
			if orders.Stop {
				return true
			}
			if err := r.describeTask(orders); err != nil {
				r.warn(err.Error())
			}
		}
	}
}

// threads is the cgroup's quota, which the Go runtime has read, or else the container's vcores.
func (r *runner) threads() int {
	allowed := runtime.GOMAXPROCS(0)
	if allowed == runtime.NumCPU() && !r.manifest.Local {
		allowed = min(allowed, r.kind.Resources.VCores)
	}
	return max(allowed, 2)
}
