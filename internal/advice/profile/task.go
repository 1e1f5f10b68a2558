package profile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A task is measured over all its runs, and with its runner. A measurement that is nil was not made.
type task struct {
	Task jobspec.TaskID `json:"task"`
	// Host is that of its longest run, and Result that of its last.
	Host    string         `json:"host"`
	Result  history.Result `json:"result"`
	Runs    int            `json:"runs"`
	Seconds float64        `json:"seconds"`
	// FirstBatchSeconds follow its first start.
	FirstBatchSeconds *float64 `json:"first_batch_seconds"`
	Rows              *float64 `json:"rows"`
	RowsPerSecond     *float64 `json:"rows_per_second"`
	InputWaitPercent  *float64 `json:"input_wait_percent"`
	Cores             *float64 `json:"cores"`
	PeakMemoryMB      *float64 `json:"peak_memory_mb"`
	GPUPercent        *float64 `json:"gpu_percent"`
	PeakGPUMemoryMB   *float64 `json:"peak_gpu_memory_mb"`
	IsStraggler       bool     `json:"straggler"`

	// waited is part of fed, the time after first batches.
	waited, fed, gpuSeconds, busyGPUSeconds float64
	peakCores                               float64
	peakVirtualMB                           int64
	isSampled                               bool
	kill                                    kill
	// usage and halves are of its longest run.
	usage history.Usage
	// halves divide the time in which it was surely taking rows. They are empty if that was too short.
	halves []stretch
}

// A kill is how a task came to be killed, if that may have been for memory.
type kill int

const (
	bySignal kill = iota + 1
	forVirtualMemory
	forPhysicalMemory
)

func killOf(run history.Run) kill {
	const sigkill = 137
	switch {
	case strings.Contains(run.Cause, "physical memory limit"):
		return forPhysicalMemory
	case strings.Contains(run.Cause, "virtual memory limit"):
		return forVirtualMemory
	case run.Result == history.Failed && run.Exit != nil && run.Exit.Code == sigkill:
		return bySignal
	}
	return 0
}

func measure(job *history.Summary, runs []history.Run) (t task, hasStarted bool) {
	var longest, counted, cpu, rows float64
	for _, run := range runs {
		if run.Started.IsZero() {
			continue
		}
		seconds, usage := max(cmp.Or(run.Ended, job.Until).Sub(run.Started).Seconds(), 0), run.Usage
		t.Task, t.Result, t.Runs, t.Seconds, t.kill = run.Task, run.Result, t.Runs+1, t.Seconds+seconds,
			max(t.kill, killOf(run))
		if seconds >= longest {
			longest, t.Host, t.usage, t.halves = seconds, run.Host, usage, halvesOf(run.Points)
		}
		if usage == (history.Usage{}) {
			continue
		}
		if len(run.Points) > 0 && run.Exit == nil { // what it used after its last sample is not known
			seconds = run.Points[len(run.Points)-1].Seconds
		}
		counted, cpu, t.isSampled = counted+seconds, cpu+usage.CPUSeconds+usage.RunnerCPUSeconds, t.isSampled ||
			len(run.Points) > 0
		t.PeakMemoryMB = higher(t.PeakMemoryMB, new(float64(usage.PeakMemoryMB+usage.RunnerPeakMemoryMB)))
		t.peakCores, t.peakVirtualMB = max(t.peakCores, peakCores(run.Points)),
			max(t.peakVirtualMB, usage.PeakVirtualMB)
		if usage.FirstBatchSeconds > 0 {
			fed := max(seconds-usage.FirstBatchSeconds, 0)
			rows, t.fed, t.waited = rows+float64(usage.Rows), t.fed+fed, t.waited+min(usage.InputWaitSeconds, fed)
			t.FirstBatchSeconds, t.Rows = cmp.Or(t.FirstBatchSeconds, &usage.FirstBatchSeconds), &rows
		}
		if held := float64(usage.SampledGPUs) * seconds; held > 0 {
			t.gpuSeconds, t.busyGPUSeconds = t.gpuSeconds+held, t.busyGPUSeconds+held*usage.GPUPercent/100
			t.PeakGPUMemoryMB = higher(t.PeakGPUMemoryMB, new(float64(usage.PeakGPUMemoryMB)))
		}
	}
	t.RowsPerSecond, t.InputWaitPercent = ratio(rows, t.fed), ratio(100*t.waited, t.fed)
	t.Cores, t.GPUPercent = ratio(cpu, counted), ratio(100*t.busyGPUSeconds, t.gpuSeconds)
	return t, t.Runs > 0
}

// A stretch has the rates between two samples, each for a second.
type stretch struct{ rows, cores, gpu, wait float64 }

func between(from, to history.Point) stretch {
	seconds := to.Seconds - from.Seconds
	return stretch{
		(to.Rows - from.Rows) / seconds, (to.CPUSeconds - from.CPUSeconds) / seconds,
		(to.GPUSeconds - from.GPUSeconds) / seconds, (to.InputWaitSeconds - from.InputWaitSeconds) / seconds,
	}
}

// shortestSeconds is the least time from which anything is concluded.
const shortestSeconds = 3

// halvesOf leaves out start-up, and what follows the last row, such as a chief's export of the model.
func halvesOf(points []history.Point) []stretch {
	first := slices.IndexFunc(points, func(p history.Point) bool { return p.Rows > 0 })
	if first < 0 {
		return nil
	}
	last := slices.IndexFunc(points, func(p history.Point) bool { return p.Rows >= points[len(points)-1].Rows }) - 1
	if last < first+2 || points[last].Seconds-points[first].Seconds < shortestSeconds {
		return nil
	}
	middle := (first + last) / 2
	return []stretch{between(points[first], points[middle]), between(points[middle], points[last])}
}

func peakCores(points []history.Point) (most float64) {
	var before history.Point
	for _, point := range points {
		if point.Seconds-before.Seconds >= 1 { // over less, the clock's ticks would show
			most, before = max(most, between(before, point).cores), point
		}
	}
	return most
}

func ratio(part, whole float64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(part / whole)
}

func higher(a, b *float64) *float64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}
