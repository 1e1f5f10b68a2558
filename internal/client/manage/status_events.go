package manage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

// statusFrom builds a status from a job's events. It leaves the job's State for the caller to set.
func (j *Job) statusFrom(events []history.Event) *Status {
	s := &Status{Overview: Overview{ID: j.id}, History: j.history, Tasks: []TaskStatus{}, Feeds: []account.Feed{}}
	rows := map[jobspec.TaskID]int{}
	begin := func(job *history.Job) {
		s.Name, s.User, s.Queue, s.Submitted = job.Name, job.User, job.Queue, job.Submitted
		s.Tasks = s.Tasks[:0]
		s.Notice, s.TensorBoard = "", ""
		s.end = nil
		clear(rows)
		for _, name := range slices.Sorted(maps.Keys(job.Instances)) {
			for index := range job.Instances[name] {
				task := jobspec.TaskID{Type: name, Index: index}
				rows[task] = len(s.Tasks)
				s.Tasks = append(s.Tasks, TaskStatus{Task: task, State: waiting})
			}
		}
	}
	if description := j.description(); description != nil {
		begin(description)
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
			s.Notice = terminal.Describe(event)
		case history.TaskStarted, history.TaskAdopted:
			s.Notice = ""
			s.TensorBoard = cmp.Or(j.boardURL(event.BoardAddress()), s.TensorBoard)
		case history.TaskEnded:
			if event.Task.Type == jobspec.TensorBoard {
				s.TensorBoard = ""
			}
		}
		if row, known := rows[event.Task]; known {
			s.Tasks[row].apply(event)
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
	t.Address = cmp.Or(event.Address, t.Address)
	t.Usage = cmp.Or(event.Usage, t.Usage)
	t.Restarts = max(t.Restarts, event.Restarts)
}

// finish applies the job's end to the job and to its tasks.
func (s *Status) finish(end history.Event) {
	s.end = &end
	s.State = State(end.Result)
	s.Finished = end.Time
	s.Notice, s.TensorBoard = "", ""
	s.Stopping = false
	s.Feeds = append([]account.Feed{}, end.Feeds...)
	s.Shortfalls = end.Shortfalls
	s.MissingParts = partcount.MissingParts(end.Shortfalls)
	if end.Result.IsFailure() {
		s.Failure = &Failure{Reason: end.Text, Task: end.Task, Exit: end.Exit, Advice: end.Advice}
	}
	for i, task := range s.Tasks {
		switch task.State {
		case waiting:
			s.Tasks[i].State = unstarted
			if end.Job != nil && (s.Attempt > 0 || end.Host != "") {
				s.Tasks[i].State = Unknown // a master that did not record its end may not have recorded this
			}
		case allocated, ready, running:
			s.Tasks[i].State = State(history.Stopped)
		}
	}
}
