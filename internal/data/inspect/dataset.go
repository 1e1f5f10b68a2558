package inspect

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
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A Trial says how to run a feed whose speed is measured. Threads may be 0, for one on each core.
type Trial struct {
	BatchSize, Threads int
	Shuffle, Ordered   bool
	Duration           time.Duration
}

// A Dataset is the files of a trial, with what tf.data needs to know to read them too.
type Dataset struct {
	Paths    []string        `json:"paths"`
	Bytes    int64           `json:"bytes"`
	Format   string          `json:"format"`
	Features []batch.Feature `json:"features"`
	// VectorColumns is how many CSV columns were joined into vector features.
	VectorColumns int `json:"vector_columns"`
	// IsAsStored is false for files that are compressed, or text that is not read as it is.
	IsAsStored bool `json:"is_as_stored"`
	// Delimiter is empty unless the files are CSV of the plainest kind.
	Delimiter    string `json:"delimiter"`
	SkippedLines int    `json:"skipped_lines"`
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

// Examine lists the files, and infers the features that a user would be likely to give.
func (i Inspector) Examine(ctx context.Context) (Dataset, error) {
	sampler := i.newReader(nil, notice.NewLimiter(i.Warn))
	found, err := infer.Features(ctx, sampler, infer.AllFiles(i.Store))
	if err != nil {
		return Dataset{}, err
	}
	files, err := sampler.List(ctx)
	if err != nil {
		return Dataset{}, err
	}
	dataset := Dataset{Format: cmp.Or(i.Options.Format, scan.TFRecord), Features: found.Features}
	for index := range files.Len() {
		each := files.At(index)
		dataset.Paths = append(dataset.Paths, each.Path)
		dataset.Bytes += each.Size
	}
	target := scan.Target{Path: found.Sample.First.Path, Size: scan.HeadBytes, Expected: scan.HeadOnly}
	first, err := sampler.Open(ctx, sampler.Inputs[0].WithFeatures(nil), target)
	if err != nil {
		return Dataset{}, err
	}
	first.Close()
	dataset.IsAsStored = first.IsAsStored
	if text, isText := first.Text(); isText {
		dataset.Format = scan.CSV
		if delimiter, skipped, isSimple := text.Simple(); isSimple {
			dataset.Delimiter = string(rune(delimiter))
			dataset.SkippedLines = skipped
		}
		dataset.Features = asVectors(found.Features)
		for _, each := range dataset.Features {
			if len(each.Columns) > 1 {
				dataset.VectorColumns += len(each.Columns)
			}
		}
	}
	return dataset, nil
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
	Tail      split.Tail      `json:"tail"`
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
func (i Inspector) Measure(ctx context.Context, features []batch.Feature, trial Trial) (_ Speed, err error) {
	request, err := json.Marshal(feedRequest{
		Options:   i.Options,
		Inputs:    [][]string{i.Paths},
		Features:  features,
		Inferred:  true,
		BatchSize: trial.BatchSize,
		Replicas:  1,
		Shuffle:   trial.Shuffle,
		Ordered:   trial.Ordered,
		Tail:      split.Keep,
		Threads:   trial.Threads,
	})
	if err != nil {
		return Speed{}, err
	}
	host := trialHost{i.Warn, make(chan observedIteration, 1)}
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
