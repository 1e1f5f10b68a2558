package history

import (
	"cmp"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A runBook turns tasks' events into a summary's runs. A master that died may have left any of them out.
type runBook struct {
	summary *Summary
	// latest has the place of each task's last run.
	latest map[jobspec.TaskID]int
}

func (b runBook) take(event Event) {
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

func (b runBook) start(event Event) {
	run := b.last(event.Task)
	isKnown := run != nil && !run.Started.IsZero() && run.Restarts == event.Restarts
	switch {
	case event.Result != "":
		if run != nil && run.Result == "" {
			run.end(event)
		}
	case isKnown && event.Kind == TaskAdopted:
		run.Ended, run.Result = time.Time{}, "" // whatever the last master had meant to do with it
	default:
		if run == nil || run.Result != "" || !run.Started.IsZero() {
			run = b.begin(event)
		}
		run.Ready, run.Started, run.Restarts = cmp.Or(run.Ready, event.Time), event.Time, event.Restarts
	}
}

func (b runBook) last(task jobspec.TaskID) *Run {
	if at, found := b.latest[task]; found {
		return &b.summary.Runs[at]
	}
	return nil
}

func (b runBook) open(event Event) *Run {
	if run := b.last(event.Task); run != nil && run.Result == "" {
		return run
	}
	return b.begin(event)
}

// begin stays in the last run's container unless the event names one.
func (b runBook) begin(event Event) *Run {
	run := Run{
		RunID:     RunID{Task: event.Task},
		Host:      event.Host,
		Container: event.Container,
		Allocated: event.Time,
		Points:    []Point{},
	}
	if before := b.last(event.Task); before != nil {
		before.conclude(event.Time, Stopped)
		run.Restarts, run.Resources = before.Restarts, before.Resources
		if !before.Started.IsZero() {
			run.Restarts++
		}
		if run.Container == "" {
			run.Host, run.Container, run.Allocated, run.Ready = before.Host, before.Container, before.Ended,
				before.Ended
		}
	}
	if event.Resources != nil {
		run.Resources = *event.Resources
	}
	b.latest[event.Task], b.summary.Runs = len(b.summary.Runs), append(b.summary.Runs, run)
	return b.last(event.Task)
}

func (r *Run) end(event Event) {
	r.Ended, r.Result, r.Cause, r.Exit = event.Time, event.Result, event.Text, event.Exit
	if event.Usage != nil {
		r.Usage = *event.Usage
	}
}

func (r *Run) conclude(at time.Time, result Result) {
	if r.Result == "" {
		r.Ended, r.Result = at, result
	}
}

func (b runBook) attach(tracks []Track) {
	s, started := b.summary, map[RunID]*Run{}
	for i, run := range s.Runs {
		if !run.Started.IsZero() {
			started[run.RunID] = &s.Runs[i]
		}
	}
	for _, track := range tracks {
		if run := started[track.RunID]; run != nil {
			run.Points, run.Usage = track.Points, cmp.Or(run.Usage, track.Usage)
			s.Until = latest(s.Until, after(run.Started, track.Points[len(track.Points)-1].Seconds))
		}
	}
}
