package container

import (
	"cmp"
	"context"
	"encoding/hex"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/remote"
	"github.com/treadle-ml/treadle/internal/storage"
)

// These keep a read from an unresponsive DataNode from delaying the task's report for long.
const feedStopTimeout, leaveTimeout = time.Second, 4 * time.Second

type hostedFeed struct {
	// variables lead the Python package to the service.
	variables map[string]string
	activity  func() feed.Activity
	drain     func()
	stop      func()
}

func (r *runner) startFeed(ctx context.Context) (hostedFeed, error) {
	vcores := r.taskType.Resources.VCores
	if r.manifest.Local {
		vcores = runtime.NumCPU()
	}
	host := &feedHost{runner: r}
	config := feed.Config{
		// The task gets a key of its own, so that printing its environment gives nothing else away.
		Key:              hex.EncodeToString(r.manifest.Key.Derive("feed " + r.Container)),
		Host:             host,
		Seed:             r.manifest.Seed,
		Threads:          feedThreads(runtime.GOMAXPROCS(0), runtime.NumCPU(), vcores),
		OpenFiles:        r.manifest.Spec.FeedOpenFiles,
		OpenFilesSetting: jobspec.OpenFilesKey,
		SpillFolder:      r.env.WorkDir,
		Job:              r.manifest.ID + "/" + r.Task.String(),
		Cache: feed.CacheConfig{
			Bytes: r.manifest.Spec.FeedCacheMB << 20, Setting: jobspec.CacheSizeKey, Folder: r.env.WorkDir,
			Secret: r.manifest.Key.Derive("cache"),
		},
	}
	if !r.manifest.Local {
		config.CoresSetting = "tony." + r.Task.Type + ".vcores"
		own, _ := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...) // the submitter's then has to do
		config.Cache.DiskLimit = diskLimit(own, r.manifest.Hadoop)
	}
	run, endRun := context.WithCancel(context.WithoutCancel(ctx))
	if sharers := r.manifest.Spec.Sharers(); slices.Contains(sharers, r.Task) {
		host.source = remote.Source(run, r.session)
	} else {
		config.IsBystander = len(sharers) > 0
	}
	service, err := feed.Listen(config)
	if err != nil {
		endRun()
		return hostedFeed{}, err
	}
	// The feed lasts through the task's grace period.
	serving, cancel := context.WithCancel(run)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := service.Serve(serving); err != nil {
			r.warn(err.Error())
		}
	}()
	return hostedFeed{
		variables: map[string]string{
			"TREADLE_FEED_ADDRESS": service.Address(), "TREADLE_FEED_KEY": config.Key,
			"TREADLE_REMOTE_FILES": strconv.FormatBool(r.manifest.Spec.RemoteFiles),
		},
		activity: service.Activity,
		drain:    service.Drain,
		stop: func() {
			defer endRun()
			service.FinishWrites()
			cancel()
			r.awaitFeed(ctx, stopped)
		},
	}, nil
}

// awaitFeed waits for the service to stop, and for longer while there is no master. The master must hear
// what the task has consumed before it hears of the task's end.
func (r *runner) awaitFeed(ctx context.Context, stopped <-chan struct{}) {
	select {
	case <-stopped:
		return
	case <-time.After(feedStopTimeout):
	}
	if _, err := control.CallInSession(ctx, r.session, control.Print, control.Lines{}); err == nil {
		select {
		case <-stopped:
		case <-time.After(leaveTimeout):
		}
	}
}

// feedThreads is what a cgroup's quota allows, which the Go runtime has read, or else the container's vcores.
func feedThreads(allowed, machineCores, vcores int) int {
	if allowed == machineCores {
		allowed = min(allowed, vcores)
	}
	return max(allowed, 2)
}

// diskLimit is how full a disk may be before the NodeManager takes it out of use. With its last disk, the node's
// containers are lost.
func diskLimit(node, submitter hadoopconf.Conf) float64 {
	const key = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
	percent, err := strconv.ParseFloat(cmp.Or(node.Get(key), submitter.Get(key)), 64)
	if err != nil {
		return 0.9
	}
	return percent / 100
}

// A feedHost gives the feed service the runner's store, and its way to the master.
type feedHost struct {
	runner *runner
	// source is nil unless the task shares rows with others.
	source shard.Source
}

var _ feedhost.Runner = (*feedHost)(nil)

func (h *feedHost) Warn(message string) { h.runner.warn(message) }

func (h *feedHost) Store() *storage.Store { return h.runner.store }

func (h *feedHost) Source() shard.Source { return h.source }

func (h *feedHost) NotePartCount(count partcount.Count) { h.runner.notePartCount(count) }
