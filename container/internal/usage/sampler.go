package usage

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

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
	// minSampleInterval keeps the clock's ticks well below busyCoreShare.
	minSampleInterval = 500 * time.Millisecond
	// Samples begin this close, so that a short run has some, and spread out to the job's interval.
	firstSampleInterval = time.Second
)

// A reading is a task's counters at one time.
type reading struct {
	at                             time.Time
	cpu                            time.Duration
	resident, virtual, transferred int64
	printed                        uint64
	feeds                          feed.Activity
	gpus                           []gpu.Sample
	runner                         ownUse
	failing                        bool
}

// A sampler turns readings into what the master needs to know.
type sampler struct {
	first, last         reading
	lastHeard, lastBusy time.Time
	activity            control.Activity
	// gpuTime is how long the samples that have a GPU's use stand for.
	gpuTime float64
}

func newSampler(start time.Time, runner ownUse) *sampler {
	first := reading{at: start, runner: runner}
	return &sampler{first: first, last: first, lastHeard: start, lastBusy: start}
}

func (s *sampler) add(now reading) control.Activity {
	usage, seconds := &s.activity.Usage, now.at.Sub(s.last.at).Seconds()
	// A sum falls when a process has ended, which is a sign of life too.
	busy := (now.cpu-s.last.cpu).Abs().Seconds() > busyCoreShare*seconds ||
		float64(max(now.transferred-s.last.transferred,
			s.last.transferred-now.transferred)) > busyBytesPerSecond*seconds
	usage.CPUSeconds += max(now.cpu-s.last.cpu, 0).Seconds()
	usage.PeakMemoryMB = max(usage.PeakMemoryMB, now.resident>>20)
	usage.PeakVirtualMB = max(usage.PeakVirtualMB, (now.virtual+now.runner.virtual)>>20)
	s.activity.Latest.MemoryMB = float64((now.resident + now.runner.resident) >> 20)
	busy = s.countGPUs(now.gpus, seconds) || busy
	// The time spent waiting for files must not count against the task once one has come.
	if now.printed != s.last.printed || now.feeds.Batches != s.last.feeds.Batches || now.feeds.Watching {
		s.lastHeard, busy = now.at, true
	}
	// Stopping a failing task as idle would hide its failure.
	if busy || now.failing {
		s.lastBusy = now.at
	}
	s.activity.Quiet, s.activity.Idle = now.at.Sub(s.lastHeard), now.at.Sub(s.lastBusy)
	s.advance(now)
	return s.activity
}

func (s *sampler) countGPUs(cards []gpu.Sample, seconds float64) (busy bool) {
	usage, point := &s.activity.Usage, &s.activity.Latest
	var known, percents int
	var fullest int64
	for _, card := range cards {
		if card.Utilization != gpu.Unknown {
			known, percents = known+1, percents+card.Utilization
		}
		fullest, busy = max(fullest, card.MemoryUsed>>20), busy || card.Utilization >= busyGPUPercent
	}
	usage.PeakGPUMemoryMB, point.GPUMemoryMB = max(usage.PeakGPUMemoryMB, fullest), float64(fullest)
	if known > 0 && seconds > 0 {
		s.gpuTime += seconds
		point.GPUSeconds += seconds * float64(percents) / float64(100*known)
		usage.GPUPercent, usage.SampledGPUs = 100*point.GPUSeconds/s.gpuTime, max(usage.SampledGPUs, known)
	}
	return busy
}

// advance takes what the runner knows of itself and its feeds.
func (s *sampler) advance(now reading) {
	activity, usage, feeds := &s.activity, &s.activity.Usage, now.feeds
	activity.Batches, activity.OpenFeeds, activity.EndedFeeds, activity.Watching = feeds.SharedBatches, feeds.Open,
		feeds.Ended, feeds.Watching
	usage.RunnerCPUSeconds = (now.runner.cpu - s.first.runner.cpu).Seconds()
	// The kernel's peak may be of the runner's start, or of an earlier run.
	usage.RunnerPeakMemoryMB = max(usage.RunnerPeakMemoryMB, now.runner.resident>>20)
	if now.runner.peak > s.first.runner.peak {
		usage.RunnerPeakMemoryMB = now.runner.peak >> 20
	}
	usage.Rows, usage.Watches = feeds.Rows, feeds.HasWatched
	usage.FeedLimit, usage.FeedRemedy = feeds.Verdict.Limit, feeds.Verdict.Remedy
	usage.FeedCure, usage.FeedWidth = string(feeds.Verdict.Cure), feeds.Verdict.Width
	if !feeds.FirstBatch.IsZero() {
		// The command starts just before the sampler does, and 0 would mean that there was no batch.
		usage.FirstBatchSeconds = max(feeds.FirstBatch.Sub(s.first.at), time.Millisecond).Seconds()
		usage.FirstWaitSeconds = min(feeds.FirstWait.Seconds(), usage.FirstBatchSeconds)
		forInput, forPeers := waits(s.last, now)
		usage.InputWaitSeconds, usage.PeerWaitSeconds = usage.InputWaitSeconds+forInput.Seconds(),
			usage.PeerWaitSeconds+forPeers.Seconds()
	}
	point := &activity.Latest
	point.Seconds, point.CPUSeconds = now.at.Sub(s.first.at).Seconds(), usage.CPUSeconds+usage.RunnerCPUSeconds
	point.Rows, point.InputWaitSeconds, s.last = float64(usage.Rows), usage.InputWaitSeconds, now
}

// waits divides what the task has waited between two readings, of which the later has seen a batch. A
// faster feed would save only the first part.
func waits(last, now reading) (forInput, forPeers time.Duration) {
	// Several feeds may wait at once.
	waited := max(min(now.feeds.Waited-last.feeds.Waited, now.at.Sub(last.at), now.at.Sub(now.feeds.FirstBatch)), 0)
	forPeers = min(waited, now.feeds.HeldUp-last.feeds.HeldUp)
	return waited - forPeers, forPeers
}

// finish adds what the kernel has counted, which covers the time after the last sample.
func (s *sampler) finish(now reading, exit *unix.Rusage) control.Activity {
	usage, wasSampled := &s.activity.Usage, s.activity.Latest.Seconds > 0
	// A child inherits the runner's peak, so a lower one tells nothing but a bound.
	if exit.Maxrss<<10 > s.first.runner.peak || !wasSampled {
		usage.PeakMemoryMB = max(usage.PeakMemoryMB, exit.Maxrss>>10)
	}
	usage.CPUSeconds = max(usage.CPUSeconds, time.Duration(exit.Utime.Nano()+exit.Stime.Nano()).Seconds())
	s.countGPUs(s.last.gpus, now.at.Sub(s.last.at).Seconds())
	s.advance(now)
	if !wasSampled {
		s.activity.Latest = history.Point{} // one point makes no chart, and would cost a file
	}
	return s.activity
}

// startSampling keeps the heartbeat's Activity up to date. The sampler is the caller's after stop.
func (r *runner) startSampling(ctx context.Context, output *capture, hosted hostedFeed) (stop func() *sampler) {
	spec := r.manifest.Spec
	interval := spec.SampleInterval
	if spec.StallTimeout > 0 {
		interval = min(interval, spec.StallTimeout/4)
	}
	ctx, cancel := context.WithCancel(ctx)
	samples, stopped := newSampler(time.Now(), readOwnUse()), make(chan struct{})
	go func() {
		defer close(stopped)
		for warned := false; ; {
			pause := min(interval, max(time.Since(samples.first.at)/20, firstSampleInterval))
			select {
			case <-time.After(max(pause, minSampleInterval)):
			case <-ctx.Done():
				return
			}
			now := reading{
				at:      time.Now(),
				printed: output.printed.Load(),
				feeds:   hosted.activity(),
				runner:  readOwnUse(),
				failing: r.isFailing(),
			}
			for _, each := range descendants() {
				now.cpu, now.resident, now.transferred = now.cpu+each.cpu, now.resident+each.resident,
					now.transferred+each.transferred()
				now.virtual += each.virtual
			}
			if spec.SampleGPUs {
				var err error
				now.gpus, err = r.gpus.Sample(ctx)
				if err != nil && ctx.Err() == nil && !warned {
					warned = true
					r.warn("cannot sample its GPUs: " + err.Error())
				}
			}
			if ctx.Err() != nil {
				return // the GPUs' sample may have been cut short
			}
			activity := samples.add(now)
			r.link.note(func(report *control.Report) { report.Activity = activity })
		}
	}()
	return func() *sampler {
		cancel()
		<-stopped
		return samples
	}
}
