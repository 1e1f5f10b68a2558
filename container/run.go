package container

import (
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/container/internal/logs"
	"github.com/treadle-ml/treadle/container/internal/proc"
	"github.com/treadle-ml/treadle/container/internal/taskenv"
	"github.com/treadle-ml/treadle/container/internal/usage"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/resident"
)

// leftoverGrace is for processes that outlive the command, which has had its chance to end them.
const leftoverGrace = time.Second

// runCommand makes one run, and returns when none of its processes is left.
func (r *runner) runCommand(ctx context.Context, desired control.DesiredState) (*control.End, error) {
	spec := r.manifest.Spec
	if desired.Stop {
		return &control.End{Stopped: true}, nil
	}
	if err := errors.Join(r.env.WriteTaskFile(desired), r.stacks.Clear()); err != nil {
		return nil, err
	}
	feed, err := r.startFeed(ctx)
	if err != nil {
		return nil, err
	}
	defer feed.stop()
	defer r.warnOfLeftovers(time.Now())
	if desired.Drain {
		feed.drain()
	}
	watchdog, err := proc.StartWatchdog(r.env.Marker())
	if err != nil {
		return nil, err
	}
	defer watchdog.Stop()
	r.announceTensorBoard()
	environment := r.env.Environ(os.Environ(), desired, feed.variables, r.gpus.Variables())
	if err := taskenv.CheckLengths(environment); err != nil {
		return nil, err
	}
	output, err := logs.StartCapture(r.outbox, r.capture)
	if err != nil {
		return nil, err
	}
	if !spec.HoldPort {
		r.releasePorts()
	}
	tree, err := proc.Start(r.taskType.Command, environment, watchdog, output.Stdout, output.Stderr)
	if err != nil {
		output.Finish()
		return nil, err
	}
	r.logger.Info("the task has started", zap.Int("pid", tree.PID))

	resident.ReleasePages()
	stopSampling := r.startSampling(ctx, output, feed)
	stoppedByMaster := r.supervise(ctx, tree, feed, desired)
	end := &control.End{Stopped: stoppedByMaster}
	sampler := stopSampling()
	grace := spec.StopGrace
	if !end.Stopped && ctx.Err() == nil {
		grace = min(grace, leftoverGrace)
	}
	end.Exit, err = tree.Stop(grace)
	if err != nil {
		r.warn(err.Error())
	}
	output.Finish()
	if end.Exit == nil {
		return nil, errors.New("its process cannot be killed")
	}
	end.ModelParameters = output.ModelParameters
	if !end.Stopped && end.Exit.Code != 0 {
		end.Exit.Stderr = output.StderrTail(end.Exit.Code)
	}
	last := usage.Reading{At: time.Now(), Feeds: feed.activity(), Runner: proc.ReadRunnerUsage()}
	activity := sampler.Finish(last, tree.Rusage())
	r.heartbeat.update(func(report *control.Report) { report.Activity = activity })
	return end, nil
}

// supervise applies each new desired state, until the command has exited or must be stopped.
func (r *runner) supervise(
	ctx context.Context, tree *proc.Tree, feed hostedFeed, applied control.DesiredState,
) (stoppedByMaster bool) {
	for {
		desired, replaced := r.heartbeat.desiredState()
		if desired.Dumps > applied.Dumps {
			r.outbox.Add(history.Event{Kind: history.Stacks, Text: r.stacks.Dump()})
		}
		if desired.Stop {
			return true
		}
		if desired.Version > applied.Version {
			if err := r.env.WriteTaskFile(desired); err != nil {
				r.warn(err.Error())
			}
		}
		if desired.Drain && !applied.Drain {
			feed.drain()
		}
		applied = desired
		select {
		case <-tree.Exited():
			if exit := tree.Exit(); exit.Code != 0 {
				r.heartbeat.updateNow(func(report *control.Report) { report.Failure = exit })
			}
			return false
		case <-ctx.Done():
			return false
		case <-replaced:
		}
	}
}

// warnOfLeftovers warns for one run only, since a retry would leave the same files.
func (r *runner) warnOfLeftovers(started time.Time) {
	if r.warnedOfLeftovers {
		return
	}
	for _, warning := range r.env.CheckLeftovers(started) {
		r.warn(warning)
		r.warnedOfLeftovers = true
	}
}
