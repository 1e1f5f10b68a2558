// Package submit stages a job, starts its application master and follows it to its end.
package submit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoopconf"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/identity"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
	"github.com/treadle-ml/treadle/internal/storage"
)

const cleanupTimeout = 30 * time.Second

// ErrJobFailed says that the job failed or was killed, which the terminal has been told.
var ErrJobFailed = errors.New("the job did not succeed")

// A cluster runs one application master.
type cluster interface {
	// admit returns the job's id, or why the job cannot run here.
	admit(ctx context.Context, spec *jobspec.Spec) (string, error)
	start(ctx context.Context, manifest *staging.Manifest, store *storage.Store) error
	status(ctx context.Context) (status, error)
	kill(ctx context.Context) error
	close()
}

type status struct {
	running bool
	attempt int
	// result is empty until the job has ended.
	result      history.Result
	diagnostics string
}

// Run runs a job. Its tasks' standard output goes to stdout, and all else to stderr. When ctx ends,
// the job is killed.
func Run(ctx context.Context, flags *jobspec.Flags, stdout, stderr io.Writer) error {
	terminal := &terminal{stdout: stdout, stderr: stderr, started: time.Now()}
	spec, warnings, err := jobspec.Build(flags)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		terminal.sayf("warning: %s", warning)
	}
	manifest := &staging.Manifest{Submitted: terminal.started, Local: flags.Local, Spec: spec, Seed: rand.Uint64()}
	home, err := resolveSubmitter(manifest)
	if err != nil {
		return err
	}
	store := manifest.OpenStore()
	defer store.Close() //nolint:errcheck // every file has been closed
	plan, err := staging.Inspect(ctx, store, manifest, home, stderr)
	if err != nil {
		return explainFailure(ctx, terminal, err)
	}
	for _, warning := range plan.Warnings {
		terminal.sayf("warning: %s", warning)
	}
	var target cluster = &localCluster{}
	if !flags.Local {
		if target, err = newYARNCluster(manifest); err != nil {
			return err
		}
	}
	defer target.close()
	if manifest.ID, err = target.admit(ctx, spec); err != nil {
		return explainFailure(ctx, terminal, err)
	}

	if err = plan.Stage(ctx, stderr); err == nil {
		err = target.start(ctx, manifest, store)
	}
	if err != nil {
		discard(ctx, store, manifest.Folder, manifest.History)
		return explainFailure(ctx, terminal, err)
	}
	terminal.submitted(manifest)
	result, err := follow(ctx, target, manifest, store, terminal)
	if err != nil {
		return err // the job may still be running, and needs its files
	}
	discard(ctx, store, manifest.Folder) // a master that was killed has not
	if result != history.Succeeded {
		return ErrJobFailed
	}
	return nil
}

// explainFailure replaces the errors that an interruption causes before there is a job.
func explainFailure(ctx context.Context, terminal *terminal, err error) error {
	if ctx.Err() == nil {
		return err
	}
	terminal.sayf("interrupted before the job had started")
	return ErrJobFailed
}

// resolveSubmitter fills in who submits and to which Hadoop, and returns that user's home.
func resolveSubmitter(manifest *staging.Manifest) (home string, _ error) {
	hadoop, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
	if err == nil {
		manifest.User, err = identity.Resolve(hadoop, os.Getenv)
	}
	if err != nil {
		if !manifest.Local {
			return "", jobspec.UsageError{Cause: err}
		}
		manifest.HadoopProblem, manifest.User.Name = err.Error(), cmp.Or(os.Getenv("USER"), "unknown")
	}
	manifest.Hadoop = hadoop.WithoutSecrets()
	if home, err = os.UserHomeDir(); !manifest.Local && !storage.IsLocal(hadoop.DefaultFS()) {
		home = storage.Join(hadoop.DefaultFS(), cmp.Or(hadoop.Get("dfs.user.home.dir.prefix"), "/user"), manifest.User.Name)
	} else if err != nil && manifest.Spec.StagingDir == "" {
		return "", jobspec.Usagef("%w; set treadle.staging.dir", err)
	}
	if manifest.Base = cmp.Or(home, "/"); manifest.Local {
		// A task's own directory is deleted with its container.
		manifest.Base, err = os.Getwd()
		return home, err
	}
	return home, nil
}

func discard(ctx context.Context, store *storage.Store, folders ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	for _, folder := range folders {
		if folder != "" {
			_ = store.RemoveAll(ctx, folder) // what is left does no harm, and the job's result matters more
		}
	}
}
