package qualify

import (
	"cmp"
	"math"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const hour = 3600

// A testJob queues for 1000 s, launches for 60 s, and then runs its workers of 4 vcores.
type testJob struct {
	id, name, script   string
	day, workers, gpus int
	// runs is the seconds from the workers' start to their end.
	runs   float64
	usage  history.Usage
	result history.Result
}

func at(seconds float64) time.Time {
	return time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func (s testJob) summary() *history.Summary {
	zero, result := float64(s.day)*24*hour, cmp.Or(s.result, history.Succeeded)
	job := &history.Job{
		ID: s.id, Name: cmp.Or(s.name, s.id), User: "ana", Script: cmp.Or(s.script, "train.py"), Submitted: at(zero),
	}
	events := []history.Event{{Time: at(zero + 400), Kind: history.JobStarted, Job: job}}
	for index := range cmp.Or(s.workers, 2) {
		task := jobspec.TaskID{Type: jobspec.Worker, Index: index}
		events = append(events,
			history.Event{
				Time:      at(zero + 1000),
				Kind:      history.TaskAllocated,
				Task:      task,
				Container: "c",
				Resources: &jobspec.Resources{MemoryMB: 2048, VCores: 4, GPUs: s.gpus},
			},
			history.Event{Time: at(zero + 1060), Kind: history.TaskStarted, Task: task},
			history.Event{
				Time:   at(zero + 1060 + s.runs),
				Kind:   history.TaskEnded,
				Task:   task,
				Result: result,
				Exit:   &history.Exit{},
				Usage:  &s.usage,
			})
	}
	return history.Summarise(append(events,
		history.Event{Time: at(zero + 1060 + s.runs), Kind: history.JobEnded, Result: result}), nil)
}

// anHour takes 120 s to start up, waits 240 s for input, and computes for 3240 s.
func anHour(id string) testJob {
	return testJob{
		id: id, runs: hour - 60, usage: history.Usage{FirstBatchSeconds: 60, InputWaitSeconds: 240, Rows: 5000},
	}
}

// onGPUs does the same work in 600 s, of which 480 s follow its first batch.
func onGPUs(id, name string) testJob {
	return testJob{
		id:    id,
		name:  name,
		gpus:  1,
		runs:  540,
		usage: history.Usage{FirstBatchSeconds: 60, Rows: 5000, SampledGPUs: 1, GPUPercent: 50},
	}
}

// priced makes two workers cost 0.8 an hour, and 2.4 with a GPU each.
var priced = Options{Prices: Prices{VCore: 0.1, GPU: 0.8}}

func tryRanking(options Options, summaries ...*history.Summary) (*Ranking, error) {
	options.GPUsPerWorker = cmp.Or(options.GPUsPerWorker, 1)
	options.StrongSavings = cmp.Or(options.StrongSavings, DefaultStrongSavings)
	if err := options.Check(); err != nil {
		return nil, err
	}
	var jobs []Job
	for _, summary := range summaries {
		jobs = append(jobs, Measure(summary))
	}
	return Rank(jobs, options)
}

func rankSummaries(t *testing.T, options Options, summaries ...*history.Summary) (*Ranking, map[string]*app) {
	t.Helper()
	ranking, err := tryRanking(options, summaries...)
	if err != nil {
		t.Fatal(err)
	}
	apps := map[string]*app{}
	for _, a := range ranking.Apps {
		apps[a.ID] = a
	}
	return ranking, apps
}

func rank(t *testing.T, options Options, jobs ...testJob) (*Ranking, map[string]*app) {
	t.Helper()
	var summaries []*history.Summary
	for _, s := range jobs {
		summaries = append(summaries, s.summary())
	}
	return rankSummaries(t, options, summaries...)
}

func expect(t *testing.T, got *figure, want float64, basis basis) {
	t.Helper()
	if got == nil || math.Abs(got.Value-want) > 1e-6 || got.basis != basis {
		t.Errorf("got %+v, want %v %v", got, want, basis)
	}
}

func expectNone(t *testing.T, figures ...*figure) {
	t.Helper()
	for i, f := range figures {
		if f != nil {
			t.Errorf("figure %d is made up: %+v", i, f)
		}
	}
}

func expectRecommendations(t *testing.T, a *app, bySpeedup, bySavings recommendation) {
	t.Helper()
	if a.BySpeedup != bySpeedup || a.BySavings != bySavings {
		t.Errorf("%s is %s and %s, not %s and %s", a.ID, a.BySpeedup, a.BySavings, bySpeedup, bySavings)
	}
}
