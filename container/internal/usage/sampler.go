// Package usage turns readings of a task's counters into the activity that its heartbeat reports: what
// the task has used, and for how long it has been quiet or idle.
package usage

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/container/internal/proc"
	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// A task that waits still polls and keeps its connections alive. Below these rates it counts as idle.
const (
	busyCoreShare      = 0.05
	busyBytesPerSecond = 256 << 10
	busyGPUPercent     = 5
)

// A Reading is a task's counters at one time.
type Reading struct {
	At time.Time
	proc.TaskUsage
	// Printed grows whenever the task prints.
	Printed uint64
	Feeds   feed.Activity
	GPUs    []gpu.Sample
	Runner  proc.RunnerUsage
	// Failing says that the main thread of one of the task's Python processes has failed.
	Failing bool
}

// A Sampler turns readings into what the master needs to know.
type Sampler struct {
	first, last            Reading
	lastProgress, lastBusy time.Time
	activity               control.Activity
	// gpuTime is the seconds that are covered by samples with a known GPU utilization.
	gpuTime float64
}

// NewSampler starts a run's samples. The runner's usage so far is not charged to the run.
func NewSampler(start time.Time, runner proc.RunnerUsage) *Sampler {
	first := Reading{At: start, Runner: runner}
	return &Sampler{first: first, last: first, lastProgress: start, lastBusy: start}
}

// Add takes the next reading, and returns the run's activity so far.
func (s *Sampler) Add(now Reading) control.Activity {
	usage, seconds := &s.activity.Usage, now.At.Sub(s.last.At).Seconds()
	// A sum falls when a process has ended, which is a sign of life too.
	computed := (now.CPU - s.last.CPU).Abs().Seconds()
	transferred := math.Abs(float64(now.Transferred - s.last.Transferred))
	busy := computed > busyCoreShare*seconds || transferred > busyBytesPerSecond*seconds
	usage.CPUSeconds += max(now.CPU-s.last.CPU, 0).Seconds()
	usage.PeakMemoryMB = max(usage.PeakMemoryMB, now.Resident>>20)
	usage.PeakVirtualMB = max(usage.PeakVirtualMB, (now.Virtual+now.Runner.Virtual)>>20)
	s.activity.Latest.MemoryMB = float64((now.Resident + now.Runner.Resident) >> 20)
	busy = s.countGPUs(now.GPUs, seconds) || busy
	// The time spent waiting for files or for statistics must not count against the task once they have come.
	isWaiting := now.Feeds.Watching || now.Feeds.Summarizing
	if now.Printed != s.last.Printed || now.Feeds.Batches != s.last.Feeds.Batches || isWaiting {
		s.lastProgress, busy = now.At, true
	}
	// Stopping a failing task as idle would hide its failure.
	if busy || now.Failing {
		s.lastBusy = now.At
	}
	s.activity.Quiet, s.activity.Idle = now.At.Sub(s.lastProgress), now.At.Sub(s.lastBusy)
	s.advance(now)
	return s.activity
}

func (s *Sampler) countGPUs(cards []gpu.Sample, seconds float64) (busy bool) {
	usage, point := &s.activity.Usage, &s.activity.Latest
	var known, percents int
	var fullest int64
	for _, card := range cards {
		if card.Utilization != gpu.Unknown {
			known++
			percents += card.Utilization
		}
		fullest = max(fullest, card.MemoryUsed>>20)
		busy = busy || card.Utilization >= busyGPUPercent
	}
	usage.PeakGPUMemoryMB, point.GPUMemoryMB = max(usage.PeakGPUMemoryMB, fullest), float64(fullest)
	if known > 0 && seconds > 0 {
		s.gpuTime += seconds
		point.GPUSeconds += seconds * float64(percents) / float64(100*known)
		usage.GPUPercent, usage.SampledGPUs = 100*point.GPUSeconds/s.gpuTime, max(usage.SampledGPUs, known)
	}
	return busy
}

// advance records the runner's own usage and its feeds' counters, and makes now the last reading.
func (s *Sampler) advance(now Reading) {
	activity, usage, feeds := &s.activity, &s.activity.Usage, now.Feeds
	activity.Batches, activity.Watching = feeds.SharedBatches, feeds.Watching
	activity.OpenFeeds, activity.EndedFeeds = feeds.Open, feeds.Ended
	usage.RunnerCPUSeconds = (now.Runner.CPU - s.first.Runner.CPU).Seconds()
	// The kernel's peak may be of the runner's start, or of an earlier run.
	usage.RunnerPeakMemoryMB = max(usage.RunnerPeakMemoryMB, now.Runner.Resident>>20)
	if now.Runner.Peak > s.first.Runner.Peak {
		usage.RunnerPeakMemoryMB = now.Runner.Peak >> 20
	}
	usage.Rows, usage.Watches = feeds.Rows, feeds.HasWatched
	usage.FeedBottleneck, usage.FeedAdvice = feeds.Bottleneck.Stage, feeds.Bottleneck.Recommendation
	usage.FeedRecommendation, usage.FeedWidth = feeds.Bottleneck.Kind, feeds.Bottleneck.Width
	if !feeds.FirstBatch.IsZero() {
		// The command starts just before the sampler does, and 0 would mean that there was no batch.
		usage.FirstBatchSeconds = max(feeds.FirstBatch.Sub(s.first.At), time.Millisecond).Seconds()
		usage.FirstWaitSeconds = min(feeds.FirstWait.Seconds(), usage.FirstBatchSeconds)
		forInput, forPeers := waits(s.last, now)
		usage.InputWaitSeconds += forInput.Seconds()
		usage.PeerWaitSeconds += forPeers.Seconds()
	}
	point := &activity.Latest
	point.Seconds = now.At.Sub(s.first.At).Seconds()
	point.CPUSeconds = usage.CPUSeconds + usage.RunnerCPUSeconds
	point.Rows = float64(usage.Rows)
	point.InputWaitSeconds = usage.InputWaitSeconds
	s.last = now
}

// waits divides what the task has waited between two readings, of which the later has seen a batch. A
// faster feed would save only the first part.
func waits(last, now Reading) (forInput, forPeers time.Duration) {
	// Several feeds may wait at once.
	waited := max(min(now.Feeds.Waited-last.Feeds.Waited, now.At.Sub(last.At), now.At.Sub(now.Feeds.FirstBatch)), 0)
	forPeers = min(waited, now.Feeds.HeldUp-last.Feeds.HeldUp)
	return waited - forPeers, forPeers
}

// Finish adds what the kernel has counted, which covers the time after the last sample.
func (s *Sampler) Finish(now Reading, exit *unix.Rusage) control.Activity {
	usage, wasSampled := &s.activity.Usage, s.activity.Latest.Seconds > 0
	// A child inherits the runner's peak, so only a higher peak can be the command's own.
	if exit.Maxrss<<10 > s.first.Runner.Peak || !wasSampled {
		usage.PeakMemoryMB = max(usage.PeakMemoryMB, exit.Maxrss>>10)
	}
	usage.CPUSeconds = max(usage.CPUSeconds, time.Duration(exit.Utime.Nano()+exit.Stime.Nano()).Seconds())
	s.countGPUs(s.last.GPUs, now.At.Sub(s.last.At).Seconds())
	s.advance(now)
	if !wasSampled {
		s.activity.Latest = history.Point{} // one point makes no chart, and would cost a file
	}
	return s.activity
}
