package manage

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A scriptedCluster runs a job whose master never publishes an address.
type scriptedCluster struct {
	now func() (standing, error)

	mu        sync.Mutex
	killedFor string
}

func (c *scriptedCluster) standing(context.Context) (standing, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killedFor != "" {
		return standing{result: history.Killed, diagnostics: c.killedFor}, nil
	}
	return c.now()
}

func (c *scriptedCluster) kill(_ context.Context, reason string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killedFor = reason
	return nil
}

var worker = jobspec.TaskID{Type: "worker"}

// scriptedJob returns a job of two workers, and a way to add to its history.
func scriptedJob(t *testing.T, now func() (standing, error)) (*Job, func(...history.Event)) {
	spec := &jobspec.Spec{Types: []jobspec.TaskType{{Name: "worker", Instances: 2}}}
	manifest := &staging.Manifest{
		ID: "job", Submitted: time.Now(), Spec: spec, Folder: t.TempDir(), History: t.TempDir(),
	}
	job, err := New(manifest, storage.New(nil), &scriptedCluster{now: now})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(job.Close)
	log := history.NewLog(1)
	archiver := history.NewArchiver(log, new(history.Series), job.store, job.history, 1<<20)
	return job, func(events ...history.Event) {
		log.Append(events...)
		if err := archiver.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAClientThatCannotReachTheMasterFollowsTheClusterAndTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout, stderr strings.Builder
		var record func(...history.Event)
		started := time.Now()
		job, record := scriptedJob(t, func() (standing, error) {
			if stdout.Len() == 0 && time.Since(started) < time.Hour {
				return standing{running: true}, nil
			}
			record(history.Event{
				Kind:   history.Output,
				Task:   worker,
				Stream: history.Stdout,
				Text:   fmt.Sprint("seen live: ", stdout.Len() > 0),
			},
				history.Event{
					Kind:   history.JobEnded,
					Result: history.Failed,
					Text:   "worker:0 failed",
					Exit:   &history.Exit{Stderr: []string{"ValueError"}},
					Advice: "mend it",
				})
			return standing{result: history.Failed, diagnostics: "the cluster's words"}, nil
		})
		record(history.Event{Kind: history.Output, Task: worker, Stream: history.Stdout, Text: "early"})
		result, err := job.Attend(t.Context(), NewTerminal(&stdout, &stderr), Vigil{})
		if result != history.Failed || err != nil ||
			stdout.String() != "[worker:0] early\n[worker:0] seen live: true\n" {
			t.Errorf("got %s, %v, %q", result, err, stdout.String())
		}
		const ending = "s: worker:0 failed\nThe last 1 line of its stderr:\n  ValueError\nAdvice: mend it\n"
		if shown := stderr.String(); !strings.Contains(shown, "cannot reach the application master") ||
			!strings.HasSuffix(shown, ending) {
			t.Errorf("got %s", shown)
		}
	})
}

func TestAJobWithoutAMasterIsExplainedAndThenKilled(t *testing.T) {
	for want, limit := range map[string]func(*Job, *Vigil, func()){
		"its submitter was interrupted": func(_ *Job, _ *Vigil, interrupt func()) {
			time.AfterFunc(time.Minute, interrupt)
		},
		"the job ran for more than 1m0s (tony.application.timeout)": func(job *Job, _ *Vigil, _ func()) {
			job.manifest.Spec.Timeout = time.Minute
		},
		"its application master did not start within 1m0s (the key): no room": func(_ *Job, vigil *Vigil, _ func()) {
			*vigil = Vigil{Startup: time.Minute, StartupKey: "the key", UntilRunning: true}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			started := time.Now()
			job, _ := scriptedJob(t, func() (standing, error) {
				switch waited := time.Since(started); {
				case waited < time.Second:
					return standing{diagnostics: "in passing"}, nil
				case waited < 30*time.Second:
					return standing{diagnostics: "too many masters"}, nil
				default:
					return standing{diagnostics: "no room"}, nil
				}
			})
			var vigil Vigil
			limit(job, &vigil, interrupt)
			var shown strings.Builder
			result, err := job.Attend(ctx, NewTerminal(&shown, &shown), vigil)
			synctest.Wait()
			if stored, _ := history.ReadEvents(t.Context(), job.store, job.history); len(stored) != 1 ||
				stored[0].Result != history.Killed {
				t.Errorf("the history is %v", stored)
			}
			const wait = "treadle: waiting for the application master to start: "
			if text := shown.String(); result != history.Killed || err != nil || strings.Count(text, wait) != 2 ||
				!strings.HasPrefix(text, wait+"too many masters\n"+wait+"no room\n") ||
				!strings.HasSuffix(text, "s: "+want+"\n") {
				t.Errorf("got %s, %v:\n%s", result, err, text)
			}
		})
	}
}

func TestADetachingClientLeavesOnceTheMasterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		job, _ := scriptedJob(t, func() (standing, error) {
			return standing{running: time.Since(started) > time.Second}, nil
		})
		var shown strings.Builder
		result, err := job.Attend(t.Context(), NewTerminal(&shown, &shown),
			Vigil{Startup: time.Minute, UntilRunning: true})
		if current, _ := job.cluster.standing(t.Context()); result != "" || err != nil || !current.running ||
			shown.Len() > 0 {
			t.Errorf("got %q, %v, %+v: %s", result, err, current, shown.String())
		}
	})
}

func TestAGapInTheOutputIsPointedOut(t *testing.T) {
	var shown strings.Builder
	f := follower{terminal: NewTerminal(&shown, &shown)}
	for _, sequence := range []int64{1, 2, 2, 9} {
		f.show([]history.Event{
			{
				Position: history.Position{Attempt: 1, Sequence: sequence},
				Kind:     history.Output,
				Task:     jobspec.TaskID{Type: "w"},
			},
		}, "got lost")
	}
	if want := "[w:0] \n[w:0] \ntreadle: 6 lines of output got lost\n[w:0] \n"; shown.String() != want {
		t.Errorf("got %q", shown.String())
	}
}

func TestTheSchedulersReasonsAreSteadyAndPlain(t *testing.T) {
	for diagnostics, want := range map[string]string{
		"[Mon Jan 05 10:00:00 +0000 2026] Application is added to the scheduler and is not yet activated. User's AM resource limit exceeded.  Details : AM Partition = x": "your other jobs' masters use all that queue q allows",
		"[Mon Jan 05 10:00:00 +0000 2026] Something\nnew.  Details : used = 5 %":                                                                                          "Something new.",
		"": "queue q has not admitted it",
	} {
		if got := explainWait(diagnostics, "q"); !strings.HasPrefix(got, want) || strings.Contains(got, "Details") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
