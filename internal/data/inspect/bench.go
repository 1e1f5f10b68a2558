package inspect

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A Trial says how to run a feed whose speed is measured. Threads may be 0, for one on each core.
type Trial struct {
	BatchSize, Threads int
	Shuffle, Ordered   bool
	Duration           time.Duration
}

// A Subject is the files of a trial, with as much as another reader needs to know of them.
type Subject struct {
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
	Threads            int     `json:"threads"`
	Seconds            float64 `json:"seconds"`
	RowsPerSecond      float64 `json:"rows_per_second"`
	MegabytesPerSecond float64 `json:"megabytes_per_second"`
	CoresBusy          float64 `json:"cores_busy"`
	Stages             []Stage `json:"stages"`
	// Limit is the name of a stage, and Remedy what would speed it up.
	Limit  string `json:"limit"`
	Remedy string `json:"remedy"`
}

// Examine lists the files, and infers the features that a user would be likely to give.
func (i Inspector) Examine(ctx context.Context) (Subject, error) {
	sampler := i.reader(nil, newNotices(i.Warn))
	found, err := sampler.infer(ctx)
	if err != nil {
		return Subject{}, err
	}
	files, err := split.ListFrom(i.Store)(ctx, sampler.spec.Inputs)
	if err != nil {
		return Subject{}, err
	}
	subject := Subject{Format: cmp.Or(i.Options.Format, TFRecord), Features: found.features}
	for index := range files.Len() {
		each := files.At(index)
		subject.Paths, subject.Bytes = append(subject.Paths, each.Path), subject.Bytes+each.Size
	}
	first, err := sampler.Open(ctx, sampler.Inputs[0].WithFeatures(nil), found.First.Path, headBytes, 2*headBytes)
	if err != nil {
		return Subject{}, err
	}
	first.Close()
	subject.IsAsStored = first.IsAsStored
	if text, isText := textOf(first.form); isText {
		subject.Format = CSV
		if delimiter, skipped, isSimple := text.Simple(); isSimple {
			subject.Delimiter, subject.SkippedLines = string(rune(delimiter)), skipped
		}
		subject.Features = asVectors(found.features)
		for _, each := range subject.Features {
			if len(each.Columns) > 1 {
				subject.VectorColumns += len(each.Columns)
			}
		}
	}
	return subject, nil
}

// Measure runs a feed, round and round its files, for a consumer that returns each batch at once.
func (i Inspector) Measure(ctx context.Context, features []batch.Feature, trial Trial) (_ Speed, err error) {
	request := &spec{
		Object: "trial", Inputs: [][]string{i.Paths}, Features: features, Inferred: true, Options: i.Options,
		BatchSize: trial.BatchSize, Replicas: 1, Shuffle: trial.Shuffle, Ordered: trial.Ordered, Tail: split.Keep,
		hasOwnThreads: trial.Threads > 0,
		Threads:       cmp.Or(trial.Threads, max(runtime.GOMAXPROCS(0), 2)),
	}
	service, err := Listen(Config{Key: rand.Text(), Store: i.Store, Warn: i.Warn})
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

	state := service.stateOf(request)
	var first Totals
	var cpuAtFirst float64
	err = service.drain(ctx, request, func() bool {
		if first == (Totals{}) {
			first, cpuAtFirst = state.activity(), cpuSeconds()
		}
		return time.Since(processStart).Seconds()-first.Elapsed < trial.Duration.Seconds()
	})
	if err != nil {
		return Speed{}, cmp.Or(ctx.Err(), err)
	}
	done, chosen := state.activity().Since(first), service.setupOf(request)
	limit, _ := done.BusiestStage(chosen)
	return Speed{
		Threads: request.Threads, Seconds: done.Elapsed, CoresBusy: (cpuSeconds() - cpuAtFirst) / done.Elapsed,
		RowsPerSecond: done.Rows / done.Elapsed, MegabytesPerSecond: done.StoredBytes / done.Elapsed / 1e6,
		Stages: done.Stages(chosen), Limit: limit.Name, Remedy: done.Bottleneck(chosen, limit).Recommendation,
	}, nil
}

// drain is a consumer of an endless feed. It asks after each batch whether to go on.
func (s *Service) drain(ctx context.Context, request *spec, goesOn func() bool) error {
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Address())
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // nothing is left to send
	err = errors.Join(
		wire.Write(conn, wire.Frame{Kind: wire.Hello, Number: wire.Version, Payload: []byte(s.config.Key)}),
		wire.Write(conn, wire.Frame{Kind: wire.Iterate, Payload: payload}),
	)
	for replies := bufio.NewReader(conn); err == nil; {
		var reply wire.Frame
		reply, err = wire.ReadReply(replies)
		switch {
		case err != nil, reply.Kind == wire.Ring:
		case reply.Kind != wire.Batch:
			return errors.New(string(reply.Payload))
		case !goesOn():
			return nil
		default:
			err = wire.Write(conn, wire.Frame{Kind: wire.Release, Number: reply.Number})
		}
	}
	return err
}

func cpuSeconds() float64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
