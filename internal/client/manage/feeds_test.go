package manage

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

func TestFeedsAreAListEvenIfThereAreNone(t *testing.T) {
	for _, cluster := range []appStatus{{}, {running: true}, {result: history.Killed}} {
		job, _ := scriptedJob(t, func() (appStatus, error) { return cluster, nil })
		if text := string(must(json.Marshal(must(job.Status(t.Context()))))); !strings.Contains(text, `"feeds":[]`) {
			t.Errorf("got %s", text)
		}
	}
}

func TestAccountsComeFromTheMasterOrElseFromTheHistory(t *testing.T) {
	cluster := appStatus{running: true, attempt: 1}
	job, _ := scriptedJob(t, func() (appStatus, error) { return cluster, nil })
	expect := func(when string, want []account.Feed) {
		if diff := cmp.Diff(want, must(job.Status(t.Context())).Feeds); diff != "" {
			t.Errorf("%s: %s", when, diff)
		}
	}
	stored, live := []account.Feed{{Name: "train", Rows: 1}}, []account.Feed{{Name: "train", Rows: 2}}
	archiver := eventlog.NewArchiver(eventlog.NewLog(1), new(history.Series), job.store, job.history, 1<<20)
	archiver.Accounts = func() []account.Feed { return stored }
	must(0, archiver.Flush(t.Context()))

	job.manifest.Key = control.NewKey()
	server := must(control.Listen(t.Context(), job.manifest.Key, "127.0.0.1", jobspec.PortRange{}))
	defer server.Close()
	control.Handle(server, control.Events, func(context.Context, control.Nothing) ([]history.Event, error) {
		return []history.Event{{Kind: history.JobStarted}}, nil
	})
	control.Handle(server, control.Accounts, func(context.Context, control.Nothing) ([]account.Feed, error) {
		return live, nil
	})
	go server.Serve() //nolint:errcheck // it ends with Close
	must(0, job.manifest.PublishAddress(t.Context(), job.store, server.Address()))
	job = must(New(job.manifest, job.store, job.cluster))
	defer job.Close()
	expect("with a master", live)
	server.Close()
	expect("without a master", stored)
	cluster = appStatus{result: history.Failed, attempt: 1}
	expect("at the end", stored)
	job.manifest = nil
	expect("afterwards", stored)
}

func TestTheSummarySaysOnceWhichRowsCameAgainOrNeverCame(t *testing.T) {
	const again = "800 rows of train came again, since worker:1 failed"
	const never = "about 19,000 rows of train never came, since worker:0 failed"
	feeds := []account.Feed{{Name: "clean", Rows: 5}, {
		Name: "train", RepeatedRows: 800, UndeliveredRows: 19000,
		Repeated:    []account.Cause{{Rows: 800, Text: "worker:1 failed"}},
		Undelivered: []account.Cause{{Rows: 19000, Text: "worker:0 failed", IsFailure: true}},
	}}
	shortfall := partcount.Shortfall{Folder: "/out", MissingParts: 2}
	for want, end := range map[string]history.Event{
		"treadle: job succeeded\n": {Result: history.Succeeded, Feeds: feeds[:1]},
		"treadle: " + again + "\ntreadle: " + never + "\ntreadle: job succeeded\n": {Result: history.Succeeded, Feeds: feeds},
		"treadle: " + again + "\ntreadle: job failed: " + never + "\n":             {Result: history.Failed, Text: never, Feeds: feeds},
		"treadle: " + again + "\ntreadle: job failed: incomplete\n  " + shortfall.String() + "\n  " + never + "\n": {
			Result: history.Failed, Text: "incomplete", Feeds: feeds, Shortfalls: []partcount.Shortfall{shortfall},
		},
	} {
		var shown strings.Builder
		terminal.NewPrinter(io.Discard, &shown).PrintSummary(terminal.Summary("job", end, 0), end.Feeds)
		if diff := cmp.Diff(want, shown.String()); diff != "" {
			t.Error(diff)
		}
	}
}
