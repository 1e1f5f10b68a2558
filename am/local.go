package am

import (
	"context"
	"fmt"
	"os"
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
	processes map[string]*localnode.Process
}

func newLocalBackend(manifest *staging.Manifest, store *storage.Store, post func(job.Event)) backend {
	return &localBackend{manifest: manifest, store: store, post: post, submitter: os.Getppid(), processes: map[string]*localnode.Process{}}
}

func (*localBackend) start(context.Context, *control.Server) error { return nil }
func (*localBackend) withdraw(job.Withdraw)                        {}

func (*localBackend) avoid(job.Avoid)           {}
func (b *localBackend) forget(container string) { delete(b.processes, container) }

func (b *localBackend) request(request job.Request) {
	go b.post(job.Granted{
		Ask: request.Ask, Container: fmt.Sprintf("container_%06d", request.Ask), Host: localnode.Host, Resources: b.manifest.Spec.Type(request.Type).Resources,
	})
}

func (b *localBackend) launch(container, taskType string, args []string) {
	process, err := b.startRunner(container, taskType, args)
	if err != nil {
		go b.post(job.ContainerEnded{Container: container, Cause: "could not be started: " + err.Error()})
		return
	}
	b.processes[container] = process
	go func() {
		<-process.Done()
		b.post(job.ContainerEnded{Container: container, Cause: process.Describe()})
	}()
}

func (b *localBackend) startRunner(container, taskType string, args []string) (*localnode.Process, error) {
	if err := os.Mkdir(container, 0o700); err != nil {
		return nil, err
	}
	for _, file := range b.manifest.FilesFor(taskType) {
		if err := staging.Localize(context.Background(), b.store, file, container); err != nil {
			return nil, err
		}
	}
	return localnode.Start(container, args)
}

func (b *localBackend) release(container string) {
	if process := b.processes[container]; process != nil {
		process.Kill()
	}
}

func (b *localBackend) finish(ctx context.Context, _ job.Finish) error {
	ctx, cancel := context.WithTimeout(ctx, exitAllowance)
	defer cancel()
	for _, process := range b.processes {
		select {
		case <-process.Done():
		case <-ctx.Done():
			process.Kill()
		}
	}
	if os.Getppid() != b.submitter {
		// The submitter made this folder, and has not lived to remove it.
		if folder, err := os.Getwd(); err == nil {
			_ = os.RemoveAll(folder) // nobody is left to tell
		}
	}
	return nil
}
