package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/yarn"
)

// firstContactTimeout is far below the 15 minutes that a running job waits for a ResourceManager:
// at this point a wrong address is the likelier cause, and someone is watching.
const firstContactTimeout = 20 * time.Second

type yarnCluster struct {
	client *yarn.Client
	id     yarn.ApplicationID
}

func newYARNCluster(manifest *staging.Manifest) (cluster, error) {
	client, err := yarn.NewClient(manifest.Hadoop, manifest.User)
	if err != nil {
		return nil, jobspec.Usagef("%w; or add --local to run without Hadoop", err)
	}
	return &yarnCluster{client: client}, nil
}

func (c *yarnCluster) admit(ctx context.Context, spec *jobspec.Spec) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, firstContactTimeout)
	defer cancel()
	known, err := c.client.ResourceTypes(ctx)
	if err != nil {
		return "", err
	}
	var largest yarn.Resources
	if c.id, largest, err = c.client.NewApplication(ctx); err != nil {
		return "", err
	}
	for _, taskType := range spec.Types {
		wanted := taskType.Resources
		if wanted.GPUs > 0 && !slices.Contains(known, yarn.GPUResourceType) {
			return "", jobspec.Usagef("tony.%s.gpus is %d, but this cluster does not schedule GPUs: %s is not among its yarn.resource-types",
				taskType.Name, wanted.GPUs, yarn.GPUResourceType)
		}
		if wanted.MemoryMB > largest.MemoryMB || wanted.VCores > largest.VCores || wanted.GPUs > largest.GPUs {
			return "", jobspec.Usagef("a %s asks for %s, but the largest container is %s; lower tony.%[1]s.memory, .vcores or .gpus",
				taskType.Name, wanted, jobspec.Resources(largest))
		}
	}
	spec.AM.MemoryMB, spec.AM.VCores = min(spec.AM.MemoryMB, largest.MemoryMB), min(spec.AM.VCores, largest.VCores)
	return c.id.String(), nil
}

func (c *yarnCluster) start(ctx context.Context, manifest *staging.Manifest, store *storage.Store) error {
	files, err := staging.LocalResources(ctx, store, manifest.FilesFor(""))
	if err != nil {
		return err
	}
	spec := manifest.Spec
	err = c.client.Submit(ctx, yarn.Submission{
		ID: c.id, Name: spec.Name, Queue: spec.Queue, Type: spec.Kind, Tags: spec.Tags, Resources: yarn.Resources(spec.AM),
		Launch: yarn.Launch{Files: files, Args: []string{staging.Executable, "am"}, Stdout: "stdout", Stderr: "stderr"},
	})
	if err == nil {
		return nil
	}
	if ctx.Err() == nil && !errors.Is(err, yarn.ErrUnreachable) {
		return jobspec.Usagef("the cluster refused the job: %w", err)
	}
	// An interrupted call may have been carried out.
	killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstContactTimeout)
	defer cancel()
	_ = c.kill(killing) // most likely there is nothing to kill
	return fmt.Errorf("cannot submit the job: %w", err)
}

func (c *yarnCluster) status(ctx context.Context) (status, error) {
	report, err := c.client.Report(ctx, c.id)
	current := status{running: report.State == yarn.StateRunning, attempt: report.Attempt, diagnostics: report.Diagnostics}
	switch {
	case !report.State.Ended():
	case report.FinalStatus == yarn.FinalSucceeded:
		current.result = history.Succeeded
	case report.FinalStatus == yarn.FinalKilled:
		current.result = history.Killed
	default:
		current.result = history.Failed
	}
	return current, err
}

func (c *yarnCluster) kill(ctx context.Context) error { return c.client.Kill(ctx, c.id) }
func (c *yarnCluster) close()                         { c.client.Close() }
