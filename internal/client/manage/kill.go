package manage

import (
	"context"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
)

const (
	// killAllowance is what a master gets, beyond its tasks' grace, to end a killed job by itself.
	killAllowance = 15 * time.Second
	// contactAllowance is how long a master that should be running gets to answer.
	contactAllowance = 3 * time.Second
)

// Kill ends the job, unless it has ended, and says how it did.
func (j *Job) Kill(ctx context.Context, terminal *Terminal, reason string) error {
	before, err := j.Status(ctx)
	if err == nil && before.hasEnded() {
		terminal.Sayf("%s", describeEarlierEnd(j.id, *before.end))
		return nil
	}
	if err := j.kill(ctx, reason); err != nil {
		return fmt.Errorf("cannot tell that %s has ended: %w", j.id, err)
	}
	after, err := j.Status(ctx)
	if err == nil {
		terminal.summarise(after.summary())
	}
	return err
}

// kill asks the master first, which gives the tasks their grace, and then the cluster. It returns
// when the job has ended.
func (j *Job) kill(ctx context.Context, reason string) error {
	if j.askMasterToKill(ctx, reason) {
		gently, cancel := context.WithTimeout(ctx, j.manifest.Spec.StopGrace+killAllowance)
		defer cancel()
		if j.awaitEnd(gently) == nil {
			return nil
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	firmly, cancel := context.WithTimeout(ctx, 2*killAllowance)
	defer cancel()
	if err := j.cluster.kill(firmly, reason); err != nil {
		return err
	}
	return j.awaitEnd(firmly)
}

func (j *Job) askMasterToKill(ctx context.Context, reason string) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for tries := newPace(); j.master != nil && time.Since(tries.since) < contactAllowance; {
		if _, err := call(ctx, j, control.Kill, reason); err == nil {
			return true
		}
		if current, err := j.cluster.standing(ctx); err != nil || !current.running || tries.wait(ctx) != nil {
			break
		}
	}
	return false
}

func (j *Job) awaitEnd(ctx context.Context) error {
	for polls := newPace(); ; {
		if current, err := j.cluster.standing(ctx); err != nil || current.result != "" {
			return err
		}
		if err := polls.wait(ctx); err != nil {
			return err
		}
	}
}
