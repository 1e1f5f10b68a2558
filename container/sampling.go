package container

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/container/internal/logs"
	"github.com/treadle-ml/treadle/container/internal/proc"
	"github.com/treadle-ml/treadle/container/internal/usage"
	"github.com/treadle-ml/treadle/internal/job/control"
)

const (
	// minSampleInterval keeps one tick of the CPU clock from making an idle task look busy.
	minSampleInterval = 500 * time.Millisecond
	// Samples begin this close, so that a short run has some, and spread out to the job's interval.
	firstSampleInterval = time.Second
)

// startSampling keeps the heartbeat's Activity up to date. The sampler is the caller's after stop.
func (r *runner) startSampling(
	ctx context.Context, output *logs.Capture, hosted hostedFeed,
) (stop func() *usage.Sampler) {
	spec := r.manifest.Spec
	interval := spec.SampleInterval
	if spec.StallTimeout > 0 {
		interval = min(interval, spec.StallTimeout/4)
	}
	ctx, cancel := context.WithCancel(ctx)
	start := time.Now()
	sampler := usage.NewSampler(start, proc.ReadRunnerUsage())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for warned := false; ; {
			pause := min(interval, max(time.Since(start)/20, firstSampleInterval))
			select {
			case <-time.After(max(pause, minSampleInterval)):
			case <-ctx.Done():
				return
			}
			now := usage.Reading{
				At:        time.Now(),
				Printed:   output.Printed(),
				Feeds:     hosted.activity(),
				Runner:    proc.ReadRunnerUsage(),
				Failing:   r.stacks.IsFailing(),
				TaskUsage: proc.ReadTaskUsage(),
			}
			if spec.SampleGPUs {
				var err error
				now.GPUs, err = r.gpus.Sample(ctx)
				if err != nil && ctx.Err() == nil && !warned {
					warned = true
					r.warn("cannot sample its GPUs: " + err.Error())
				}
			}
			if ctx.Err() != nil {
				return // The GPUs' sample may have been cut short.
			}
			activity := sampler.Add(now)
			r.heartbeat.update(func(report *control.Report) { report.Activity = activity })
		}
	}()
	return func() *usage.Sampler {
		cancel()
		<-stopped
		return sampler
	}
}
