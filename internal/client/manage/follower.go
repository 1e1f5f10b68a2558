package manage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// A reason to wait is told once it has held for explainAfter, since every job passes through some.
	explainAfter = 2 * time.Second
	// giveUpAfter is how long a master may be out of reach before its history is followed instead.
	giveUpAfter = 10 * time.Second
)

// A follower shows a job's events. They come from the application master while that can be
// reached, and otherwise from the job's history.
type follower struct {
	*Job
	stored   *history.Reader
	terminal *Terminal

	// Output and other events are stored apart, and so may be read out of step.
	shownOutput, shownEvents history.Position
	echoes                   history.Echoes
	end                      *history.Event
	// findPage, if it is set, gives the URL that is shown when a master starts.
	findPage func() string
}

func (j *Job) newFollower(terminal *Terminal) *follower {
	return &follower{Job: j, stored: history.NewReader(j.store, j.history), terminal: terminal}
}

// watch returns when the job has ended, or when observe, which sees each standing, returns false.
func (f *follower) watch(ctx context.Context, observe func(standing) bool) (standing, error) {
	var previous standing
	var explained bool
	for unchanged := newPace(); ; {
		current, err := f.standing(ctx)
		if err != nil || current.result != "" || !observe(current) {
			return current, err
		}
		if current.running != previous.running || !current.running && current.diagnostics != previous.diagnostics {
			unchanged, explained = newPace(), false
		}
		previous = current
		switch {
		case !current.running:
			if !explained && time.Since(unchanged.since) > explainAfter {
				explained = true
				f.terminal.Sayf("%s", describeWait(current))
			}
		case f.end != nil && f.end.Attempt >= current.attempt: // only the cluster's word is missing
		default:
			if heard, err := f.listen(ctx); heard {
				unchanged, explained = newPace(), false
			} else if !explained && time.Since(unchanged.since) > giveUpAfter && ctx.Err() == nil {
				explained = true
				f.terminal.Sayf("warning: %v; following the job through its history, which lags", err)
			}
			if explained {
				f.catchUp(ctx)
			}
		}
		if err := unchanged.wait(ctx); err != nil {
			return standing{}, err
		}
	}
}

// conclude shows the rest of a job that has ended, and returns its end.
func (f *follower) conclude(ctx context.Context, final standing) history.Event {
	if !final.accepts(f.end) {
		f.catchUp(ctx)
	}
	end, err := f.settle(ctx, final, f.end, later(f.shownEvents, f.shownOutput))
	if err != nil {
		f.terminal.Sayf("warning: cannot record the job's end: %v", err)
	}
	return end
}

// resumption is the position up to which all has been shown.
func (f *follower) resumption() history.Position {
	if f.shownEvents.Before(f.shownOutput) {
		return f.shownEvents
	}
	return f.shownOutput
}

// listen shows what the master sends until the job ends or the master has gone.
func (f *follower) listen(ctx context.Context) (heard bool, _ error) {
	for {
		events, err := f.hear(ctx, f.resumption())
		if err != nil {
			return heard, err
		}
		heard = true
		if len(events) > 0 && f.end != nil && f.end.Attempt == events[0].Attempt {
			return heard, nil
		}
	}
}

// hear waits for the master to have events after a position, and shows them.
func (f *follower) hear(ctx context.Context, after history.Position) ([]history.Event, error) {
	events, err := call(ctx, f.Job, control.Follow, after)
	if err == nil && len(events) > 0 {
		if attempt := events[0].Attempt; attempt > max(after.Attempt, 1) {
			f.catchUp(ctx) // on what the last master has stored, and did not live to tell
		}
		f.show(events, "ran too far ahead of this terminal to be shown")
		last := events[len(events)-1].Position
		f.shownOutput, f.shownEvents = later(f.shownOutput, last), later(f.shownEvents, last)
	}
	return events, err
}

func (f *follower) catchUp(ctx context.Context) {
	if err := f.replay(ctx); err != nil && ctx.Err() == nil {
		f.terminal.Sayf("warning: %v", err)
	}
}

func (f *follower) replay(ctx context.Context) error {
	err := f.stored.ReadNew(ctx, func(events []history.Event) {
		f.show(events, "did not fit in the history (treadle.history.max-log-size)")
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no history in %s; %s", f.id, f.history, searchAdvice)
	}
	return err
}

// show leaves out what has been shown. Fate is what has become of the lines in a gap.
func (f *follower) show(events []history.Event, fate string) {
	var fresh []history.Event
	for _, event := range events {
		if last := later(f.shownEvents, f.shownOutput); event.Attempt == last.Attempt &&
			event.Sequence > last.Sequence+1 {
			fresh = append(fresh, history.Event{
				Kind: gap,
				Text: fmt.Sprintf("%s of output %s", plural.Count(int(event.Sequence-last.Sequence-1), "line"), fate),
			})
		}
		shown := &f.shownEvents
		if event.Kind == history.Output || event.Surplus {
			shown = &f.shownOutput
		}
		if shown.Before(event.Position) {
			*shown = event.Position
			if !f.echoes.IsEcho(&event) {
				fresh = append(fresh, event)
			}
			if event.Kind == history.TaskStarted {
				if url := f.boardURL(event.BoardAddress()); url != "" {
					fresh = append(fresh, history.Event{
						Kind: history.Notice, Task: event.Task, Text: "TensorBoard is at " + url,
					})
				}
			}
			if event.Kind == history.JobStarted && f.findPage != nil {
				if url := f.findPage(); url != "" {
					fresh, f.findPage = append(fresh, history.Event{Kind: remark, Text: "the job's page is at " + url}),
						nil
				}
			}
		}
		if event.Kind == history.JobEnded {
			f.end = new(event)
		}
	}
	f.terminal.show(fresh)
}
