// Package bench is `treadle bench`: it runs a real feed service on some files, and measures each of its stages.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/inspect"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// A Trial says how to run a feed whose speed is measured. Threads may be 0, for one on each core.
type Trial struct {
	BatchSize, Threads int
	Shuffle, Ordered   bool
	Duration           time.Duration
}

// Speed is what a trial has found, from its first batch to its last.
type Speed struct {
	Threads            int             `json:"threads"`
	Seconds            float64         `json:"seconds"`
	RowsPerSecond      float64         `json:"rows_per_second"`
	MegabytesPerSecond float64         `json:"megabytes_per_second"`
	CoresBusy          float64         `json:"cores_busy"`
	Stages             []metrics.Stage `json:"stages"`
	// Bottleneck is the name of the slowest stage, and Recommendation says what would speed it up.
	Bottleneck     string `json:"limit"`
	Recommendation string `json:"remedy"`
}

// A feedRequest has those of a Feed's arguments that a trial sets, as the Python package would send them.
type feedRequest struct {
	scan.Options
	Inputs    [][]string      `json:"inputs"`
	Features  []batch.Feature `json:"features"`
	Inferred  bool            `json:"inferred"`
	BatchSize int             `json:"batch_size"`
	Replicas  int             `json:"replicas"`
	Shuffle   bool            `json:"shuffle"`
	Ordered   bool            `json:"ordered"`
	Tail      core.Tail       `json:"tail"`
	Threads   int             `json:"threads"`
}

// A trialHost hosts the service of a trial, and receives the measurements of its one iteration.
type trialHost struct {
	feed.WarnFunc
	iterations chan observedIteration
}

type observedIteration struct {
	totals func() metrics.Totals
	setup  metrics.Setup
}

var _ feedhost.Observer = trialHost{}

func (h trialHost) ObserveIteration(totals func() metrics.Totals, setup metrics.Setup) {
	h.iterations <- observedIteration{totals, setup}
}

// Measure runs an endless feed of the files for the trial's duration, with a consumer that takes no time.
func Measure(ctx context.Context, files inspect.Inspector, dataset inspect.Dataset, trial Trial) (_ Speed, err error) {
	request, err := json.Marshal(feedRequest{
		Options:   files.Options,
		Inputs:    [][]string{files.Paths},
		Features:  dataset.Features,
		Inferred:  true,
		BatchSize: trial.BatchSize,
		Replicas:  1,
		Shuffle:   trial.Shuffle,
		Ordered:   trial.Ordered,
		Tail:      core.Keep,
		Threads:   trial.Threads,
	})
	if err != nil {
		return Speed{}, err
	}
	host := trialHost{files.Warn, make(chan observedIteration, 1)}
	service, err := feed.Listen(feed.Config{Key: rand.Text(), Host: host})
	if err != nil {
		return Speed{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- service.Serve(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-served)
	}()

	var iteration observedIteration
	var started time.Time
	var atStart metrics.Totals
	var cpuAtStart float64
	err = service.Consume(ctx, request, func() bool {
		if started.IsZero() { // the clock starts at the first batch
			iteration = <-host.iterations
			atStart, cpuAtStart = iteration.totals(), cpuSeconds()
			started = time.Now()
		}
		return time.Since(started) < trial.Duration
	})
	if err == nil && started.IsZero() {
		err = errors.New("the feed ended before its first batch")
	}
	if err != nil {
		return Speed{}, cmp.Or(ctx.Err(), err)
	}
	done := iteration.totals().Since(atStart)
	slowest, _ := done.BusiestStage(iteration.setup)
	return Speed{
		Threads:            iteration.setup.Threads,
		Seconds:            done.Elapsed,
		RowsPerSecond:      done.Rows / done.Elapsed,
		MegabytesPerSecond: done.StoredBytes / done.Elapsed / 1e6,
		CoresBusy:          (cpuSeconds() - cpuAtStart) / done.Elapsed,
		Stages:             done.Stages(iteration.setup),
		Bottleneck:         slowest.Name,
		Recommendation:     done.Bottleneck(iteration.setup, slowest).Recommendation,
	}, nil
}

func cpuSeconds() float64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
