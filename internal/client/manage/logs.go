package manage

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A master that has more events to send answers with at least fullAnswerBytes of them. All that it holds fits in
// fewer than maxAnswers answers.
const fullAnswerBytes, maxAnswers = 1 << 20, 16

// Logs writes both streams of the tasks' output to stdout, and the job's events to stderr. The argument only names
// one task or one type of task, or is empty for all. With follow, Logs goes on until the job or ctx ends.
func (j *Job) Logs(ctx context.Context, stdout, stderr io.Writer, only string, follow bool) error {
	status, err := j.Status(ctx)
	if err != nil {
		return err
	}
	var wants func(jobspec.TaskID) bool
	if only != "" {
		wants = func(task jobspec.TaskID) bool { return task.Type == only || task.String() == only }
		isWanted := func(t TaskStatus) bool { return wants(t.Task) }
		if len(status.Tasks) > 0 && !slices.ContainsFunc(status.Tasks, isWanted) {
			return jobspec.Usagef("%s has no task %q; it has %s", j.id, only, status.describeTasks())
		}
	}
	printer := terminal.NewLogPrinter(stdout, stderr, wants)
	f := j.newFollower(printer)
	if err := f.showStored(ctx); err != nil {
		return err
	}
	switch {
	case status.HasEnded():
	case follow:
		final, err := f.watch(ctx, func(appStatus) bool { return true })
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("lost track of %s, which may still be running: %w", j.id, err)
		}
		status.finish(f.showRest(ctx, final))
	case status.State == waiting:
		printer.Printf("%s", status.Notice)
	default:
		if err := f.showRecent(ctx); err != nil && ctx.Err() == nil {
			// The job may have ended meanwhile.
			f.catchUp(ctx)
			if f.end == nil {
				printer.Printf("warning: %v; this is the job's history, which lags", err)
			}
		}
	}
	if status.HasEnded() && only == "" {
		printer.PrintSummary(status.Summary(), status.Feeds)
	}
	return nil
}

// showRecent shows the events that the master has and the history does not have yet.
func (f *follower) showRecent(ctx context.Context) error {
	for range maxAnswers {
		// Asking for the last event again keeps the master from waiting for a new one.
		after := f.resumePosition()
		after.Sequence--
		callCtx, cancel := context.WithTimeout(ctx, answerTimeout)
		events, err := f.pollMaster(callCtx, after)
		cancel()
		if err != nil || footprint(events) < fullAnswerBytes {
			return err
		}
	}
	return nil
}

func footprint(events []history.Event) (bytes int) {
	for i := range events {
		bytes += events[i].Footprint()
	}
	return bytes
}

func (s *Status) describeTasks() string {
	var ranges []string
	for i, each := range s.Tasks {
		if each.Task.Index == 0 {
			ranges = append(ranges, each.Task.String())
		} else if i+1 == len(s.Tasks) || s.Tasks[i+1].Task.Index == 0 {
			ranges[len(ranges)-1] += " to " + each.Task.String()
		}
	}
	return strings.Join(ranges, ", ")
}
