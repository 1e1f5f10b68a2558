package container

import (
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/resident"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// runCommand makes one run, and returns when none of its processes is left.
func (r *runner) runCommand(ctx context.Context, orders control.Orders) (*control.End, error) {
	spec := r.manifest.Spec
	if orders.Stop {
		return &control.End{Stopped: true}, nil
	}
	if err := errors.Join(r.describeTask(orders), r.clearStacks()); err != nil {
		return nil, err
	}
	feed, err := r.startFeed(ctx)
	if err != nil {
		return nil, err
	}
	defer feed.stop()
	defer r.warnOfLeftovers(time.Now())
	if orders.Drain {
		feed.drain()
	}
	watchdog, err := startWatchdog(r.marker())
	if err != nil {
		return nil, err
	}
	defer watchdog.dismiss()
	environment := r.environment(os.Environ(), orders, feed.variables, r.gpus.Variables(), r.announceBoard())
	if err := checkLengths(environment); err != nil {
		return nil, err
	}
	output, err := captureOutput(r.logDir, r.logPrefix, r.outbox, spec.StderrLines,
		r.kind.Stage == jobspec.Preprocessing)
	if err != nil {
		return nil, err
	}
	if !spec.HoldPort {
		r.releasePorts()
	}
	tree, err := startTree(r.kind.Command, environment, watchdog.group, output.stdout, output.stderr)
	if err != nil {
		output.finish()
		return nil, err
	}
	r.logger.Info("the task has started", zap.Int("pid", tree.pid))

	resident.Shed()
	stopSampling := r.startSampling(ctx, output, feed)
	end := &control.End{Stopped: r.supervise(ctx, tree, feed, orders)}
	samples := stopSampling()
	grace := spec.StopGrace
	if !end.Stopped && ctx.Err() == nil {
		grace = min(grace, leftoverGrace)
	}
	end.Exit, err = tree.stop(grace)
	if err != nil {
		r.warn(err.Error())
	}
	output.finish()
	if end.Exit == nil {
		return nil, errors.New("its process cannot be killed")
	}
	end.ModelParameters = output.modelParameters
	if !end.Stopped && end.Exit.Code != 0 {
		if end.Exit.Code == 128+int(unix.SIGKILL) {
			output.stderrTail.traceback = nil // it was of something that the task had lived through
		}
		end.Exit.Stderr = output.stderrTail.lines()
	}
	activity := samples.finish(reading{at: time.Now(), feeds: feed.activity(), runner: readOwnUse()}, &tree.rusage)
	r.link.note(func(report *control.Report) { report.Activity = activity })
	return end, nil
}

// supervise waits until the command has exited or is to be stopped, and says if that is on orders.
func (r *runner) supervise(
	ctx context.Context, tree *processTree, feed hostedFeed, obeyed control.Orders,
) (ordered bool) {
	for {
		orders, replaced := r.link.current()
		if orders.Dumps > obeyed.Dumps {
			r.dumpStacks()
		}
		if orders.Stop {
			return true
		}
		if orders.Version > obeyed.Version {
			if err := r.describeTask(orders); err != nil {
				r.warn(err.Error())
			}
		}
		if orders.Drain && !obeyed.Drain {
			feed.drain()
		}
		obeyed = orders
		select {
		case <-tree.exited:
			if exit := tree.exit(); exit.Code != 0 {
				r.link.tell(func(report *control.Report) { report.Failure = exit })
			}
			return false
		case <-ctx.Done():
			return false
		case <-replaced:
		}
	}
}
