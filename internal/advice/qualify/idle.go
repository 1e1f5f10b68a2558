package qualify

import (
	"cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
)

// gpuUse is in GPU-hours. What is neither idle nor unknown was busy.
type gpuUse struct {
	isGranted           bool
	held, idle, unknown float64
	// beforeStart is the part of idle in which the task's command had not started.
	beforeStart float64
}

func measureGPUs(s *history.Summary) (use gpuUse) {
	for _, run := range s.Runs {
		if run.Resources.GPUs == 0 {
			continue
		}
		cards, end := float64(run.Resources.GPUs), cmp.Or(run.Ended, s.Until)
		waiting := span{run.Allocated, cmp.Or(run.Started, end)}
		running := span{waiting.end, end}
		sampledHours := sampledSeconds(run, running.seconds()) / 3600
		sampled := float64(min(run.Usage.SampledGPUs, run.Resources.GPUs)) * sampledHours
		use.isGranted = true
		use.held += cards * (waiting.hours() + running.hours())
		use.beforeStart += cards * waiting.hours()
		use.idle += cards*waiting.hours() + sampled*(1-min(run.Usage.GPUPercent, 100)/100)
		use.unknown += cards*running.hours() - sampled
	}
	return use
}

// sampledSeconds is how much of a run its mean GPU use covers. That may be less than all, since a driver may stop
// answering, and a runner that is lost sends no last report.
func sampledSeconds(run history.Run, ran float64) float64 {
	if len(run.Points) == 0 {
		return ran
	}
	last, covered := run.Points[len(run.Points)-1], ran
	switch {
	case last.GPUSeconds >= 1 && run.Usage.GPUPercent > 0: // less is too coarsely rounded to divide
		covered = 100 * last.GPUSeconds / run.Usage.GPUPercent
	case run.Exit == nil:
		covered = last.Seconds
	}
	// The last point is a few samples behind even when all is well.
	const lagSeconds, lagShare = 30, 0.01
	if ran-covered < max(lagSeconds, lagShare*ran) {
		return ran
	}
	return covered
}

func (u *gpuUse) add(other gpuUse) {
	u.isGranted = u.isGranted || other.isGranted
	u.held += other.held
	u.idle += other.idle
	u.unknown += other.unknown
	u.beforeStart += other.beforeStart
}

// idleFigures are what is reported of the GPUs that were granted.
type idleFigures struct {
	GPUHours         *figure `json:"gpu_hours"`
	IdleHours        *figure `json:"idle_gpu_hours"`
	IdlePercent      *figure `json:"idle_gpu_percent"`
	BeforeStartHours *figure `json:"idle_before_start_gpu_hours"`
	UnknownHours     *figure `json:"unsampled_gpu_hours"`
	IdleCost         *figure `json:"idle_gpu_cost"`
}

func (u gpuUse) report(prices Prices) (i idleFigures) {
	if !u.isGranted {
		return i
	}
	idle := measured
	if u.unknown > 0 {
		idle = atLeast
	}
	i.GPUHours = measured.of(u.held)
	i.BeforeStartHours = measured.of(u.beforeStart)
	i.UnknownHours = measured.of(u.unknown)
	i.IdleHours = idle.of(u.idle)
	i.IdlePercent = idle.of(100 * u.idle / u.held)
	if prices.GPU > 0 {
		i.IdleCost = idle.of(prices.onGPUs(resourceHours{gpus: u.idle}))
	}
	return i
}
