package manage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/localnode"
	"github.com/treadle-ml/treadle/internal/storage"
)

// These files in a local job's staging folder stand in for a ResourceManager.
const (
	processFile = "am-process"
	killedFile  = "killed"
)

// A localCluster is this machine.
type localCluster struct {
	store  *storage.Store
	folder string
	// child is the master, if this process has started it. Any other goes by its trace.
	child *localnode.Process
	trace *localnode.Trace
}

// StartLocal starts a job's application master in a folder that has its files. The job is killed
// if this process dies.
func StartLocal(
	ctx context.Context, manifest *staging.Manifest, store *storage.Store, workDir string,
) (Cluster, error) {
	child, err := localnode.Start(workDir, []string{staging.Executable, "am"})
	if err != nil {
		return nil, fmt.Errorf("cannot start the application master; does TMPDIR allow programs to run? %w", err)
	}
	trace, _ := json.Marshal(child.Trace()) // it holds nothing that JSON refuses
	// Without it other commands cannot tell whether the job runs, which is no reason to end it.
	_ = store.WriteFile(context.WithoutCancel(ctx), storage.Join(manifest.Folder, processFile), trace)
	return &localCluster{store: store, folder: manifest.Folder, child: child}, nil
}

func (c *localCluster) standing(ctx context.Context) (standing, error) {
	final := standing{result: history.Failed}
	if c.child == nil {
		if alive, err := c.isTraceAlive(ctx); alive || err != nil {
			return standing{running: alive}, err
		}
		final.presumed, final.diagnostics = true, "the application master died before the job's end"
	} else {
		select {
		case <-c.child.Done():
		default:
			return standing{running: true}, nil
		}
		if c.child.Succeeded() {
			return standing{result: history.Succeeded}, nil
		}
		final.diagnostics = "the application master " + c.child.Describe()
	}
	if reason, err := c.store.ReadFile(ctx, storage.Join(c.folder, killedFile)); err == nil {
		final.result, final.diagnostics = history.Killed, string(reason)
	}
	return final, nil
}

func (c *localCluster) isTraceAlive(ctx context.Context) (bool, error) {
	if c.trace == nil {
		content, err := c.store.ReadFile(ctx, storage.Join(c.folder, processFile))
		if errors.Is(err, fs.ErrNotExist) {
			return false, fmt.Errorf("%s has no record of an application master", c.folder)
		} else if err != nil {
			return false, err
		}
		trace := new(localnode.Trace)
		if err := json.Unmarshal(content, trace); err != nil {
			return false, fmt.Errorf("%s in %s is damaged: %w", processFile, c.folder, err)
		}
		c.trace = trace
	}
	return c.trace.IsAlive()
}

func (c *localCluster) kill(ctx context.Context, reason string) error {
	// Without it the job ends as failed.
	_ = c.store.WriteFile(ctx, storage.Join(c.folder, killedFile), []byte(reason))
	if c.child != nil {
		c.child.Kill()
		return nil
	}
	if alive, err := c.isTraceAlive(ctx); !alive {
		return err
	}
	return c.trace.Kill()
}
