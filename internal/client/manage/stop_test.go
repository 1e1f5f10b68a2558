package manage

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
)

func TestAStopWithoutAMasterIsLeftForOneAndSaysWhatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		job, record := scriptedJob(t, func() (appStatus, error) {
			switch passed := time.Since(started); {
			case passed < 20*time.Second:
				return appStatus{diagnostics: "the queue is full"}, nil
			case passed < time.Minute:
				return appStatus{running: true, attempt: 1}, nil
			}
			return appStatus{result: history.Succeeded, attempt: 1}, nil
		})
		record(history.Event{Kind: history.TaskStarted, Task: worker})
		var said strings.Builder
		if _, err := job.Stop(t.Context(), terminal.NewPrinter(&said, &said), false, 0); err != nil {
			t.Fatal(err)
		}
		if status := must(job.Status(t.Context())); status.State != waiting || !status.Stopping {
			t.Errorf("got %+v", status)
		}
		result, err := job.Stop(t.Context(), terminal.NewPrinter(&said, &said), true, 0)
		if result != history.Succeeded || err != nil {
			t.Errorf("got %q, %v", result, err)
		}
		for _, want := range []string{
			"no application master answers", "already stopping", "the queue is full", "still running: worker:0;",
			"`treadle kill job`", "job succeeded",
		} {
			if !strings.Contains(said.String(), want) {
				t.Errorf("%q is not in:\n%s", want, &said)
			}
		}
	})
}
