package manage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// WaitOptions say how long a submitter waits for its job.
type WaitOptions struct {
	// StartupTimeout limits the wait for the master to start, unless it is zero.
	StartupTimeout time.Duration
	// StartupKey is the setting that StartupTimeout comes from, for the message.
	StartupKey string
	// UntilRunning ends the wait as soon as the master runs.
	UntilRunning bool
}

var errInterrupted = errors.New("its submitter was interrupted")

// Follow shows a new job's events until the job has ended, and then its summary. It kills the job when the context
// interrupted ends, or when a time limit passes. The result is empty for a job that is left running.
func (j *Job) Follow(
	interrupted context.Context, printer *terminal.Printer, options WaitOptions,
) (history.Result, error) {
	// ctx outlives an interruption, so that the job is followed until the kill has worked.
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(interrupted))
	killRequested, requestKill := context.WithCancelCause(context.WithoutCancel(interrupted))
	defer requestKill(nil)
	defer context.AfterFunc(interrupted, func() { requestKill(errInterrupted) })()
	if limit := j.manifest.Spec.Timeout; limit > 0 {
		// The master has this limit too, but does not know how long the job was queued.
		defer time.AfterFunc(limit, func() {
			requestKill(fmt.Errorf("the job ran for more than %s (tony.application.timeout)", limit))
		}).Stop()
	}

	var killer sync.WaitGroup
	defer killer.Wait()
	defer giveUp(nil)
	killer.Go(func() {
		select {
		case <-killRequested.Done():
		case <-ctx.Done():
			return
		}
		reason := context.Cause(killRequested)
		if errors.Is(reason, errInterrupted) {
			// The terminal may be blocked, which must not keep the job alive.
			go printer.Printf("interrupted; stopping the job")
		}
		if err := j.kill(ctx, reason.Error()); err != nil {
			giveUp(err)
		}
	})

	f := j.newFollower(printer)
	submitted := time.Now()
	hasRun := false
	var latest appStatus
	f.findPage = func() string { return j.pageURL(ctx, latest) }
	final, err := f.watch(ctx, func(current appStatus) bool {
		latest = current
		hasRun = hasRun || current.running
		if !hasRun && options.StartupTimeout > 0 && time.Since(submitted) > options.StartupTimeout {
			requestKill(fmt.Errorf("its application master did not start within %s (%s): %s",
				options.StartupTimeout, options.StartupKey, current.diagnostics))
		}
		return !options.UntilRunning || !hasRun || killRequested.Err() != nil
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
	end := f.showRest(context.WithoutCancel(ctx), final)
	printer.Printf("history is in %s", j.history)
	printer.PrintSummary(terminal.Summary(j.id, end, time.Since(j.manifest.Submitted)), end.Feeds)
	return end.Result, nil
}

// Supervise is like Follow for a job that nobody watches, so it reads no output.
func (j *Job) Supervise(interrupted context.Context) error {
	err := j.awaitEnd(interrupted)
	ctx := context.WithoutCancel(interrupted)
	if interrupted.Err() != nil {
		err = j.kill(ctx, errInterrupted.Error())
	}
	if err == nil {
		_, err = j.Status(ctx) // Status records the end, if the master has not
	}
	return err
}
