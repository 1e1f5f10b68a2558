package manage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
)

// Vigil says how a submitter stays with its job.
type Vigil struct {
	// Startup limits the wait for the application master, unless it is zero. StartupKey has set it.
	Startup    time.Duration
	StartupKey string
	// UntilRunning leaves the job once its master runs.
	UntilRunning bool
}

var errInterrupted = errors.New("its submitter was interrupted")

// Attend shows a new job until it has ended, and then its summary. It kills the job when
// interrupted ends or time runs out. The result is empty for a job that is left running.
func (j *Job) Attend(interrupted context.Context, terminal *Terminal, vigil Vigil) (history.Result, error) {
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(interrupted))
	doomed, doom := context.WithCancelCause(context.WithoutCancel(interrupted))
	defer doom(nil)
	defer context.AfterFunc(interrupted, func() { doom(errInterrupted) })()
	if limit := j.manifest.Spec.Timeout; limit > 0 {
		// The master has this limit too, but does not know how long the job was queued.
		defer time.AfterFunc(limit, func() {
			doom(fmt.Errorf("the job ran for more than %s (tony.application.timeout)", limit))
		}).Stop()
	}

	var killer sync.WaitGroup
	defer killer.Wait()
	defer giveUp(nil)
	killer.Go(func() {
		select {
		case <-doomed.Done():
		case <-ctx.Done():
			return
		}
		reason := context.Cause(doomed)
		if errors.Is(reason, errInterrupted) {
			// The terminal may be blocked, which must not keep the job alive.
			go terminal.Sayf("interrupted; stopping the job")
		}
		if err := j.kill(ctx, reason.Error()); err != nil {
			giveUp(err)
		}
	})

	f, submitted, hasRun := j.newFollower(terminal), time.Now(), false
	var latest standing
	f.findPage = func() string { return j.page(ctx, latest) }
	final, err := f.watch(ctx, func(current standing) bool {
		latest = current
		hasRun = hasRun || current.running
		if !hasRun && vigil.Startup > 0 && time.Since(submitted) > vigil.Startup {
			doom(fmt.Errorf("its application master did not start within %s (%s): %s",
				vigil.Startup, vigil.StartupKey, current.diagnostics))
		}
		return !vigil.UntilRunning || !hasRun || doomed.Err() != nil
	})
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return "", fmt.Errorf("lost track of %s, which may still be running: %w", j.id, err)
	}
	if final.result == "" {
		return "", nil
	}
	f.findPage = nil
	end := f.conclude(context.WithoutCancel(ctx), final)
	terminal.Sayf("history is in %s", j.history)
	terminal.summarise(summary(j.id, end, time.Since(j.manifest.Submitted)))
	return end.Result, nil
}

// Keep is Attend for a job that nobody watches, whose output need not be read.
func (j *Job) Keep(interrupted context.Context) error {
	err := j.awaitEnd(interrupted)
	ctx := context.WithoutCancel(interrupted)
	if interrupted.Err() != nil {
		err = j.kill(ctx, errInterrupted.Error())
	}
	if err == nil {
		_, err = j.Status(ctx) // which records an end that the master has not
	}
	return err
}
