package manage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// explainStopAfter is how long Stop waits before it says what the job is waiting for. The interval doubles each time.
const explainStopAfter = 10 * time.Second

// Stop asks for the job's feeds to be drained, so that its tasks end by themselves. With wait, it returns when the
// job has ended, when ctx has ended, or when a limit other than zero has passed. The result is empty for a job that
// has not ended.
func (j *Job) Stop(
	ctx context.Context, printer *terminal.Printer, wait bool, limit time.Duration,
) (history.Result, error) {
	status, err := j.Status(ctx)
	if err != nil {
		return "", err
	}
	if status.HasEnded() {
		printer.Printf("%s", terminal.AlreadyEnded(j.id, *status.end))
		return status.end.Result, nil
	}
	if err := j.requestStop(ctx, printer, status); err != nil || !wait {
		return "", err
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the job has not ended within %s", limit))
		defer cancel()
	}
	return j.awaitStop(ctx, printer)
}

func (j *Job) awaitStop(ctx context.Context, printer *terminal.Printer) (history.Result, error) {
	for interval := explainStopAfter; ; interval *= 2 {
		var status *Status
		waitCtx, cancel := context.WithTimeout(ctx, interval)
		err := j.awaitEnd(waitCtx)
		if waitCtx.Err() != nil {
			err = nil
		}
		cancel()
		if err == nil {
			status, err = j.Status(ctx)
		}
		switch {
		case ctx.Err() != nil:
			printer.Printf("%s is left stopping; `treadle kill %[1]s` ends it now", j.id)
			return "", context.Cause(ctx)
		case err != nil:
			return "", fmt.Errorf("cannot tell that %s has ended: %w", j.id, err)
		case status.HasEnded():
			printer.PrintSummary(status.Summary(), status.Feeds)
			return status.end.Result, nil
		}
		printer.Printf("%s; `treadle kill %s` ends the job now", status.describeStop(), j.id)
	}
}

// requestStop writes the stop marker and then calls the master. A master publishes its address and then looks for the
// marker. So a master that is just starting gets at least one of the two.
func (j *Job) requestStop(ctx context.Context, printer *terminal.Printer, before *Status) error {
	if j.manifest == nil {
		return fmt.Errorf("%w, %s; %s", errNoMaster, j.folder, searchAdvice)
	}
	markerErr := j.manifest.RequestStop(ctx, j.store)
	callCtx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, callErr := call(callCtx, j, control.Stop, control.Nothing{})
	switch {
	case markerErr != nil && callErr != nil:
		return fmt.Errorf("cannot ask %s to stop: %w", j.id, errors.Join(markerErr, callErr))
	case markerErr != nil:
		printer.Printf("warning: if the application master is lost, the next will not know of this stop: %v", markerErr)
	case callErr != nil:
		printer.Printf("no application master answers; it will find the request in the job's staging folder")
	}
	if before.Stopping {
		printer.Printf("%s is already stopping", j.id)
	} else {
		printer.Printf("%s is stopping: its feeds end, and then its tasks end by themselves", j.id)
	}
	return nil
}

// describeStop says what a stopping job waits for.
func (s *Status) describeStop() string {
	const maxNames = 5
	var names []string
	for _, task := range s.Tasks {
		if task.State == running {
			names = append(names, task.Task.String())
		}
	}
	switch {
	case len(names) == 0 && s.Notice != "":
		return "no task is running yet: " + s.Notice
	case len(names) == 0:
		return "no task is running yet"
	case len(names) > maxNames:
		names = append(names[:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return "still running: " + strings.Join(names, ", ") +
		"; a watch first reads what has arrived, and a loop that has no feed must look at treadle.task().stopping"
}
