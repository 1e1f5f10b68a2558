package am

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/localnode"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

// exitAllowance is how long a runner that has reported its task's end gets to exit by itself.
const exitAllowance = 5 * time.Second

// A localBackend grants every request at once. Its containers are folders in the master's own.
// Only the master's loop calls it.
type localBackend struct {
	manifest  *staging.Manifest
	store     *storage.Store
	post      func(job.Event)
	submitter int
	// killers end each container, whether it is running or still getting its files.
	killers map[string]context.CancelFunc
	running sync.WaitGroup
}

func newLocalBackend(manifest *staging.Manifest, store *storage.Store, post func(job.Event)) backend {
	return &localBackend{manifest: manifest, store: store, post: post, submitter: os.Getppid(), killers: map[string]context.CancelFunc{}}
}

func (*localBackend) start(context.Context, *control.Server) error { return nil }
func (*localBackend) withdraw(job.Withdraw)                        {}
func (*localBackend) avoid(job.Avoid)                              {}
func (b *localBackend) forget(container string)                    { b.release(container) }

func (b *localBackend) request(request job.Request) {
	go b.post(job.Granted{
		Ask: request.Ask, Container: fmt.Sprintf("container_%06d", request.Ask), Host: localnode.Host, Resources: b.manifest.Spec.Type(request.Type).Resources,
	})
}

func (b *localBackend) launch(container, taskType string, args []string) {
	ctx, kill := context.WithCancel(context.Background())
	b.killers[container] = kill
	b.running.Go(func() {
		process, err := b.startRunner(ctx, container, taskType, args)
		if err != nil {
			b.post(job.ContainerEnded{Container: container, Cause: "could not be started: " + err.Error()})
			return
		}
		defer context.AfterFunc(ctx, process.Kill)()
		<-process.Done()
		b.post(job.ContainerEnded{Container: container, Cause: process.Describe()})
	})
}

func (b *localBackend) startRunner(ctx context.Context, container, taskType string, args []string) (*localnode.Process, error) {
	if err := os.Mkdir(container, 0o700); err != nil {
		return nil, err
	}
	for _, file := range b.manifest.FilesFor(taskType) {
		if err := staging.Localize(ctx, b.store, file, container); err != nil {
			return nil, err
		}
	}
	return localnode.Start(container, args)
}

func (b *localBackend) release(container string) {
	if kill := b.killers[container]; kill != nil {
		kill()
		delete(b.killers, container)
	}
}

func (b *localBackend) finish(ctx context.Context, _ job.Finish) error {
	ended := make(chan struct{})
	go func() {
		b.running.Wait()
		close(ended)
	}()
	for _, kill := range b.killers {
		time.AfterFunc(exitAllowance, kill)
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	if os.Getppid() != b.submitter {
		// The submitter made this folder, and has not lived to remove it.
		if folder, err := os.Getwd(); err == nil {
			_ = os.RemoveAll(folder) // nobody is left to tell
		}
	}
	return nil
}
