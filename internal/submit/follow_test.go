package submit

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A scriptedCluster runs a job whose master never publishes an address.
type scriptedCluster struct {
	cluster
	now    func() status
	killed chan struct{}
}

func (c scriptedCluster) status(context.Context) (status, error) {
	select {
	case <-c.killed:
		return status{result: history.Killed}, nil
	default:
		return c.now(), nil
	}
}

func (c scriptedCluster) kill(context.Context) error {
	close(c.killed)
	return nil
}

func manifestIn(t *testing.T) *staging.Manifest {
	return &staging.Manifest{ID: "job", Spec: &jobspec.Spec{}, Folder: t.TempDir(), History: t.TempDir()}
}

func TestAClientThatCannotReachTheMasterFollowsTheClusterAndTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		manifest, store, log := manifestIn(t), storage.New(nil), history.NewLog(1)
		archiver := history.NewArchiver(log, store, manifest.History, 1<<20)
		task := jobspec.TaskID{Type: "worker"}
		record := func(events ...history.Event) {
			log.Append(events...)
			if err := archiver.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		record(history.Event{Kind: history.Output, Task: task, Stream: history.Stdout, Text: "early"})
		var stdout, stderr strings.Builder
		started := time.Now()
		target := scriptedCluster{now: func() status {
			if stdout.Len() == 0 && time.Since(started) < time.Hour {
				return status{running: true}
			}
			record(history.Event{Kind: history.Output, Task: task, Stream: history.Stdout, Text: fmt.Sprint("seen live: ", stdout.Len() > 0)},
				history.Event{Kind: history.JobEnded, Result: history.Failed, Text: "worker:0 failed", Exit: &history.Exit{Stderr: []string{"ValueError"}}})
			return status{result: history.Failed, diagnostics: "the cluster's words"}
		}}
		result, err := follow(t.Context(), target, manifest, store, &terminal{stdout: &stdout, stderr: &stderr})
		if result != history.Failed || err != nil || stdout.String() != "[worker:0] early\n[worker:0] seen live: true\n" {
			t.Errorf("got %s, %v, %q", result, err, stdout.String())
		}
		if shown := stderr.String(); !strings.Contains(shown, "cannot reach the application master") || !strings.HasSuffix(shown, "of its stderr:\n  ValueError\n") {
			t.Errorf("got %s", shown)
		}
	})
}

func TestAnInterruptedClientKillsAJobThatHasNoMasterYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var shown strings.Builder
		manifest := manifestIn(t)
		target := scriptedCluster{now: func() status { return status{diagnostics: "The queue is full."} }, killed: make(chan struct{})}
		result, err := follow(ctx, target, manifest, storage.New(nil), &terminal{stdout: &shown, stderr: &shown})
		synctest.Wait()
		if stored, _ := history.NewReader(storage.New(nil), manifest.History).ReadNew(t.Context()); len(stored) != 1 || stored[0].Result != history.Killed {
			t.Errorf("the history is %v", stored)
		}
		if result != history.Killed || err != nil || strings.Count(shown.String(), "The queue is full.") != 1 {
			t.Errorf("got %s, %v:\n%s", result, err, shown.String())
		}
	})
}

func TestAGapInTheOutputIsPointedOut(t *testing.T) {
	var shown strings.Builder
	f := follower{terminal: &terminal{stdout: &shown, stderr: &shown}}
	for _, sequence := range []int64{1, 2, 2, 9} {
		f.show([]history.Event{{Position: history.Position{Attempt: 1, Sequence: sequence}, Kind: history.Output, Task: jobspec.TaskID{Type: "w"}}})
	}
	if want := "[w:0] \n[w:0] \ntreadle: 6 lines of output ran too far ahead of this terminal to be shown\n[w:0] \n"; shown.String() != want {
		t.Errorf("got %q", shown.String())
	}
}
