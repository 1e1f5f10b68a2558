package am

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// YARN grants containers only in its responses to heartbeats, so those are quick after a request and then slow
	// down.
	quickHeartbeat, slowHeartbeat = 20 * time.Millisecond, time.Second
	concurrentLaunches            = 32
)

type yarnBackend struct {
	manifest *jobmanifest.Manifest
	store    *storage.Store
	post     func(job.Event)
	// endAttempt makes the master leave the job as it is, for the next attempt.
	endAttempt func(error)
	master     *yarn.Master
	// template is what all launches have in common. files holds the local resources of each task type.
	template yarn.Launch
	files    map[string][]yarn.LocalResource

	// ctx lasts from start until finish.
	ctx      context.Context
	cancel   context.CancelFunc
	calls    sync.WaitGroup
	launches chan struct{}
	wake     chan struct{}

	mu         sync.Mutex
	asks       []yarn.Ask
	releases   []yarn.ContainerID
	containers map[string]yarn.Container
}

func newYARNBackend(
	manifest *jobmanifest.Manifest, store *storage.Store, post func(job.Event), endAttempt func(error),
) (_ backend, attempt int, _ error) {
	own, err := yarn.ParseContainerID(os.Getenv("CONTAINER_ID"))
	if err != nil {
		return nil, 0, err
	}
	tokens, err := credentials.ReadFile(os.Getenv(credentials.FileVariable))
	if err != nil {
		return nil, 0, err
	}
	// The file has the master's own token and any keytab, and tasks on this node run as the same user.
	_ = os.Remove(os.Getenv(credentials.FileVariable))
	master, err := yarn.NewMaster(manifest.Hadoop, tokens)
	cluster := &yarnBackend{
		manifest: manifest, store: store, post: post, endAttempt: endAttempt, master: master,
		template: yarn.Launch{
			Stdout: "stdout", Stderr: "stderr", Credentials: tokens.ForWorkers(), Viewers: manifest.Spec.Viewers,
		},
		launches: make(chan struct{}, concurrentLaunches), wake: make(chan struct{}, 1),
		containers: map[string]yarn.Container{},
	}
	if manifest.Spec.Hosted().InMaster {
		return newHostingBackend(cluster), own.Attempt, err
	}
	return cluster, own.Attempt, err
}

func (b *yarnBackend) start(ctx context.Context, server *control.Server) (err error) {
	b.files = map[string][]yarn.LocalResource{}
	for _, taskType := range b.manifest.Spec.Types {
		b.files[taskType.Name], err = localize.ForYARN(ctx, b.store, b.manifest.FilesFor(taskType.Name))
		if err != nil {
			return err
		}
	}
	survivors, err := b.master.Register(ctx, server.Host, server.Port,
		"http://"+server.Address()+b.manifest.Key.PagePath())
	if err != nil {
		return err
	}
	b.ctx, b.cancel = context.WithCancel(ctx)
	b.calls.Go(func() {
		b.postAllocation(yarn.Allocation{Survivors: survivors})
		b.heartbeat()
	})
	return nil
}

func (b *yarnBackend) heartbeat() {
	for delay := slowHeartbeat; ; delay = min(delay+delay/4, slowHeartbeat) {
		select {
		case <-time.After(delay):
		case <-b.wake:
			delay = quickHeartbeat
		case <-b.ctx.Done():
			return
		}
		b.mu.Lock()
		asks, releases := b.asks, b.releases
		b.asks, b.releases = nil, nil
		b.mu.Unlock()
		allocation, err := b.master.Allocate(b.ctx, asks, releases)
		if errors.Is(err, yarn.ErrAttemptOver) || errors.Is(err, yarn.ErrUnreachable) {
			b.endAttempt(err)
			return
		} else if err != nil {
			b.post(job.Abort{Result: history.Failed, Reason: "cannot get containers: " + err.Error()})
			continue // the job's end may still be reported
		}
		b.postAllocation(allocation)
	}
}

func (b *yarnBackend) postAllocation(allocation yarn.Allocation) {
	for _, survivor := range allocation.Survivors {
		b.post(job.Granted{Container: survivor.ID.String()})
	}
	for _, granted := range allocation.Granted {
		b.mu.Lock()
		b.containers[granted.ID.String()] = granted
		b.mu.Unlock()
		b.post(job.Granted{
			Ask:       granted.AskID,
			Container: granted.ID.String(),
			Host:      granted.Host,
			Node:      granted.NodeAddress,
			Resources: jobspec.Resources(granted.Resources),
		})
	}
	for _, ask := range allocation.Rejected {
		b.post(job.Rejected{Ask: ask})
	}
	if allocation.Headroom != nil {
		b.post(job.Headroom(*allocation.Headroom))
	}
	for _, completed := range allocation.Completed {
		b.post(containerEndOf(completed))
	}
}

// queue changes what the next heartbeat sends, and brings that heartbeat forward.
func (b *yarnBackend) queue(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *yarnBackend) request(request job.Request) {
	kind := b.manifest.Spec.Type(request.Type)
	ask := yarn.Ask{ID: request.Ask, Resources: yarn.Resources(kind.Resources), Label: kind.Label, Tags: kind.Tags}
	if kind.Placement != "" {
		var err error
		ask.Placement, err = yarn.ParsePlacement(kind.Placement)
		if err != nil {
			go b.post(job.Abort{Result: history.Failed, Reason: err.Error()})
			return
		}
	}
	b.queue(func() { b.asks = append(b.asks, ask) })
}

func (b *yarnBackend) withdraw(request job.Withdraw) {
	b.queue(func() { b.asks = append(b.asks, yarn.Ask{ID: request.Ask, Cancel: true}) })
}

func (b *yarnBackend) release(container string) {
	id, _ := yarn.ParseContainerID(container) // it parses, since YARN made the name
	b.queue(func() { b.releases = append(b.releases, id) })
	b.forget(container)
}

func (b *yarnBackend) forget(container string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.containers, container)
}

func (b *yarnBackend) avoid(node job.Avoid) {
	b.queue(func() { b.master.Avoid(node.Node, node.Avoid) })
}

func (b *yarnBackend) launch(container string, task jobspec.TaskID, args []string) {
	b.mu.Lock()
	granted := b.containers[container]
	b.mu.Unlock()
	launch := b.template
	launch.Files = b.files[task.Type]
	launch.Credentials = b.workerTokens()
	launch.Args = args
	launch.Env = b.manifest.Spec.LaunchEnv(b.manifest.Spec.Type(task.Type).Image)
	b.calls.Go(func() {
		b.launches <- struct{}{}
		defer func() { <-b.launches }()
		if err := b.master.StartContainer(b.ctx, granted, launch); err != nil {
			ended := job.ContainerEnded{Container: container, Cause: fmt.Sprintf("could not be started: %v", err)}
			if errors.Is(err, yarn.ErrUnreachable) {
				ended.Loss = job.NodeLost
			} else if errors.Is(err, yarn.ErrGrantVoid) {
				ended.Loss = job.Preempted // neither the job nor the node is to blame
			}
			b.post(ended)
		}
	})
}

func (b *yarnBackend) finish(ctx context.Context, finish job.Finish) error {
	b.cancel()
	b.calls.Wait()
	defer b.master.Close()
	status := map[history.Result]yarn.FinalStatus{
		history.Succeeded: yarn.FinalSucceeded, history.Stopped: yarn.FinalEnded, history.Failed: yarn.FinalFailed,
		history.Killed: yarn.FinalKilled,
	}[finish.Result]
	return b.master.Finish(ctx, status, finish.Reason)
}
