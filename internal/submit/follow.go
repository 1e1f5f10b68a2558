package submit

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	quickPoll, slowPoll = 10 * time.Millisecond, time.Second
	// explainAfter is how long the client waits for something before it says what for.
	explainAfter = 10 * time.Second
	// killAllowance is what a master gets, beyond its tasks' grace, to end a killed job by itself.
	killAllowance = 15 * time.Second
)

// A follower shows a job's events. They come from the application master while that can be
// reached, and otherwise from the job's history. The cluster has the last word on the result.
type follower struct {
	cluster  cluster
	manifest *staging.Manifest
	master   *control.Client
	stored   *history.Reader
	terminal *terminal

	// Output and other events are stored apart, and so may be read out of step.
	shownOutput, shownEvents history.Position
	end                      *history.Event
}

// follow returns when the job has ended. When interrupted ends, it kills the job first.
func follow(interrupted context.Context, target cluster, manifest *staging.Manifest, store *storage.Store, terminal *terminal) (history.Result, error) {
	master, err := manifest.NewClient(store, "", 0)
	if err != nil {
		return "", err
	}
	defer master.Close()
	f := &follower{cluster: target, manifest: manifest, master: master, stored: history.NewReader(store, manifest.History), terminal: terminal}

	ctx, cancel := context.WithCancelCause(context.WithoutCancel(interrupted))
	var killer sync.WaitGroup
	defer killer.Wait()
	defer cancel(nil)
	killer.Go(func() {
		select {
		case <-interrupted.Done():
			cancel(f.kill(ctx))
		case <-ctx.Done():
		}
	})

	final, err := f.watch(ctx)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return "", fmt.Errorf("lost track of %s, which may still be running: %w", manifest.ID, err)
	}
	if f.end == nil || f.end.Attempt < final.attempt {
		f.catchUp(ctx)
	}
	// A job that has no recorded end was ended by the cluster, or its last master died.
	end := history.Event{Time: time.Now(), Result: final.result, Text: final.diagnostics}
	if f.end != nil && f.end.Attempt >= final.attempt && (f.end.Result == history.Succeeded) == (final.result == history.Succeeded) {
		end = *f.end
	} else if err := history.Conclude(ctx, store, manifest.History, later(f.shownEvents, f.shownOutput), end); err != nil {
		terminal.sayf("warning: %v", err)
	}
	terminal.summarise(manifest, end)
	return end.Result, nil
}

func (f *follower) watch(ctx context.Context) (status, error) {
	var explained bool
	for delay, lastNews := quickPoll, time.Now(); ; delay = min(delay+delay/8, slowPoll) {
		current, err := f.cluster.status(ctx)
		if err != nil || current.result != "" {
			return current, err
		}
		if current.running {
			var heard bool
			if heard, err = f.listen(ctx); heard {
				delay, lastNews, explained = quickPoll, time.Now(), false
			}
		}
		if silent := time.Since(lastNews); silent > explainAfter && !explained {
			if explained = true; current.running {
				f.terminal.sayf("warning: %v; following the job through its history, which lags", err)
			} else {
				f.terminal.sayf("waiting for the application master to start. %s", current.diagnostics)
			}
		}
		if explained && current.running {
			f.catchUp(ctx)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return status{}, ctx.Err()
		}
	}
}

// listen shows what the master sends until it has gone, which it does after the job's end.
func (f *follower) listen(ctx context.Context) (heard bool, _ error) {
	position := f.shownOutput
	if f.shownEvents.Before(position) {
		position = f.shownEvents
	}
	for {
		events, err := control.Call(ctx, f.master, control.Follow, position)
		if err != nil {
			return heard, err
		}
		if heard = true; len(events) > 0 {
			f.show(events)
			position = events[len(events)-1].Position
			f.shownOutput, f.shownEvents = later(f.shownOutput, position), later(f.shownEvents, position)
		}
	}
}

func later(a, b history.Position) history.Position {
	if a.Before(b) {
		return b
	}
	return a
}

func (f *follower) catchUp(ctx context.Context) {
	events, err := f.stored.ReadNew(ctx)
	if err != nil && ctx.Err() == nil {
		f.terminal.sayf("warning: %v", err)
	}
	f.show(events)
}

func (f *follower) show(events []history.Event) {
	var fresh []history.Event
	for _, event := range events {
		if last := later(f.shownEvents, f.shownOutput); event.Attempt == last.Attempt && event.Sequence > last.Sequence+1 {
			fresh = append(fresh, history.Event{Kind: history.Notice, Text: fmt.Sprintf(
				"%s of output ran too far ahead of this terminal to be shown", jobspec.Count(int(event.Sequence-last.Sequence-1), "line"))})
		}
		shown := &f.shownEvents
		if event.Kind == history.Output {
			shown = &f.shownOutput
		}
		if shown.Before(event.Position) {
			*shown, fresh = event.Position, append(fresh, event)
		}
		if event.Kind == history.JobEnded {
			f.end = &event
		}
	}
	f.terminal.show(fresh)
}

// kill asks the master first, which gives the tasks their grace, and then the cluster. It returns
// when ctx ends with the job, or with an error when the job will not end.
func (f *follower) kill(ctx context.Context) error {
	// The terminal may be blocked, which must not keep the job alive.
	go f.terminal.sayf("interrupted; stopping the job")
	gently, cancel := context.WithTimeout(ctx, f.manifest.Spec.StopGrace+killAllowance)
	defer cancel()
	if _, err := control.Call(gently, f.master, control.Kill, "its submitter was interrupted"); err == nil {
		<-gently.Done()
	}
	if ctx.Err() != nil {
		return nil
	}
	firmly, cancel := context.WithTimeout(ctx, killAllowance)
	defer cancel()
	if err := f.cluster.kill(firmly); err != nil {
		return err
	}
	<-firmly.Done()
	return firmly.Err()
}
