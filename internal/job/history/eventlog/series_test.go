package eventlog

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const week = 7 * 24 * time.Hour

func worker(index int) jobspec.TaskID { return jobspec.TaskID{Type: jobspec.Worker, Index: index} }

func steadyPoint(seconds float64) history.Point {
	return history.Point{
		Seconds:          seconds,
		CPUSeconds:       1.731 * seconds,
		MemoryMB:         9000,
		GPUSeconds:       0.817 * seconds,
		GPUMemoryMB:      15000,
		Rows:             123456 * seconds,
		InputWaitSeconds: 0.013 * seconds,
	}
}

func TestAWeekOfOutputAndWarningsIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("a week of timers is slow under the race detector")
	}
	synctest.Test(t, func(t *testing.T) {
		const outputBudget = 1 << 20
		folder, log, series := t.TempDir(), NewLog(1), new(history.Series)
		archiver := NewArchiver(log, series, store, folder, outputBudget)
		ctx, stop := context.WithCancel(t.Context())
		go archiver.Run(ctx, func(err error) { t.Error(err) })
		for began := time.Now(); time.Since(began) < week; time.Sleep(time.Minute) {
			log.Append(line(strings.Repeat("x", 500)),
				history.Event{Kind: history.Warning, Text: strings.Repeat("y", 1000)})
			if time.Since(began)%time.Hour == 0 {
				series.Add(history.RunID{Task: worker(0)}, history.Usage{}, steadyPoint(time.Since(began).Seconds()+1))
			}
		}
		stop()
		synctest.Wait()
		log.Append(history.Event{Kind: history.Warning, Text: "the last"}, history.Event{Kind: history.JobEnded})
		if err := archiver.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		var bytes int64
		files := must(store.List(t.Context(), folder))
		for _, file := range files {
			bytes += file.Size
		}
		if len(files) > 2000 || bytes > outputBudget+messageBytes+256<<10 {
			t.Errorf("it has %d bytes in %d files", bytes, len(files))
		}
		if events := readNew(t, NewReader(store, folder)); events[len(events)-2].Text != "the last" {
			t.Errorf("it ends with %+v", events[len(events)-2:])
		}
	})
}

func TestTheNextMasterCarriesTheSeriesOnInOneFile(t *testing.T) {
	folder, run := t.TempDir(), history.RunID{Task: worker(0)}
	for attempt := 1; attempt <= 3; attempt++ {
		log, series := NewLog(attempt), new(history.Series)
		archiver := NewArchiver(log, series, store, folder, 1<<20)
		if earlier := must(archiver.LoadEarlier(t.Context())); len(earlier) != attempt-1 {
			t.Errorf("attempt %d inherits %d events", attempt, len(earlier))
		}
		log.Append(history.Event{Kind: history.TaskAdopted, Task: run.Task, Time: time.Unix(1, 0)})
		series.Add(run, history.Usage{Rows: uint64(attempt)}, history.Point{Seconds: float64(attempt)})
		if err := archiver.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	got := must(Load(t.Context(), store, folder)).Runs[0]
	if diff := cmp.Diff([]history.Point{{Seconds: 1}, {Seconds: 2}, {Seconds: 3}}, got.Points); diff != "" ||
		got.Usage.Rows != 3 {
		t.Error(got.Usage, diff)
	}
	if files := must(filepath.Glob(folder + "/series-*")); len(files) != 1 {
		t.Errorf("there are %v", files)
	}
}

// testdata/series-v1 was written by a real job. It must open whole in every release.
func TestSeriesVersion1OpensWhole(t *testing.T) {
	folder := must(filepath.Abs("../testdata/series-v1"))
	var series history.Series
	must(loadSeries(t.Context(), store, folder, &series))
	checkNothingIsLost(t, folder, string(must(encodeLines(seriesFormat, series.Tracks())))+
		string(must(encodeLines(eventFormat, readNew(t, NewReader(store, folder))))))

	summary := must(Load(t.Context(), store, folder))
	if summary.State != "succeeded" || len(summary.Runs) != 4 || summary.FirstFailure.Task != worker(1) {
		t.Fatalf("got %+v", summary)
	}
	for _, run := range summary.Runs {
		if last := run.Points[len(run.Points)-1]; last.Rows == 0 || last.Rows != float64(run.Usage.Rows) ||
			last.GPUSeconds == 0 {
			t.Errorf("%v ends with %+v", run.RunID, last)
		}
	}
}

func TestAHistoryThatIsCutAnywhereOpens(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../testdata/series-v1")); err != nil {
		t.Fatal(err)
	}
	for _, name := range must(filepath.Glob(folder + "/*")) {
		whole := must(os.ReadFile(name))
		for length := 0; length < len(whole); length += 29 {
			cut := slices.Concat(whole[:length], make([]byte, length%2*100)) // some file systems leave zeros
			if err := os.WriteFile(name, cut, 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := Load(t.Context(), store, folder); err != nil {
				t.Fatalf("with %d bytes: %v", length, err)
			}
			kind := map[bool]format{
				true: seriesFormat, false: eventFormat,
			}[strings.HasPrefix(filepath.Base(name), seriesStream)]
			if lines, want := must(decodeLines[any](kind, cut)), strings.Count(string(cut), "\n")-1; len(lines) < want {
				t.Fatalf("%d bytes of %s give %d lines of %d", length, name, len(lines), want)
			}
		}
		if err := os.WriteFile(name, whole, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDamagedSamplesHideNothingElse(t *testing.T) {
	folder := t.TempDir()
	err := errors.Join(os.CopyFS(folder, os.DirFS("../testdata/v1")),
		os.WriteFile(folder+"/series-001-000001.jsonl", []byte("damaged\n"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	summary := must(Load(t.Context(), store, folder))
	if last := summary.Messages[len(summary.Messages)-1]; summary.FirstFailure == nil ||
		!strings.Contains(last.Text, "series-001-000001.jsonl") {
		t.Errorf("got %+v", summary)
	}
}
