package container

import (
	"context"
	"encoding/hex"
	"runtime"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/split"
)

// feedStopTimeout keeps a read from an unresponsive DataNode from delaying the task's report.
const feedStopTimeout = time.Second

type hostedFeed struct {
	// variables lead the Python package to the service.
	variables map[string]string
	activity  func() feed.Activity
	stop      func()
}

func (r *runner) startFeed(ctx context.Context) (hostedFeed, error) {
	// The task gets a key of its own, so that printing its environment gives nothing else away.
	config := feed.Config{
		Key:   hex.EncodeToString(r.manifest.Key.Derive("feed " + r.Container)),
		Store: r.store, Seed: r.manifest.Seed, Threads: r.threads(), Warn: r.warn,
	}
	if !r.manifest.Local {
		config.CoresSetting = "tony." + r.Task.Type + ".vcores"
	}
	if slices.Contains(r.manifest.Spec.Sharers(), r.Task) {
		config.Peers = masterSource{r.client, r.Runner}
	}
	service, err := feed.Listen(config)
	if err != nil {
		return hostedFeed{}, err
	}
	// The feed lasts through the task's grace period.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := service.Serve(ctx); err != nil {
			r.warn(err.Error())
		}
	}()
	return hostedFeed{
		variables: map[string]string{"TREADLE_FEED_ADDRESS": service.Address(), "TREADLE_FEED_KEY": config.Key},
		activity:  service.Activity,
		stop: func() {
			cancel()
			select {
			case <-stopped:
			case <-time.After(feedStopTimeout):
			}
		},
	}, nil
}

// threads is the cgroup's quota, which the Go runtime has read, or else the container's vcores.
func (r *runner) threads() int {
	allowed := runtime.GOMAXPROCS(0)
	if allowed == runtime.NumCPU() && !r.manifest.Local {
		allowed = min(allowed, r.kind.Resources.VCores)
	}
	return max(allowed, 2)
}

// masterSource gets splits from the application master.
type masterSource struct {
	client *control.Client
	runner control.Runner
}

func callFeed[Argument, Result any](
	ctx context.Context, source masterSource, endpoint control.Endpoint[control.FeedCall[Argument], Result], id split.ID, argument Argument,
) (Result, error) {
	return control.Call(ctx, source.client, endpoint, control.FeedCall[Argument]{Runner: source.runner, ID: id, Argument: argument})
}

func (s masterSource) Survey(ctx context.Context, id split.ID, inputs [][]string) (split.Survey, error) {
	return callFeed(ctx, s, control.SurveyFeed, id, inputs)
}

func (s masterSource) Join(ctx context.Context, id split.ID, terms split.Terms) (split.Plan, error) {
	return callFeed(ctx, s, control.JoinFeed, id, terms)
}

func (s masterSource) Claim(ctx context.Context, id split.ID, n int) (split.Claim, error) {
	return callFeed(ctx, s, control.ClaimSplit, id, n)
}

func (s masterSource) Finish(ctx context.Context, id split.ID, claims int) error {
	_, err := callFeed(ctx, s, control.FinishSplits, id, claims)
	return err
}

func (s masterSource) Advance(ctx context.Context, id split.ID, progress split.Progress) (int, error) {
	return callFeed(ctx, s, control.AdvanceFeed, id, progress)
}

func (s masterSource) Skip(ctx context.Context, id split.ID, skipped split.Skipped) (int, error) {
	return callFeed(ctx, s, control.SkipRows, id, skipped)
}

func (s masterSource) Leave(ctx context.Context, id split.ID, cause string) error {
	_, err := callFeed(ctx, s, control.LeaveFeed, id, cause)
	return err
}
