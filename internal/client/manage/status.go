package manage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A State is one of these, or the history.Result of a job or a task that has ended.
type State string

const (
	waiting State = "waiting"
	running State = "running"
	// A job or a task is unknown when neither its cluster nor its history can tell.
	unknown State = "unknown"

	// A task has a container, then waits for its gang, and then runs.
	allocated State = "allocated"
	ready     State = "ready"
	unstarted State = "unstarted"
)

// Overview is a job in a list.
type Overview struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Queue     string    `json:"queue"`
	State     State     `json:"state"`
	Submitted time.Time `json:"submitted,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// MissingParts is how many the results of a job that has ended lack.
	MissingParts int `json:"missing_parts,omitempty"`
}

// Status is a job in full.
type Status struct {
	Overview
	// Attempt and Host are the application master's.
	Attempt int    `json:"attempt"`
	Host    string `json:"host,omitempty"`
	History string `json:"history"`
	// Stopping says that the job has been asked to stop, and has not ended.
	Stopping bool `json:"stopping,omitempty"`
	// Notice is the latest news of a job that has not ended, such as what it waits for.
	Notice string `json:"notice,omitempty"`
	// Page is the URL of a running job's.
	Page        string              `json:"page,omitempty"`
	TensorBoard string              `json:"tensorboard,omitempty"`
	Failure     *Failure            `json:"failure,omitempty"`
	Shortfalls  []results.Shortfall `json:"incomplete_results,omitempty"`
	Tasks       []TaskStatus        `json:"tasks"`

	end *history.Event
}

// Failure is why a job failed or was killed.
type Failure struct {
	Reason string         `json:"reason"`
	Task   jobspec.TaskID `json:"task,omitzero"`
	Exit   *history.Exit  `json:"exit,omitempty"`
	Advice string         `json:"advice,omitempty"`
}

// TaskStatus is a task since it was last started.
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

// Status describes the job. If it has ended unattended, that is recorded in its history.
func (j *Job) Status(ctx context.Context) (*Status, error) {
	return j.status(ctx, history.ReadEvents)
}

func (j *Job) status(ctx context.Context, read func(context.Context, *storage.Store,
	string) ([]history.Event, error)) (*Status, error) {
	if j.manifest == nil {
		// Staged files outlast a job, so an end without them is final, even if the cluster is down.
		events, err := j.storedEvents(ctx, read)
		if err != nil {
			return nil, err
		}
		if status := j.digest(events); status.end != nil {
			status.finish(*status.end)
			return status, nil
		}
	}
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	current, unanswered := j.cluster.standing(asking)
	cancel()
	var events []history.Event
	var err error
	if current.running || unanswered != nil {
		asking, cancel = context.WithTimeout(ctx, answerTimeout)
		events, _ = call(asking, j, control.Events, control.Nothing{}) // the history has most of them too
		cancel()
	}
	live := len(events) > 0
	if !live {
		events, err = j.storedEvents(ctx, read)
		if err != nil {
			return nil, err
		}
	}
	status := j.digest(events)
	status.Name, status.User, status.Queue = cmp.Or(status.Name, current.name), cmp.Or(status.User, current.user),
		cmp.Or(current.queue, status.Queue)
	status.Submitted = cmp.Or(status.Submitted, current.submitted)
	switch {
	case current.result != "":
		var last history.Position
		if len(events) > 0 {
			last = events[len(events)-1].Position
		}
		end, _ := j.settle(ctx, current, status.end, last) // the history may be another user's
		status.finish(end)
	case current.running || live:
		status.State, status.Page = running, j.page(ctx, current)
	case unanswered == nil && status.Attempt > 0 && j.manifest != nil && j.manifest.IsAdoptable():
		status.State, status.Notice, status.Host = waiting, describeWait(current), ""
	case unanswered == nil:
		// The tasks of an earlier attempt have gone with it.
		tasks := j.digest(nil).Tasks
		status.State, status.Notice, status.Host, status.Tasks = waiting, describeWait(current), "", tasks
	case status.end != nil:
		status.finish(*status.end)
	default:
		status.State, status.Notice = unknown,
			"its history has no end, and its cluster cannot tell: "+unanswered.Error()
	}
	if !status.hasEnded() && !status.Stopping && j.manifest != nil {
		status.Stopping = j.manifest.IsStopRequested(ctx, j.store) // no master may have heard yet
	}
	return status, ctx.Err()
}

// digest gives all but the job's state.
func (j *Job) digest(events []history.Event) *Status {
	s := &Status{Overview: Overview{ID: j.id}, History: j.history, Tasks: []TaskStatus{}}
	places := map[jobspec.TaskID]int{}
	begin := func(job *history.Job) {
		s.Name, s.User, s.Queue, s.Submitted = job.Name, job.User, job.Queue, job.Submitted
		s.Tasks, s.Notice, s.TensorBoard, s.end = s.Tasks[:0], "", "", nil
		clear(places)
		for _, name := range slices.Sorted(maps.Keys(job.Instances)) {
			for index := range job.Instances[name] {
				task := jobspec.TaskID{Type: name, Index: index}
				places[task], s.Tasks = len(s.Tasks), append(s.Tasks, TaskStatus{Task: task, State: waiting})
			}
		}
	}
	if planned := j.planned(); planned != nil {
		begin(planned)
	}
	for _, event := range events {
		switch event.Kind {
		case history.JobStarted:
			s.Attempt, s.Host = event.Attempt, event.Host
			if event.Job != nil {
				begin(event.Job)
			}
		case history.JobEnded:
			if event.Job != nil && len(s.Tasks) == 0 {
				begin(event.Job)
			}
			s.end = new(event)
		case history.Stopping:
			s.Stopping = true
		case history.Notice, history.Warning, history.Restarted:
			s.Notice = describe(event)
		case history.TaskStarted, history.TaskAdopted:
			s.Notice, s.TensorBoard = "", cmp.Or(j.boardURL(event.BoardAddress()), s.TensorBoard)
		case history.TaskEnded:
			if event.Task.Type == jobspec.TensorBoard {
				s.TensorBoard = ""
			}
		}
		if place, known := places[event.Task]; known {
			s.Tasks[place].apply(event)
		}
	}
	return s
}

func (t *TaskStatus) apply(event history.Event) {
	switch event.Kind {
	case history.TaskAllocated:
		*t = TaskStatus{
			Task: t.Task, State: allocated, Restarts: t.Restarts, Host: event.Host, Container: event.Container,
		}
	case history.TaskAdopted:
		*t = TaskStatus{
			Task:      t.Task,
			State:     cmp.Or(State(event.Result), running),
			Host:      event.Host,
			Container: event.Container,
			Exit:      event.Exit,
		}
	case history.TaskReady:
		t.State, t.Exit, t.Usage = ready, nil, nil
	case history.TaskStarted:
		t.State, t.Exit, t.Usage = running, nil, nil
	case history.TaskEnded:
		t.State, t.Exit = State(event.Result), event.Exit
	}
	t.Address, t.Usage, t.Restarts = cmp.Or(event.Address, t.Address), cmp.Or(event.Usage, t.Usage),
		max(t.Restarts, event.Restarts)
}

func (s *Status) finish(end history.Event) {
	s.end, s.State, s.Finished, s.Notice, s.TensorBoard, s.Stopping = &end, State(end.Result), end.Time, "", "", false
	s.Shortfalls, s.MissingParts = end.Shortfalls, results.MissingParts(end.Shortfalls)
	if end.Result.IsFailure() {
		s.Failure = &Failure{Reason: end.Text, Task: end.Task, Exit: end.Exit, Advice: end.Advice}
	}
	for i, task := range s.Tasks {
		switch task.State {
		case waiting:
			s.Tasks[i].State = unstarted
			if end.Job != nil && (s.Attempt > 0 || end.Host != "") {
				s.Tasks[i].State = unknown // a master that did not record its end may not have recorded this
			}
		case allocated, ready, running:
			s.Tasks[i].State = State(history.Stopped)
		}
	}
}

func (o Overview) hasEnded() bool {
	return o.State != waiting && o.State != running && o.State != unknown
}

func (o Overview) describeState() string {
	if o.MissingParts > 0 {
		return fmt.Sprintf("%s, %s missing", o.State, plural.Count(o.MissingParts, "part"))
	}
	return string(o.State)
}

// elapsed is zero if it is not known.
func (o Overview) elapsed() time.Duration {
	switch {
	case o.Submitted.IsZero() || o.State == unknown:
		return 0
	case o.Finished.IsZero():
		return time.Since(o.Submitted)
	default:
		return o.Finished.Sub(o.Submitted)
	}
}

func (s *Status) summary() string {
	if !s.hasEnded() {
		return s.ID + " is " + string(s.State)
	}
	return summary(s.ID, *s.end, s.elapsed())
}
