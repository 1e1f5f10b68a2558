package manage

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A master's answers are a few megabytes when it has more, and it holds fewer than maxAnswers.
const fullAnswerBytes, maxAnswers = 1 << 20, 16

// Logs writes the tasks' output, of both streams, to stdout and the job's events to stderr. Only is
// a task or a type, or empty for all. With follow it goes on until the job or ctx ends.
func (j *Job) Logs(ctx context.Context, stdout, stderr io.Writer, only string, follow bool) error {
	status, err := j.Status(ctx)
	if err != nil {
		return err
	}
	terminal := &Terminal{stdout: stdout, taskStderr: stdout, stderr: stderr}
	if only != "" {
		terminal.wants = func(task jobspec.TaskID) bool { return task.Type == only || task.String() == only }
		if len(status.Tasks) > 0 && !slices.ContainsFunc(status.Tasks, func(t TaskStatus) bool {
			return terminal.wants(t.Task)
		}) {
			return jobspec.Usagef("%s has no task %q; it has %s", j.id, only, status.describeTasks())
		}
	}
	f := j.newFollower(terminal)
	if err := f.replay(ctx); err != nil {
		return err
	}
	switch {
	case status.hasEnded():
	case follow:
		final, err := f.watch(ctx, func(standing) bool { return true })
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("lost track of %s, which may still be running: %w", j.id, err)
		}
		status.finish(f.conclude(ctx, final))
	case status.State == waiting:
		terminal.Sayf("%s", status.Notice)
	default:
		if err := f.hearRecent(ctx); err != nil && ctx.Err() == nil {
			// The job may have ended meanwhile.
			f.catchUp(ctx)
			if f.end == nil {
				terminal.Sayf("warning: %v; this is the job's history, which lags", err)
			}
		}
	}
	if status.hasEnded() && only == "" {
		terminal.summarise(status.summary())
	}
	return nil
}

// hearRecent shows what the master has that the history does not have yet.
func (f *follower) hearRecent(ctx context.Context) error {
	for range maxAnswers {
		// To ask for the last event again keeps the master from waiting for a new one.
		after := f.resumption()
		after.Sequence--
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
		events, err := f.hear(asking, after)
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
