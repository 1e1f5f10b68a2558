package submit

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/localnode"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A localCluster runs the application master as a child process, in a temporary folder.
type localCluster struct {
	workDir string
	master  *localnode.Process
	killed  atomic.Bool
}

func (*localCluster) admit(context.Context, *jobspec.Spec) (string, error) {
	return fmt.Sprintf("local_%d_%d", time.Now().UnixMilli(), os.Getpid()), nil
}

func (c *localCluster) start(ctx context.Context, manifest *staging.Manifest, store *storage.Store) (err error) {
	if c.workDir, err = os.MkdirTemp("", "treadle-"+manifest.ID+"-"); err != nil {
		return err
	}
	for _, file := range manifest.FilesFor("") {
		if err := staging.Localize(ctx, store, file, c.workDir); err != nil {
			return err
		}
	}
	if c.master, err = localnode.Start(c.workDir, []string{staging.Executable, "am"}); err != nil {
		return fmt.Errorf("cannot start the application master; does TMPDIR allow programs to run? %w", err)
	}
	return nil
}

func (c *localCluster) status(context.Context) (status, error) {
	select {
	case <-c.master.Done():
	default:
		return status{running: true}, nil
	}
	switch {
	case c.master.Succeeded():
		return status{result: history.Succeeded}, nil
	case c.killed.Load():
		return status{result: history.Killed}, nil
	default:
		return status{result: history.Failed, diagnostics: "the application master " + c.master.Describe()}, nil
	}
}

func (c *localCluster) kill(context.Context) error {
	c.killed.Store(true)
	c.master.Kill()
	return nil
}

func (c *localCluster) close() {
	if c.workDir != "" {
		_ = os.RemoveAll(c.workDir) // what a task has made undeletable is its user's to remove
	}
}
