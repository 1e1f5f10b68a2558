package am

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/localize"
	"github.com/treadle-ml/treadle/internal/job/localnode"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// submitterGone is why a local job ends when its master is signalled. The kernel signals it when the client dies.
const submitterGone = "its submitter went away"

// A localBackend grants every request at once. Its containers are folders in the master's own.
// Only the master's loop calls it.
type localBackend struct {
	manifest  *jobmanifest.Manifest
	store     *storage.Store
	post      func(job.Event)
	clientPID int
	runners   *children
}

func newLocalBackend(manifest *jobmanifest.Manifest, store *storage.Store, post func(job.Event)) backend {
	return &localBackend{
		manifest: manifest, store: store, post: post, clientPID: os.Getppid(), runners: newChildren(post),
	}
}

func (*localBackend) start(context.Context, *control.Server) error { return nil }
func (*localBackend) withdraw(job.Withdraw)                        {}
func (*localBackend) avoid(job.Avoid)                              {}
func (b *localBackend) release(container string)                   { b.runners.kill(container) }
func (b *localBackend) forget(container string)                    { b.runners.kill(container) }

func (b *localBackend) request(request job.Request) {
	go b.post(job.Granted{
		Ask: request.Ask, Container: fmt.Sprintf("container_%06d", request.Ask), Host: localnode.Host,
		Resources: b.manifest.Spec.Type(request.Type).Resources,
	})
}

func (b *localBackend) launch(container string, task jobspec.TaskID, args []string) {
	b.runners.launch(container, func(ctx context.Context) (*localnode.Process, error) {
		if err := os.Mkdir(container, 0o700); err != nil {
			return nil, err
		}
		for _, file := range b.manifest.FilesFor(task.Type) {
			if err := localize.File(ctx, b.store, file, container); err != nil {
				return nil, err
			}
		}
		return localnode.Start(container, args)
	})
}

func (b *localBackend) finish(ctx context.Context, end job.Finish) error {
	b.runners.await(ctx)
	// The signal comes when one of the client's threads has exited, but the parent changes only after the last.
	if strings.HasPrefix(end.Reason, submitterGone) || os.Getppid() != b.clientPID {
		// The client made this folder, and has died before it could remove it.
		if folder, err := os.Getwd(); err == nil {
			_ = os.RemoveAll(folder) // nobody is left to tell
		}
	}
	return nil
}
