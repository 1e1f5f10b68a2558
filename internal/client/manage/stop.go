package manage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// explainStopAfter is how long a stopping job is waited for in silence. It doubles each time.
const explainStopAfter = 10 * time.Second

// Stop asks for the job's feeds to be drained, so that its tasks end by themselves. With wait it
// returns when the job has ended, ctx has, or a limit other than zero has passed. The result is
// empty for a job that has not ended.
func (j *Job) Stop(ctx context.Context, terminal *Terminal, wait bool, limit time.Duration) (history.Result, error) {
	status, err := j.Status(ctx)
	if err != nil {
		return "", err
	}
	if status.hasEnded() {
		terminal.Sayf("%s", describeEarlierEnd(j.id, *status.end))
		return status.end.Result, nil
	}
	if err := j.requestStop(ctx, terminal, status); err != nil || !wait {
		return "", err
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the job has not ended within %s", limit))
		defer cancel()
	}
	return j.awaitStop(ctx, terminal)
}

func (j *Job) awaitStop(ctx context.Context, terminal *Terminal) (history.Result, error) {
	for patience := explainStopAfter; ; patience *= 2 {
		var status *Status
		waiting, cancel := context.WithTimeout(ctx, patience)
		err := j.awaitEnd(waiting)
		if waiting.Err() != nil {
			err = nil
		}
		cancel()
		if err == nil {
			status, err = j.Status(ctx)
		}
		switch {
		case ctx.Err() != nil:
			terminal.Sayf("%s is left stopping; `treadle kill %[1]s` ends it now", j.id)
			return "", context.Cause(ctx)
		case err != nil:
			return "", fmt.Errorf("cannot tell that %s has ended: %w", j.id, err)
		case status.hasEnded():
			terminal.summarise(status.summary())
			return status.end.Result, nil
		}
		terminal.Sayf("%s; `treadle kill %s` ends the job now", status.describeStop(), j.id)
	}
}

// requestStop leaves the marker before it calls, and a master publishes its address before it looks
// for one, so a master that is just starting misses at most one of the two.
func (j *Job) requestStop(ctx context.Context, terminal *Terminal, before *Status) error {
	if j.manifest == nil {
		return fmt.Errorf("%w, %s; %s", errNoMaster, j.folder, searchAdvice)
	}
	unmarked := j.manifest.RequestStop(ctx, j.store)
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, unheard := call(asking, j, control.Stop, control.Nothing{})
	switch {
	case unmarked != nil && unheard != nil:
		return fmt.Errorf("cannot ask %s to stop: %w", j.id, errors.Join(unmarked, unheard))
	case unmarked != nil:
		terminal.Sayf("warning: if the application master is lost, the next will not know of this stop: %v", unmarked)
	case unheard != nil:
		terminal.Sayf("no application master answers; it will find the request in the job's staging folder")
	}
	if before.Stopping {
		terminal.Sayf("%s is already stopping", j.id)
	} else {
		terminal.Sayf("%s is stopping: its feeds end, and then its tasks end by themselves", j.id)
	}
	return nil
}

// describeStop says what a stopping job waits for.
func (s *Status) describeStop() string {
	const mostNames = 5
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
	case len(names) > mostNames:
		names = append(names[:mostNames], fmt.Sprintf("and %d more", len(names)-mostNames))
	}
	return "still running: " + strings.Join(names, ", ") +
		"; a watch first reads what has arrived, and a loop that has no feed must look at treadle.task().stopping"
}
