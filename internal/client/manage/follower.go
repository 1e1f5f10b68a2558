package manage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// explainAfter is how long a reason to wait must hold before it is shown, since every job passes through some.
	explainAfter = 2 * time.Second
	// fallBackAfter is how long a master may be out of reach before the history is followed instead.
	fallBackAfter = 10 * time.Second
)

// A follower shows a job's events. They come from the master while it can be reached, and otherwise from the job's
// history.
type follower struct {
	*Job
	stored  *eventlog.Reader
	printer *terminal.Printer

	// Output and other events are stored apart, and so may be read out of step.
	shownOutput, shownEvents history.Position
	// duplicates recognises the output that a runner sends again to a new master.
	duplicates history.Deduplicator
	// end is the latest end that has been read, if any.
	end *history.Event
	// findPage, if it is set, gives the URL that is shown when a master starts.
	findPage func() string
}

func (j *Job) newFollower(printer *terminal.Printer) *follower {
	return &follower{Job: j, stored: eventlog.NewReader(j.store, j.history), printer: printer}
}

// watch shows events until the job has ended, or until observe returns false. Observe is called with each answer of
// the cluster.
func (f *follower) watch(ctx context.Context, observe func(appStatus) bool) (appStatus, error) {
	var previous appStatus
	var explained bool
	for unchanged := newPoller(); ; {
		current, err := f.appStatus(ctx)
		if err != nil || current.result != "" || !observe(current) {
			return current, err
		}
		if current.running != previous.running || !current.running && current.diagnostics != previous.diagnostics {
			unchanged, explained = newPoller(), false
		}
		previous = current
		switch {
		case !current.running:
			if !explained && time.Since(unchanged.since) > explainAfter {
				explained = true
				f.printer.Printf("%s", describeWait(current))
			}
		case f.end != nil && f.end.Attempt >= current.attempt: // the cluster has yet to confirm the end
		default:
			answered, err := f.followMaster(ctx)
			if answered {
				unchanged, explained = newPoller(), false
			} else if !explained && time.Since(unchanged.since) > fallBackAfter && ctx.Err() == nil {
				explained = true
				f.printer.Printf("warning: %v; following the job through its history, which lags", err)
			}
			if explained {
				f.catchUp(ctx)
			}
		}
		if err := unchanged.wait(ctx); err != nil {
			return appStatus{}, err
		}
	}
}

// showRest shows the remaining events of a job that has ended, and returns its end.
func (f *follower) showRest(ctx context.Context, final appStatus) history.Event {
	if !final.agreesWith(f.end) {
		f.catchUp(ctx)
	}
	end, err := f.finalize(ctx, final, f.end, later(f.shownEvents, f.shownOutput))
	if err != nil {
		f.printer.Printf("warning: cannot record the job's end: %v", err)
	}
	return end
}

// resumePosition is the position up to which everything has been shown.
func (f *follower) resumePosition() history.Position {
	if f.shownEvents.Before(f.shownOutput) {
		return f.shownEvents
	}
	return f.shownOutput
}

// followMaster shows what the master sends, until the job ends or the master has gone. It says whether the master
// answered at all.
func (f *follower) followMaster(ctx context.Context) (answered bool, _ error) {
	for {
		events, err := f.pollMaster(ctx, f.resumePosition())
		if err != nil {
			return answered, err
		}
		answered = true
		if len(events) > 0 && f.end != nil && f.end.Attempt == events[0].Attempt {
			return answered, nil
		}
	}
}

// pollMaster waits until the master has events after a position, and shows them.
func (f *follower) pollMaster(ctx context.Context, after history.Position) ([]history.Event, error) {
	events, err := call(ctx, f.Job, control.Follow, after)
	if err == nil && len(events) > 0 {
		if attempt := events[0].Attempt; attempt > max(after.Attempt, 1) {
			f.catchUp(ctx) // the previous master may have stored events that it never sent
		}
		f.show(events, "ran too far ahead of this terminal to be shown")
		last := events[len(events)-1].Position
		f.shownOutput, f.shownEvents = later(f.shownOutput, last), later(f.shownEvents, last)
	}
	return events, err
}

// catchUp is showStored with a warning in place of an error.
func (f *follower) catchUp(ctx context.Context) {
	if err := f.showStored(ctx); err != nil && ctx.Err() == nil {
		f.printer.Printf("warning: %v", err)
	}
}

// showStored shows what is new in the job's history.
func (f *follower) showStored(ctx context.Context) error {
	err := f.stored.ReadNew(ctx, func(events []history.Event) {
		f.show(events, "did not fit in the history (treadle.history.max-log-size)")
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no history in %s; %s", f.id, f.history, searchAdvice)
	}
	return err
}

// show prints the events that have not been shown yet. Where lines are missing, it says so, and gives gapReason.
func (f *follower) show(events []history.Event, gapReason string) {
	var fresh []history.Event
	for _, event := range events {
		last := later(f.shownEvents, f.shownOutput)
		if event.Attempt == last.Attempt && event.Sequence > last.Sequence+1 {
			missing := plural.Count(int(event.Sequence-last.Sequence-1), "line")
			fresh = append(fresh, terminal.Message(missing+" of output "+gapReason))
		}
		shown := &f.shownEvents
		if event.Kind == history.Output || event.Overflow {
			shown = &f.shownOutput
		}
		if shown.Before(event.Position) {
			*shown = event.Position
			if !f.duplicates.IsDuplicate(&event) {
				fresh = append(fresh, event)
			}
			fresh = f.appendURLs(fresh, &event)
		}
		if event.Kind == history.JobEnded {
			f.end = new(event)
		}
	}
	f.printer.PrintEvents(fresh)
}

// appendURLs adds a message with the URL of the job's page or of its TensorBoard, if event says that one has started.
func (f *follower) appendURLs(events []history.Event, event *history.Event) []history.Event {
	switch {
	case event.Kind == history.TaskStarted:
		if url := f.boardURL(event.BoardAddress()); url != "" {
			notice := history.Event{Kind: history.Notice, Task: event.Task, Text: "TensorBoard is at " + url}
			return append(events, notice)
		}
	case event.Kind == history.JobStarted && f.findPage != nil:
		if url := f.findPage(); url != "" {
			f.findPage = nil
			return append(events, terminal.Message("the job's page is at "+url))
		}
	}
	return events
}
