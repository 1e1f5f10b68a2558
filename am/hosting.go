package am

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/job/localnode"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// hostedFolder holds the working directories of hosted tasks. No file of the user's can have its name.
const hostedFolder = "__treadle_hosted__"

// A hostingBackend is the YARN back end, except that it runs the tasks of one type in the master's own container. To
// the state machine each of those tasks has a container like any other.
type hostingBackend struct {
	*yarnBackend
	hosted  jobspec.TaskType
	runners *children
	// prefix starts the name of each hosted container. It is the id of the master's container, and a dot.
	prefix string
}

func newHostingBackend(cluster *yarnBackend) backend {
	return &hostingBackend{
		cluster, cluster.manifest.Spec.Hosted(), newChildren(cluster.post), os.Getenv("CONTAINER_ID") + ".",
	}
}

func (b *hostingBackend) request(request job.Request) {
	if request.Type != b.hosted.Name {
		b.yarnBackend.request(request)
		return
	}
	// The grant names no node, so a failure never makes the job avoid the master's node.
	go b.post(job.Granted{
		Ask:       request.Ask,
		Container: fmt.Sprint(b.prefix, request.Ask),
		Host:      os.Getenv("NM_HOST"),
		Resources: b.hosted.Resources,
	})
}

func (b *hostingBackend) withdraw(request job.Withdraw) {
	if request.Type != b.hosted.Name {
		b.yarnBackend.withdraw(request)
	}
}

func (b *hostingBackend) release(container string) {
	b.runners.kill(container)
	if !strings.HasPrefix(container, b.prefix) {
		b.yarnBackend.release(container)
	}
}

func (b *hostingBackend) forget(container string) {
	b.runners.kill(container)
	b.yarnBackend.forget(container)
}

func (b *hostingBackend) launch(container string, task jobspec.TaskID, args []string) {
	if task.Type != b.hosted.Name {
		b.yarnBackend.launch(container, task, args)
		return
	}
	b.runners.launch(container, func(context.Context) (*localnode.Process, error) {
		return b.startRunner(container, task, args)
	})
}

func (b *hostingBackend) startRunner(container string, task jobspec.TaskID, args []string) (*localnode.Process, error) {
	own, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(own, hostedFolder, container)
	for _, file := range b.manifest.FilesFor(task.Type) {
		link := filepath.Join(folder, file.Name)
		if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
			return nil, err
		}
		if err := os.Symlink(filepath.Join(own, file.Name), link); err != nil {
			return nil, err
		}
	}
	tokens := filepath.Join(folder, "container_tokens")
	if err := os.WriteFile(tokens, b.workerTokens().Marshal(), 0o600); err != nil {
		return nil, err
	}
	// YARN gives a master these variables for serving HTTPS. A task must not see them.
	variables := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "KEYSTORE_") || strings.HasPrefix(pair, "TRUSTSTORE_")
	})
	logDir, _, _ := strings.Cut(os.Getenv("LOG_DIRS"), ",")
	log := filepath.Join(logDir, jobmanifest.HostedLogPrefix(task)+strings.TrimPrefix(container, b.prefix)+".stderr")
	return localnode.StartWithin(folder, log, args, append(variables, credentials.FileVariable+"="+tokens))
}

func (b *hostingBackend) finish(ctx context.Context, finish job.Finish) error {
	b.runners.await(ctx)
	return b.yarnBackend.finish(ctx, finish)
}
