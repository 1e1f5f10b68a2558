package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

// The states of a job without an end. A history alone cannot tell whether its job is Running.
const (
	Running    = "running"
	Unfinished = "unfinished"
)

// A Summary is a job's history without its output, in the form that the web page and the advice commands need.
type Summary struct {
	Job
	// State is a Result, Running or Unfinished.
	State string `json:"state"`
	// Until is the job's end, or else its last sign of life.
	Until time.Time `json:"until,omitzero"`
	End   *Event    `json:"end,omitempty"`
	// MissingParts is how many parts the job's results lacked at its end. End names their folders.
	MissingParts int `json:"missing_parts,omitempty"`
	// FirstFailure may be one that the job has survived.
	FirstFailure *Event   `json:"first_failure,omitempty"`
	Masters      []Master `json:"masters"`
	Phases       []Phase  `json:"phases"`
	Runs         []Run    `json:"runs"`
	PointColumns []string `json:"point_columns"`
	Messages     []Event  `json:"messages"`
	// Feeds are the final accounts, or else the latest. FeedNotes say in words where their bytes came from, and which
	// rows came again or never came.
	Feeds     []account.Feed `json:"feeds"`
	FeedNotes []string       `json:"feed_notes,omitempty"`
	// BoardAddress is TensorBoard's address, while it runs. TensorBoard is its URL, which only a holder of the job's
	// key can fill in.
	BoardAddress string `json:"-"`
	TensorBoard  string `json:"tensorboard,omitempty"`
}

// A Master is one attempt of the application master.
type Master struct {
	Attempt int       `json:"attempt"`
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
}

// A Run is a task from getting a container, or from its last run there, until its command ends.
// The times that it has not reached are zero.
type Run struct {
	RunID
	Host      string `json:"host"`
	Container string `json:"container"`
	// Resources are what was granted, which YARN may have rounded up.
	Resources jobspec.Resources `json:"resources"`
	Allocated time.Time         `json:"allocated"`
	Ready     time.Time         `json:"ready,omitzero"`
	Started   time.Time         `json:"started,omitzero"`
	Ended     time.Time         `json:"ended,omitzero"`
	// Result is empty until it has ended. Cause says why, if it did not succeed.
	Result Result  `json:"result,omitempty"`
	Cause  string  `json:"cause,omitempty"`
	Exit   *Exit   `json:"exit,omitempty"`
	Usage  Usage   `json:"usage"`
	Points []Point `json:"points"`
}

// Summarise builds a summary from a job's events, in order and without output. Any of them may be missing.
func Summarise(events []Event, tracks []Track) *Summary {
	s := &Summary{
		State: Unfinished, Masters: []Master{}, Runs: []Run{}, Messages: []Event{}, PointColumns: PointColumns,
		Feeds: []account.Feed{},
	}
	runs := runBuilder{summary: s, latest: map[jobspec.TaskID]int{}}
	var duplicates Deduplicator
	for _, event := range events {
		if !duplicates.IsDuplicate(&event) {
			s.add(event)
			runs.add(event)
		}
	}
	runs.attachTracks(tracks)
	if s.End != nil {
		s.State = string(s.End.Result)
		s.Until = s.End.Time
		s.BoardAddress = ""
		s.MissingParts = partcount.MissingParts(s.End.Shortfalls)
		s.SetFeeds(s.End.Feeds)
		for i := range s.Runs {
			s.Runs[i].endIfOpen(s.Until, Stopped)
		}
	}
	slices.SortStableFunc(s.Runs, func(a, b Run) int {
		return cmp.Or(compareRuns(RunID{Task: a.Task}, RunID{Task: b.Task}), a.Allocated.Compare(b.Allocated))
	})
	s.FirstFailure = s.firstFailure()
	s.Phases = s.phases()
	return s
}

// SetFeeds gives the summary its accounts. Events have them only at the job's end.
func (s *Summary) SetFeeds(feeds []account.Feed) {
	s.Feeds = append([]account.Feed{}, feeds...)
	s.FeedNotes = append(account.DescribeSources(feeds), account.Describe(feeds)...)
}

// RunsAt says that a job without an end is known to be running now.
func (s *Summary) RunsAt(now time.Time) {
	if s.End == nil {
		s.State = Running
		s.Until = latest(s.Until, now)
		s.Phases = s.phases()
	}
}

func (s *Summary) add(event Event) {
	if event.Job != nil && (s.ID == "" || event.Kind == JobStarted && len(s.Masters) == 0) {
		s.Job = *event.Job
	}
	switch event.Kind {
	case JobStarted:
		s.Masters = append(s.Masters, Master{event.Attempt, event.Host, event.Time})
		s.End = nil
	case JobEnded:
		event.Job = nil
		s.End = &event
	case Notice, Warning, Restarted, Stopping, Stacks:
		s.Messages = append(s.Messages, event)
	case TaskStarted, TaskAdopted, TaskEnded:
		if event.Task.Type == jobspec.TensorBoard {
			s.BoardAddress = event.BoardAddress()
		}
	}
	if event.Kind != Warning && event.Kind != Stacks { // those go by a runner's clock
		s.Until = latest(s.Until, event.Time)
	}
}

// firstFailure prefers the task that the master has blamed, since the master can tell a cause from its symptoms.
func (s *Summary) firstFailure() *Event {
	var restart *Event
	if at := slices.IndexFunc(s.Messages, func(e Event) bool { return e.Kind == Restarted }); at >= 0 {
		restart = &s.Messages[at]
	}
	var first *Run
	for i, run := range s.Runs {
		isSuspect := restart == nil || run.Task == cmp.Or(restart.Blames, restart.Task)
		if run.Result == Failed && isSuspect && (first == nil || run.Ended.Before(first.Ended)) {
			first = &s.Runs[i]
		}
	}
	// Results are often incomplete, and rows lost, because of a failure that the job has gone on from.
	isConsequence := first != nil && s.End != nil && s.End.Task.Type == "" &&
		(len(s.End.Shortfalls) > 0 || len(account.DescribeLosses(s.End.Feeds)) > 0)
	switch {
	case restart == nil && s.End != nil && s.End.Result == Failed && !isConsequence:
		return s.End
	case first == nil:
		return restart // no task failed, so a restart was for a stall
	}
	return &Event{
		Time: first.Ended, Kind: TaskEnded, Task: first.Task, Host: first.Host, Result: Failed, Exit: first.Exit,
		Restarts: first.Restarts,
		Text:     fmt.Sprintf("%s on %s failed: %s", first.Task, first.Host, first.Cause),
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func after(start time.Time, seconds float64) time.Time {
	return start.Add(time.Duration(seconds * float64(time.Second)))
}
