package manage

import (
	"cmp"
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

// A State is one of the constants below, or the history.Result of a job or a task that has ended.
type State string

const (
	waiting State = "waiting"
	running State = "running"
	// Unknown is the state of a job or a task about which neither the cluster nor the history can tell.
	Unknown State = "unknown"

	// A task is allocated once it has a container, and ready while it waits for its gang. It is unstarted if the job
	// ended before it had a container.
	allocated State = "allocated"
	ready     State = "ready"
	unstarted State = "unstarted"
)

// An Overview is what a list shows of a job.
type Overview struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Queue     string    `json:"queue"`
	State     State     `json:"state"`
	Submitted time.Time `json:"submitted,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// MissingParts is how many parts are missing from the results of a job that has ended.
	MissingParts int `json:"missing_parts,omitempty"`
}

// A Status is all that `treadle status` shows of a job.
type Status struct {
	Overview
	// Attempt is the number of the master's attempt, and Host is where that master runs.
	Attempt int    `json:"attempt"`
	Host    string `json:"host,omitempty"`
	History string `json:"history"`
	// Stopping says that the job has been asked to stop, and has not ended.
	Stopping bool `json:"stopping,omitempty"`
	// Notice is the latest news of a job that has not ended, such as what it waits for.
	Notice string `json:"notice,omitempty"`
	// Page is the URL of a running job's page.
	Page        string                `json:"page,omitempty"`
	TensorBoard string                `json:"tensorboard,omitempty"`
	Failure     *Failure              `json:"failure,omitempty"`
	Shortfalls  []partcount.Shortfall `json:"incomplete_results,omitempty"`
	Tasks       []TaskStatus          `json:"tasks"`
	// Feeds are the final accounts of the job's feeds, or else the latest that are known.
	Feeds []account.Feed `json:"feeds"`

	end *history.Event
	// isLive says that the events came from the master, and not from the history.
	isLive bool
}

// Failure is why a job failed or was killed.
type Failure struct {
	Reason string         `json:"reason"`
	Task   jobspec.TaskID `json:"task,omitzero"`
	Exit   *history.Exit  `json:"exit,omitempty"`
	Advice string         `json:"advice,omitempty"`
}

// A TaskStatus describes a task's latest run.
type TaskStatus struct {
	Task      jobspec.TaskID `json:"task"`
	State     State          `json:"state"`
	Host      string         `json:"host,omitempty"`
	Container string         `json:"container,omitempty"`
	Address   string         `json:"address,omitempty"`
	Restarts  int            `json:"restarts"`
	Exit      *history.Exit  `json:"exit,omitempty"`
	Usage     *history.Usage `json:"usage,omitempty"`
}

// Status describes the job. If the job has ended without a record of that in its history, Status adds one.
func (j *Job) Status(ctx context.Context) (*Status, error) {
	status, err := j.status(ctx, eventlog.ReadEvents)
	if err == nil && !status.HasEnded() {
		status.Feeds = append(status.Feeds, j.latestFeeds(ctx, status.isLive)...)
	}
	return status, err
}

func (j *Job) status(ctx context.Context, read eventReader) (*Status, error) {
	if j.manifest == nil {
		// Staged files are removed only after the job's end. So a recorded end is final, and the cluster is not asked.
		events, err := j.storedEvents(ctx, read)
		if err != nil {
			return nil, err
		}
		if status := j.statusFrom(events); status.end != nil {
			status.finish(*status.end)
			return status, nil
		}
	}
	callCtx, cancel := context.WithTimeout(ctx, answerTimeout)
	current, clusterErr := j.cluster.appStatus(callCtx)
	cancel()
	var events []history.Event
	var err error
	if current.running || clusterErr != nil {
		callCtx, cancel = context.WithTimeout(ctx, answerTimeout)
		events, _ = call(callCtx, j, control.Events, control.Nothing{}) // the history has most of them too
		cancel()
	}
	live := len(events) > 0
	if !live {
		events, err = j.storedEvents(ctx, read)
		if err != nil {
			return nil, err
		}
	}
	status := j.statusFrom(events)
	status.isLive = live
	status.Name = cmp.Or(status.Name, current.name)
	status.User = cmp.Or(status.User, current.user)
	status.Queue = cmp.Or(current.queue, status.Queue)
	status.Submitted = cmp.Or(status.Submitted, current.submitted)
	switch {
	case current.result != "":
		var last history.Position
		if len(events) > 0 {
			last = events[len(events)-1].Position
		}
		end, _ := j.finalize(ctx, current, status.end, last) // the history may be another user's
		status.finish(end)
	case current.running || live:
		status.State = running
		status.Page = j.pageURL(ctx, current)
	case clusterErr == nil:
		status.State = waiting
		status.Notice = describeWait(current)
		status.Host = ""
		tasksSurvive := status.Attempt > 0 && j.manifest != nil && j.manifest.IsAdoptable()
		if !tasksSurvive {
			status.Tasks = j.statusFrom(nil).Tasks // those of an earlier attempt have ended with it
		}
	case status.end != nil:
		status.finish(*status.end)
	default:
		status.State = Unknown
		status.Notice = "its history has no end, and its cluster cannot tell: " + clusterErr.Error()
	}
	if !status.HasEnded() && !status.Stopping && j.manifest != nil {
		status.Stopping = j.manifest.IsStopRequested(ctx, j.store) // no master may have heard yet
	}
	return status, ctx.Err()
}

// HasEnded says that the job is known to have ended.
func (o Overview) HasEnded() bool {
	return o.State != waiting && o.State != running && o.State != Unknown
}

// Elapsed is the time from the job's submission to its end, or to now. It is zero if that is not known.
func (o Overview) Elapsed() time.Duration {
	switch {
	case o.Submitted.IsZero() || o.State == Unknown:
		return 0
	case o.Finished.IsZero():
		return time.Since(o.Submitted)
	default:
		return o.Finished.Sub(o.Submitted)
	}
}

// Summary says how the job has ended, or else what state it is in.
func (s *Status) Summary() string {
	if !s.HasEnded() {
		return s.ID + " is " + string(s.State)
	}
	return terminal.Summary(s.ID, *s.end, s.Elapsed())
}
