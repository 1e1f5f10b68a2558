package history

import (
	"cmp"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A runBuilder turns tasks' events into a summary's runs. Any event may be missing, if a master died before storing
// it.
type runBuilder struct {
	summary *Summary
	// latest has the index, in summary.Runs, of each task's last run.
	latest map[jobspec.TaskID]int
}

func (b runBuilder) add(event Event) {
	switch event.Kind {
	case TaskAllocated:
		if run := b.last(event.Task); run == nil || run.Result != "" || run.Container != event.Container {
			b.begin(event)
		}
	case TaskReady:
		run := b.open(event)
		run.Ready = cmp.Or(run.Ready, event.Time)
	case TaskStarted, TaskAdopted:
		b.start(event)
	case TaskEnded:
		b.open(event).end(event)
	}
}

func (b runBuilder) start(event Event) {
	run := b.last(event.Task)
	isKnown := run != nil && !run.Started.IsZero() && run.Restarts == event.Restarts
	switch {
	case event.Result != "":
		if run != nil && run.Result == "" {
			run.end(event)
		}
	case isKnown && event.Kind == TaskAdopted:
		// The run goes on, even if the last master recorded an end for it.
		run.Ended = time.Time{}
		run.Result = ""
	default:
		if run == nil || run.Result != "" || !run.Started.IsZero() {
			run = b.begin(event)
		}
		run.Ready = cmp.Or(run.Ready, event.Time)
		run.Started = event.Time
		run.Restarts = event.Restarts
	}
}

func (b runBuilder) last(task jobspec.TaskID) *Run {
	if at, found := b.latest[task]; found {
		return &b.summary.Runs[at]
	}
	return nil
}

func (b runBuilder) open(event Event) *Run {
	if run := b.last(event.Task); run != nil && run.Result == "" {
		return run
	}
	return b.begin(event)
}

// begin adds a run. It is in the same container as the task's last run, unless the event names another.
func (b runBuilder) begin(event Event) *Run {
	run := Run{
		RunID:     RunID{Task: event.Task},
		Host:      event.Host,
		Container: event.Container,
		Allocated: event.Time,
		Points:    []Point{},
	}
	if before := b.last(event.Task); before != nil {
		before.endIfOpen(event.Time, Stopped)
		run.Restarts, run.Resources = before.Restarts, before.Resources
		if !before.Started.IsZero() {
			run.Restarts++
		}
		if run.Container == "" {
			run.Host = before.Host
			run.Container = before.Container
			run.Allocated = before.Ended
			run.Ready = before.Ended
		}
	}
	if event.Resources != nil {
		run.Resources = *event.Resources
	}
	b.latest[event.Task] = len(b.summary.Runs)
	b.summary.Runs = append(b.summary.Runs, run)
	return b.last(event.Task)
}

func (r *Run) end(event Event) {
	r.Ended = event.Time
	r.Result = event.Result
	r.Cause = event.Text
	r.Exit = event.Exit
	if event.Usage != nil {
		r.Usage = *event.Usage
	}
}

func (r *Run) endIfOpen(at time.Time, result Result) {
	if r.Result == "" {
		r.Ended, r.Result = at, result
	}
}

func (b runBuilder) attachTracks(tracks []Track) {
	s, started := b.summary, map[RunID]*Run{}
	for i, run := range s.Runs {
		if !run.Started.IsZero() {
			started[run.RunID] = &s.Runs[i]
		}
	}
	for _, track := range tracks {
		if run := started[track.RunID]; run != nil {
			run.Points = track.Points
			run.Usage = cmp.Or(run.Usage, track.Usage)
			s.Until = latest(s.Until, after(run.Started, track.Points[len(track.Points)-1].Seconds))
		}
	}
}
