package manage

import (
	"context"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/control"
)

const (
	// killTimeout is the time that a master gets, beyond its tasks' grace period, to end a killed job by itself.
	killTimeout = 15 * time.Second
	// contactTimeout is the time that a master which should be running gets to answer.
	contactTimeout = 3 * time.Second
)

// Kill ends the job, unless it has ended already, and prints its summary.
func (j *Job) Kill(ctx context.Context, printer *terminal.Printer, reason string) error {
	before, err := j.Status(ctx)
	if err == nil && before.HasEnded() {
		printer.Printf("%s", terminal.AlreadyEnded(j.id, *before.end))
		return nil
	}
	if err := j.kill(ctx, reason); err != nil {
		return fmt.Errorf("cannot tell that %s has ended: %w", j.id, err)
	}
	after, err := j.Status(ctx)
	if err == nil {
		printer.PrintSummary(after.Summary(), after.Feeds)
	}
	return err
}

// kill asks the master first, which gives the tasks their grace period, and then the cluster. It returns when the job
// has ended.
func (j *Job) kill(ctx context.Context, reason string) error {
	if j.askMasterToKill(ctx, reason) {
		masterCtx, cancel := context.WithTimeout(ctx, j.manifest.Spec.StopGrace+killTimeout)
		defer cancel()
		if err := j.awaitEnd(masterCtx); err == nil {
			return nil
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	clusterCtx, cancel := context.WithTimeout(ctx, 2*killTimeout)
	defer cancel()
	if err := j.cluster.kill(clusterCtx, reason); err != nil {
		return err
	}
	return j.awaitEnd(clusterCtx)
}

func (j *Job) askMasterToKill(ctx context.Context, reason string) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for tries := newPoller(); j.master != nil && time.Since(tries.since) < contactTimeout; {
		if _, err := call(ctx, j, control.Kill, reason); err == nil {
			return true
		}
		if current, err := j.cluster.appStatus(ctx); err != nil || !current.running {
			break
		}
		if err := tries.wait(ctx); err != nil {
			break
		}
	}
	return false
}

func (j *Job) awaitEnd(ctx context.Context) error {
	for polls := newPoller(); ; {
		if current, err := j.cluster.appStatus(ctx); err != nil || current.result != "" {
			return err
		}
		if err := polls.wait(ctx); err != nil {
			return err
		}
	}
}
