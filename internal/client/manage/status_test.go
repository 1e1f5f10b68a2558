package manage

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestATaskIsShownSinceItsLastStart(t *testing.T) {
	job, record := scriptedJob(t, func() (appStatus, error) { return appStatus{running: true, attempt: 1}, nil })
	record(
		history.Event{Kind: history.Notice, Text: "waiting for room"},
		history.Event{Kind: history.TaskAllocated, Task: worker, Host: "a", Container: "c1"},
	)
	status := must(job.Status(t.Context()))
	if status.Notice != "waiting for room" || status.Tasks[0].State != allocated {
		t.Errorf("got %+v", status)
	}
	record(
		history.Event{Kind: history.TaskStarted, Task: worker, Address: "a:1"},
		history.Event{
			Kind:   history.TaskEnded,
			Task:   worker,
			Result: history.Failed,
			Exit:   &history.Exit{Code: 3},
			Usage:  &history.Usage{PeakMemoryMB: 9},
		},
		history.Event{Kind: history.Restarted, Task: worker, Text: "starting worker:0 again"},
		history.Event{Kind: history.TaskAllocated, Task: worker, Host: "b", Container: "c2"},
		history.Event{Kind: history.TaskStarted, Task: worker, Address: "b:2", Restarts: 1},
	)
	status = must(job.Status(t.Context()))
	want := []TaskStatus{
		{Task: worker, State: running, Host: "b", Container: "c2", Address: "b:2", Restarts: 1},
		{Task: jobspec.TaskID{Type: "worker", Index: 1}, State: waiting},
	}
	if diff := cmp.Diff(want, status.Tasks); diff != "" || status.Notice != "" || status.State != running {
		t.Errorf("got %+v\n%s", status, diff)
	}
}

func TestAMasterThatIsKilledForItsServersMemoryNamesTheirKey(t *testing.T) {
	const reason = "Container is running 9B beyond the 'PHYSICAL' memory limit. Killing container."
	job, _ := scriptedJob(t, func() (appStatus, error) {
		return appStatus{
			result: history.Failed, attempt: 1, diagnostics: reason + "\nDump of the process-tree for c :\n|- PID",
		}, nil
	})
	job.manifest.Spec.Types[0] = jobspec.TaskType{Name: jobspec.ParameterServer, Instances: 1, InMaster: true}
	failure := must(job.Status(t.Context())).Failure
	if failure.Reason != reason || !strings.Contains(failure.Advice, "tony.ps.memory") {
		t.Errorf("got %+v", failure)
	}
}

func TestTheClusterHasTheLastWord(t *testing.T) {
	for name, c := range map[string]struct {
		recorded   history.Result
		cluster    appStatus
		clusterErr error
		want       State
	}{
		"no recorded end":          {"", appStatus{result: history.Killed, attempt: 1}, nil, "killed"},
		"a success never reported": {history.Succeeded, appStatus{result: history.Failed, attempt: 1}, nil, "failed"},
		"a later attempt":          {history.Killed, appStatus{result: history.Failed, attempt: 2}, nil, "failed"},
		"a mere presumption": {
			history.Succeeded, appStatus{result: history.Failed, presumed: true}, nil, "succeeded",
		},
		"a forgotten job": {history.Succeeded, appStatus{}, errors.New("forgotten"), "succeeded"},
		"nobody knows":    {"", appStatus{}, errors.New("forgotten"), Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			job, record := scriptedJob(t, func() (appStatus, error) { return c.cluster, c.clusterErr })
			record(history.Event{Kind: history.TaskStarted, Task: worker})
			if c.recorded != "" {
				record(history.Event{Kind: history.JobEnded, Result: c.recorded})
			}
			status := must(job.Status(t.Context()))
			if status.State != c.want || status.HasEnded() == (status.Tasks[0].State == running) {
				t.Errorf("got %+v", status)
			}
			if _, err := os.Stat(job.folder); (err == nil) != (c.clusterErr != nil) {
				t.Errorf("the staged files: %v", err)
			}
			// The result must outlast the cluster's memory.
			job.manifest, job.cluster = nil, unreachableCluster{errors.New("forgotten")}
			status = must(job.Status(t.Context()))
			if status.State != c.want || c.recorded == "" && c.clusterErr == nil && len(status.Tasks) != 2 {
				t.Errorf("later it is %+v", status)
			}
		})
	}
}

func TestTasksAreUnstartedUnlessAMasterMayHaveStartedThem(t *testing.T) {
	for master, want := range map[string]State{"none": unstarted, "recorded": Unknown, "short-lived": Unknown} {
		job, record := scriptedJob(t, func() (appStatus, error) {
			return appStatus{result: history.Killed, attempt: 1}, nil
		})
		switch master {
		case "recorded":
			record(history.Event{Kind: history.JobStarted})
		case "short-lived":
			if err := job.manifest.PublishAddress(t.Context(), job.store, "127.0.0.1:1"); err != nil {
				t.Fatal(err)
			}
		}
		for _, source := range []string{"cluster", "history"} {
			if got := must(job.Status(t.Context())).Tasks[0].State; got != want {
				t.Errorf("master %s: by the %s a task is %s, want %s", master, source, got, want)
			}
			job.manifest = nil
		}
	}
}
