package manage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestATaskIsShownSinceItsLastStart(t *testing.T) {
	job, record := scriptedJob(t, func() (standing, error) { return standing{running: true, attempt: 1}, nil })
	record(
		history.Event{Kind: history.Notice, Text: "waiting for room"},
		history.Event{Kind: history.TaskAllocated, Task: worker, Host: "a", Container: "c1"},
	)
	if status := must(job.Status(t.Context())); status.Notice != "waiting for room" ||
		status.Tasks[0].State != allocated {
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
	status := must(job.Status(t.Context()))
	want := []TaskStatus{
		{Task: worker, State: running, Host: "b", Container: "c2", Address: "b:2", Restarts: 1},
		{Task: jobspec.TaskID{Type: "worker", Index: 1}, State: waiting},
	}
	if diff := cmp.Diff(want, status.Tasks); diff != "" || status.Notice != "" || status.State != running {
		t.Errorf("got %+v\n%s", status, diff)
	}
}

func TestAMasterThatIsKilledForItsServersMemoryNamesTheirKey(t *testing.T) {
	const verdict = "Container is running 9B beyond the 'PHYSICAL' memory limit. Killing container."
	job, _ := scriptedJob(t, func() (standing, error) {
		return standing{
			result: history.Failed, attempt: 1, diagnostics: verdict + "\nDump of the process-tree for c :\n|- PID",
		}, nil
	})
	job.manifest.Spec.Types[0] = jobspec.TaskType{Name: jobspec.ParameterServer, Instances: 1, InMaster: true}
	if failure := must(job.Status(t.Context())).Failure; failure.Reason != verdict ||
		!strings.Contains(failure.Advice, "tony.ps.memory") {
		t.Errorf("got %+v", failure)
	}
}

func TestTheClusterHasTheLastWord(t *testing.T) {
	for name, c := range map[string]struct {
		recorded history.Result
		cluster  standing
		silence  error
		want     State
	}{
		"no recorded end":          {"", standing{result: history.Killed, attempt: 1}, nil, "killed"},
		"a success never reported": {history.Succeeded, standing{result: history.Failed, attempt: 1}, nil, "failed"},
		"a later attempt":          {history.Killed, standing{result: history.Failed, attempt: 2}, nil, "failed"},
		"a mere presumption": {
			history.Succeeded, standing{result: history.Failed, presumed: true}, nil, "succeeded",
		},
		"a forgotten job": {history.Succeeded, standing{}, errors.New("forgotten"), "succeeded"},
		"nobody knows":    {"", standing{}, errors.New("forgotten"), unknown},
	} {
		t.Run(name, func(t *testing.T) {
			job, record := scriptedJob(t, func() (standing, error) { return c.cluster, c.silence })
			record(history.Event{Kind: history.TaskStarted, Task: worker})
			if c.recorded != "" {
				record(history.Event{Kind: history.JobEnded, Result: c.recorded})
			}
			if status := must(job.Status(t.Context())); status.State != c.want ||
				status.hasEnded() == (status.Tasks[0].State == running) {
				t.Errorf("got %+v", status)
			}
			if _, err := os.Stat(job.folder); (err == nil) != (c.silence != nil) {
				t.Errorf("the staged files: %v", err)
			}
			// The result must outlast the cluster's memory.
			job.manifest, job.cluster = nil, silentCluster{errors.New("forgotten")}
			if status := must(job.Status(t.Context())); status.State != c.want ||
				c.recorded == "" && c.silence == nil && len(status.Tasks) != 2 {
				t.Errorf("later it is %+v", status)
			}
		})
	}
}

func TestTasksAreUnstartedUnlessAMasterMayHaveStartedThem(t *testing.T) {
	for master, want := range map[string]State{"none": unstarted, "recorded": unknown, "short-lived": unknown} {
		job, record := scriptedJob(t, func() (standing, error) {
			return standing{result: history.Killed, attempt: 1}, nil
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

func TestALocalFileMayBeAURLInAnySpelling(t *testing.T) {
	for name, want := range map[string]string{
		"": "", "a.xml": "a.xml", "file:/a": "/a", "file:///a": "/a", "file://localhost/a": "/a",
	} {
		if got := localPath(name); got != want {
			t.Errorf("%q gives %q", name, got)
		}
	}
}

func TestUsersTextCannotActOnATerminal(t *testing.T) {
	const name = "é\x1b[2J\tx\n\u009b\u202e"
	status := &Status{Overview: Overview{ID: "job", Name: name}}
	status.finish(history.Event{Result: history.Failed, Exit: &history.Exit{Stderr: []string{"\x1b[31mred"}}})
	for _, text := range []string{Table([]Overview{status.Overview}), status.String()} {
		if !strings.Contains(text, `é\x1b[2J\tx\n\u009b\u202e`) || strings.Contains(text, "\x1b") {
			t.Errorf("got %q", text)
		}
	}
}

// homeWithoutHadoop returns the folder of its histories.
func homeWithoutHadoop(t *testing.T) string {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "TONY_CONF_DIR"} {
		t.Setenv(variable, home)
	}
	return filepath.Join(home, ".treadle", "history")
}

func writeEndedJob(t *testing.T, folder string) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := history.Conclude(t.Context(), storage.New(nil), folder, history.Position{},
		history.Event{Result: history.Succeeded}); err != nil {
		t.Fatal(err)
	}
}

func list(t *testing.T, limit int) (ids []string, _ Listing) {
	finder := must(NewFinder(t.Context(), jobspec.Flags{}))
	defer finder.Close()
	listing := must(finder.List(t.Context(), limit))
	for _, job := range listing.Jobs {
		ids = append(ids, job.ID)
	}
	return ids, listing
}

func TestAListReadsOnlyTheNewestJobs(t *testing.T) {
	histories := homeWithoutHadoop(t)
	for i := 8; i <= 11; i++ {
		writeEndedJob(t, filepath.Join(histories, fmt.Sprintf("local_%d_1", i)))
	}
	if err := os.WriteFile(filepath.Join(histories, "local_8_1", "events-001-000001.jsonl"), []byte("damaged"),
		0o600); err != nil {
		t.Fatal(err)
	}
	if ids, listing := list(t, 2); strings.Join(ids, " ") != "local_11_1 local_10_1" || listing.Older != 2 ||
		listing.Problems != nil {
		t.Errorf("got %+v", listing)
	}
	if ids, listing := list(t, 9); len(ids) != 3 || len(listing.Problems) != 1 {
		t.Errorf("got %+v", listing)
	}
}

func TestPointersExpireAndNewerOnesAreIgnored(t *testing.T) {
	homeWithoutHadoop(t)
	remember := func(id string) string {
		folder := filepath.Join(t.TempDir(), id)
		writeEndedJob(t, folder)
		Remember(&staging.Manifest{
			ID: id, Spec: &jobspec.Spec{HistoryDir: "elsewhere"}, Folder: folder + "-staged", History: folder,
		})
		return filepath.Join(pointerFolder(), id)
	}
	old, long := remember("local_1_1"), time.Now().Add(-pointerLife-time.Hour)
	if err := os.Chtimes(old, long, long); err != nil {
		t.Fatal(err)
	}
	newer := remember("local_2_1")
	if _, err := os.Stat(old); err == nil {
		t.Error("an expired pointer is left")
	}
	p, _ := readPointer("local_2_1")
	p.Version++
	if err := os.WriteFile(newer, must(json.Marshal(p)), 0o600); err != nil {
		t.Fatal(err)
	}
	remember("local_3_1")
	if ids, listing := list(t, 9); strings.Join(ids, " ") != "local_3_1" || listing.Problems != nil {
		t.Errorf("got %+v", listing)
	}
}
