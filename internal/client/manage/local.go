package manage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/localnode"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// These files in a local job's staging folder stand in for a ResourceManager.
const (
	processFile = "am-process"
	killedFile  = "killed"
)

// A localCluster runs a job's master on this machine.
type localCluster struct {
	store  *storage.Store
	folder string
	// child is the master, if this process has started it. Otherwise the master is reached through its handle.
	child  *localnode.Process
	handle *localnode.Handle
}

// StartLocal starts a job's master in a folder that has its files. The job is killed if this process dies.
func StartLocal(
	ctx context.Context, manifest *jobmanifest.Manifest, store *storage.Store, workDir string,
) (Cluster, error) {
	child, err := localnode.Start(workDir, []string{jobmanifest.Executable, "am"})
	if err != nil {
		return nil, fmt.Errorf("cannot start the application master; does TMPDIR allow programs to run? %w", err)
	}
	handle, _ := json.Marshal(child.Handle()) // it holds nothing that JSON refuses
	// If this write fails, other commands cannot tell whether the job runs. That is no reason to end the job.
	_ = store.WriteFile(context.WithoutCancel(ctx), storage.Join(manifest.Folder, processFile), handle)
	return &localCluster{store: store, folder: manifest.Folder, child: child}, nil
}

func (c *localCluster) appStatus(ctx context.Context) (appStatus, error) {
	final := appStatus{result: history.Failed}
	if c.child == nil {
		if alive, err := c.isMasterAlive(ctx); alive || err != nil {
			return appStatus{running: alive}, err
		}
		final.presumed = true
		final.diagnostics = "the application master died before the job's end"
	} else {
		select {
		case <-c.child.Done():
		default:
			return appStatus{running: true}, nil
		}
		if c.child.Succeeded() {
			return appStatus{result: history.Succeeded}, nil
		}
		final.diagnostics = "the application master " + c.child.Describe()
	}
	if reason, err := c.store.ReadFile(ctx, storage.Join(c.folder, killedFile)); err == nil {
		final.result, final.diagnostics = history.Killed, string(reason)
	}
	return final, nil
}

func (c *localCluster) isMasterAlive(ctx context.Context) (bool, error) {
	if c.handle == nil {
		content, err := c.store.ReadFile(ctx, storage.Join(c.folder, processFile))
		if errors.Is(err, fs.ErrNotExist) {
			return false, fmt.Errorf("%s has no record of an application master", c.folder)
		} else if err != nil {
			return false, err
		}
		handle := new(localnode.Handle)
		if err := json.Unmarshal(content, handle); err != nil {
			return false, fmt.Errorf("%s in %s is damaged: %w", processFile, c.folder, err)
		}
		c.handle = handle
	}
	return c.handle.IsAlive()
}

func (c *localCluster) kill(ctx context.Context, reason string) error {
	// If this write fails, the job ends as failed rather than as killed.
	_ = c.store.WriteFile(ctx, storage.Join(c.folder, killedFile), []byte(reason))
	if c.child != nil {
		c.child.Kill()
		return nil
	}
	if alive, err := c.isMasterAlive(ctx); !alive {
		return err
	}
	return c.handle.Kill()
}
