package manage

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

// A scriptedCluster runs a job whose master never publishes an address.
type scriptedCluster struct {
	now func() (appStatus, error)

	mu        sync.Mutex
	killedFor string
}

func (c *scriptedCluster) appStatus(context.Context) (appStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killedFor != "" {
		return appStatus{result: history.Killed, diagnostics: c.killedFor}, nil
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
func scriptedJob(t *testing.T, now func() (appStatus, error)) (*Job, func(...history.Event)) {
	spec := &jobspec.Spec{Types: []jobspec.TaskType{{Name: "worker", Instances: 2}}}
	manifest := &jobmanifest.Manifest{
		ID: "job", Submitted: time.Now(), Spec: spec, Folder: t.TempDir(), History: t.TempDir(),
	}
	job, err := New(manifest, local.NewStore(), &scriptedCluster{now: now})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(job.Close)
	log := eventlog.NewLog(1)
	archiver := eventlog.NewArchiver(log, new(history.Series), job.store, job.history, 1<<20)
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
		job, record := scriptedJob(t, func() (appStatus, error) {
			if stdout.Len() == 0 && time.Since(started) < time.Hour {
				return appStatus{running: true}, nil
			}
			seenLive := fmt.Sprint("seen live: ", stdout.Len() > 0)
			record(
				history.Event{Kind: history.Output, Task: worker, Stream: history.Stdout, Text: seenLive},
				history.Event{
					Kind:   history.JobEnded,
					Result: history.Failed,
					Text:   "worker:0 failed",
					Exit:   &history.Exit{Stderr: []string{"ValueError"}},
					Advice: "mend it",
				},
			)
			return appStatus{result: history.Failed, diagnostics: "the cluster's words"}, nil
		})
		record(history.Event{Kind: history.Output, Task: worker, Stream: history.Stdout, Text: "early"})
		result, err := job.Follow(t.Context(), terminal.NewPrinter(&stdout, &stderr), WaitOptions{})
		if result != history.Failed || err != nil ||
			stdout.String() != "[worker:0] early\n[worker:0] seen live: true\n" {
			t.Errorf("got %s, %v, %q", result, err, stdout.String())
		}
		const ending = "s: worker:0 failed\nThe last 1 line of its stderr:\n  ValueError\nAdvice: mend it\n"
		shown := stderr.String()
		if !strings.Contains(shown, "cannot reach the application master") || !strings.HasSuffix(shown, ending) {
			t.Errorf("got %s", shown)
		}
	})
}

func TestAJobWithoutAMasterIsExplainedAndThenKilled(t *testing.T) {
	const notStarted = "its application master did not start within 1m0s (the key): no room"
	for want, limit := range map[string]func(*Job, *WaitOptions, func()){
		"its submitter was interrupted": func(_ *Job, _ *WaitOptions, interrupt func()) {
			time.AfterFunc(time.Minute, interrupt)
		},
		"the job ran for more than 1m0s (tony.application.timeout)": func(job *Job, _ *WaitOptions, _ func()) {
			job.manifest.Spec.Timeout = time.Minute
		},
		notStarted: func(_ *Job, options *WaitOptions, _ func()) {
			*options = WaitOptions{StartupTimeout: time.Minute, StartupKey: "the key", UntilRunning: true}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			started := time.Now()
			job, _ := scriptedJob(t, func() (appStatus, error) {
				switch waited := time.Since(started); {
				case waited < time.Second:
					return appStatus{diagnostics: "in passing"}, nil
				case waited < 30*time.Second:
					return appStatus{diagnostics: "too many masters"}, nil
				default:
					return appStatus{diagnostics: "no room"}, nil
				}
			})
			var options WaitOptions
			limit(job, &options, interrupt)
			var shown strings.Builder
			result, err := job.Follow(ctx, terminal.NewPrinter(&shown, &shown), options)
			synctest.Wait()
			stored, _ := eventlog.ReadEvents(t.Context(), job.store, job.history)
			if len(stored) != 1 || stored[0].Result != history.Killed {
				t.Errorf("the history is %v", stored)
			}
			const wait = "treadle: waiting for the application master to start: "
			text := shown.String()
			if result != history.Killed || err != nil || strings.Count(text, wait) != 2 ||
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
		job, _ := scriptedJob(t, func() (appStatus, error) {
			return appStatus{running: time.Since(started) > time.Second}, nil
		})
		var shown strings.Builder
		options := WaitOptions{StartupTimeout: time.Minute, UntilRunning: true}
		result, err := job.Follow(t.Context(), terminal.NewPrinter(&shown, &shown), options)
		current, _ := job.cluster.appStatus(t.Context())
		if result != "" || err != nil || !current.running || shown.Len() > 0 {
			t.Errorf("got %q, %v, %+v: %s", result, err, current, shown.String())
		}
	})
}

func TestAGapInTheOutputIsPointedOut(t *testing.T) {
	var shown strings.Builder
	f := follower{printer: terminal.NewPrinter(&shown, &shown)}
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
	const date = "[Mon Jan 05 10:00:00 +0000 2026] "
	const overLimit = "Application is added to the scheduler and is not yet activated. " +
		"User's AM resource limit exceeded.  Details : AM Partition = x"
	for diagnostics, want := range map[string]string{
		date + overLimit: "your other jobs' masters use all that queue q allows",
		date + "Something\nnew.  Details : used = 5 %": "Something new.",
		"": "queue q has not admitted it",
	} {
		if got := explainWait(diagnostics, "q"); !strings.HasPrefix(got, want) || strings.Contains(got, "Details") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
