package profile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A task is the measurements of all of one task's runs, its runner's use included. A measurement that is nil was not
// made.
type task struct {
	Task jobspec.TaskID `json:"task"`
	// Host is that of its longest run, and Result that of its last.
	Host    string         `json:"host"`
	Result  history.Result `json:"result"`
	Runs    int            `json:"runs"`
	Seconds float64        `json:"seconds"`
	// FirstBatchSeconds is the time from the start of a run to its first batch, in the first run that had one.
	FirstBatchSeconds *float64 `json:"first_batch_seconds"`
	Rows              *float64 `json:"rows"`
	RowsPerSecond     *float64 `json:"rows_per_second"`
	InputWaitPercent  *float64 `json:"input_wait_percent"`
	Cores             *float64 `json:"cores"`
	PeakMemoryMB      *float64 `json:"peak_memory_mb"`
	GPUPercent        *float64 `json:"gpu_percent"`
	PeakGPUMemoryMB   *float64 `json:"peak_gpu_memory_mb"`
	IsStraggler       bool     `json:"straggler"`

	// feedSeconds is the time after each run's first batch, and waitSeconds the part of it spent waiting for input.
	waitSeconds, feedSeconds, gpuSeconds, busyGPUSeconds float64
	peakCores                                            float64
	peakVirtualMB                                        int64
	isSampled                                            bool
	kill                                                 killReason
	// usage and halves are of its longest run.
	usage history.Usage
	// halves are the rates in each half of the time in which it was surely taking rows. They are empty if that was too
	// short.
	halves []rates
}

// A killReason is why a task was killed, if that may have been for memory. A higher one is surer.
type killReason int

const (
	bySignal killReason = iota + 1
	forVirtualMemory
	forPhysicalMemory
)

func killReasonOf(run history.Run) killReason {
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

// measure sums up the runs of one task.
func measure(job *history.Summary, runs []history.Run) (t task, hasStarted bool) {
	var longest, counted, cpu, rows float64
	for _, run := range runs {
		if run.Started.IsZero() {
			continue
		}
		seconds := max(cmp.Or(run.Ended, job.Until).Sub(run.Started).Seconds(), 0)
		usage := run.Usage
		t.Task, t.Result = run.Task, run.Result
		t.Runs++
		t.Seconds += seconds
		t.kill = max(t.kill, killReasonOf(run))
		if seconds >= longest {
			longest = seconds
			t.Host = run.Host
			t.usage = usage
			t.halves = halvesOf(run.Points)
		}
		if usage == (history.Usage{}) {
			continue
		}
		if len(run.Points) > 0 && run.Exit == nil { // what it used after its last sample is not known
			seconds = run.Points[len(run.Points)-1].Seconds
		}
		counted += seconds
		cpu = cpu + usage.CPUSeconds + usage.RunnerCPUSeconds
		t.isSampled = t.isSampled || len(run.Points) > 0
		t.PeakMemoryMB = higher(t.PeakMemoryMB, new(float64(usage.PeakMemoryMB+usage.RunnerPeakMemoryMB)))
		t.peakCores = max(t.peakCores, peakCores(run.Points))
		t.peakVirtualMB = max(t.peakVirtualMB, usage.PeakVirtualMB)
		if usage.FirstBatchSeconds > 0 {
			feedSeconds := max(seconds-usage.FirstBatchSeconds, 0)
			rows += float64(usage.Rows)
			t.Rows = &rows
			t.feedSeconds += feedSeconds
			t.waitSeconds += min(usage.InputWaitSeconds, feedSeconds)
			t.FirstBatchSeconds = cmp.Or(t.FirstBatchSeconds, &usage.FirstBatchSeconds)
		}
		if held := float64(usage.SampledGPUs) * seconds; held > 0 {
			t.gpuSeconds += held
			t.busyGPUSeconds += held * usage.GPUPercent / 100
			t.PeakGPUMemoryMB = higher(t.PeakGPUMemoryMB, new(float64(usage.PeakGPUMemoryMB)))
		}
	}
	t.RowsPerSecond = ratio(rows, t.feedSeconds)
	t.InputWaitPercent = ratio(100*t.waitSeconds, t.feedSeconds)
	t.Cores = ratio(cpu, counted)
	t.GPUPercent = ratio(100*t.busyGPUSeconds, t.gpuSeconds)
	return t, t.Runs > 0
}

// rates are per second, between two samples.
type rates struct{ rows, cores, gpu, wait float64 }

func between(from, to history.Point) rates {
	seconds := to.Seconds - from.Seconds
	return rates{
		rows:  (to.Rows - from.Rows) / seconds,
		cores: (to.CPUSeconds - from.CPUSeconds) / seconds,
		gpu:   (to.GPUSeconds - from.GPUSeconds) / seconds,
		wait:  (to.InputWaitSeconds - from.InputWaitSeconds) / seconds,
	}
}

// minMeasuredSeconds is the least time from which anything is concluded.
const minMeasuredSeconds = 3

// halvesOf returns the rates in each half of a run. It leaves out start-up, and what follows the last row, such as a
// chief's export of the model.
func halvesOf(points []history.Point) []rates {
	first := slices.IndexFunc(points, func(p history.Point) bool { return p.Rows > 0 })
	if first < 0 {
		return nil
	}
	last := slices.IndexFunc(points, func(p history.Point) bool { return p.Rows >= points[len(points)-1].Rows }) - 1
	if last < first+2 || points[last].Seconds-points[first].Seconds < minMeasuredSeconds {
		return nil
	}
	middle := (first + last) / 2
	return []rates{between(points[first], points[middle]), between(points[middle], points[last])}
}

func peakCores(points []history.Point) (most float64) {
	var before history.Point
	for _, point := range points {
		if point.Seconds-before.Seconds >= 1 { // over a shorter time, the CPU clock's ticks would show
			most = max(most, between(before, point).cores)
			before = point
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
