package profile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

var epoch = time.Unix(1_700_000_000, 0)

// A worker has its first batch after two seconds, and then keeps to its rates, which are per second.
type worker struct {
	seconds, rows, cores, gpu, wait float64
	// idleTail is how long it runs on after its last row.
	idleTail float64
	peakMB   int64
	change   func(*history.Run)
}

var healthy = worker{seconds: 100, rows: 1000, cores: 1, peakMB: 1400}

func (w worker) but(change func(*worker)) worker {
	change(&w)
	return w
}

func (w worker) run(index int, size jobspec.Resources) history.Run {
	run := history.Run{
		RunID: history.RunID{Task: jobspec.TaskID{Type: jobspec.Worker, Index: index}}, Host: fmt.Sprint("node", index),
		Resources: size,
		Started:   epoch, Ended: epoch.Add(time.Duration(w.seconds+w.idleTail) * time.Second),
		Result: history.Succeeded,
		Exit:   &history.Exit{},
	}
	var last history.Point
	for second := 1.0; second <= w.seconds+w.idleTail; second++ {
		feedSeconds := max(min(second, w.seconds)-2, 0)
		last = history.Point{
			Seconds:          second,
			CPUSeconds:       second * w.cores,
			GPUSeconds:       second * w.gpu,
			Rows:             feedSeconds * w.rows,
			InputWaitSeconds: feedSeconds * w.wait,
		}
		run.Points = append(run.Points, last)
	}
	run.Usage = history.Usage{
		PeakMemoryMB: w.peakMB - 100, RunnerPeakMemoryMB: 100, CPUSeconds: last.CPUSeconds, Rows: uint64(last.Rows),
		InputWaitSeconds: last.InputWaitSeconds,
		SampledGPUs:      size.GPUs, GPUPercent: 100 * w.gpu,
	}
	if w.rows > 0 {
		run.Usage.FirstBatchSeconds = 2
	}
	if w.change != nil {
		w.change(&run)
	}
	return run
}

func sized(gigabytes int64, vcores, gpus int) jobspec.Resources {
	return jobspec.Resources{MemoryMB: gigabytes << 10, VCores: vcores, GPUs: gpus}
}

var usual = sized(2, 1, 0)

func jobOf(size jobspec.Resources, workers ...worker) *history.Summary {
	job := &history.Summary{State: string(history.Succeeded), Job: history.Job{
		ID: "application_1_0001", Instances: map[string]int{jobspec.Worker: len(workers)}, Master: sized(1, 1, 0),
		Types: []history.TaskType{{Name: jobspec.Worker, Resources: size, Role: jobspec.Tracked}},
	}}
	for index, each := range workers {
		job.Runs = append(job.Runs, each.run(index, size))
		if job.Runs[index].Result == history.Failed {
			job.State = string(history.Failed)
		}
	}
	return job
}

func nodesOf(count int, size jobspec.Resources) *Hardware {
	h := &Hardware{Pools: []pool{{Count: count, Size: size}}, CountsCores: true}
	h.configure(nil)
	return h
}

// A testCase wants these findings and then these settings, with spaces between them, and the text says in its report.
type testCase struct {
	job        *history.Summary
	hardware   *Hardware
	want, says string
}

func runCases(t *testing.T, cases map[string]testCase) {
	t.Helper()
	for name, each := range cases {
		p := Of(each.job, each.hardware)
		var got []string
		for _, found := range p.Findings {
			got = append(got, string(found.Kind))
		}
		for _, advised := range p.Settings {
			got = append(got, advised.Key+"="+advised.Value)
		}
		text := Document([]*Profile{p}, each.hardware).Text()
		unwrapped := strings.Join(strings.Fields(strings.ReplaceAll(text, "\n| ", " ")), " ")
		if strings.Join(got, " ") != each.want || !strings.Contains(unwrapped, each.says) {
			t.Errorf("%s: got %q, but want %q and %q:\n%s", name, got, each.want, each.says, text)
		}
	}
}
