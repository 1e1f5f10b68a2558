// Package submit checks a job, stages it and starts its application master.
package submit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/staging"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const cleanupTimeout = 30 * time.Second

// ErrJobFailed says that the job failed or was killed, which the terminal has been told.
var ErrJobFailed = errors.New("the job did not succeed")

// A target starts one application master.
type target interface {
	// admit returns the job's id, or why the job cannot run here. It may adjust the job to fit.
	admit(ctx context.Context, manifest *staging.Manifest) (admission, error)
	// start returns nil if the job is in other hands from now on.
	start(ctx context.Context, manifest *staging.Manifest, store *storage.Store) (manage.Cluster, error)
	close()
}

type admission struct {
	id       string
	warnings []string
	// doubt is why the job would be refused, if placement rules leave it in the queue that it names.
	doubt string
	// masterWaits says that the master, too, needs a node that the cluster does not have yet.
	masterWaits bool
}

// A submission is one use of `treadle submit`.
type submission struct {
	flags          *jobspec.Flags
	stdout, stderr io.Writer
	terminal       *manage.Terminal
	manifest       *staging.Manifest
}

// Run runs a job. Its tasks' standard output goes to stdout, and all else to stderr. When ctx ends,
// the job is killed.
func Run(ctx context.Context, flags *jobspec.Flags, stdout, stderr io.Writer) error {
	s := &submission{flags: flags, stdout: stdout, stderr: stderr, terminal: manage.NewTerminal(stdout, stderr)}
	s.manifest = &staging.Manifest{Submitted: time.Now(), Local: flags.Local, Seed: rand.Uint64()}
	if err := s.buildSpec(ctx); err != nil {
		return s.explainFailure(ctx, err)
	}
	home, err := manage.ResolveSubmitter(s.manifest)
	if err != nil {
		return err
	}
	store := s.manifest.OpenStore()
	defer store.Close() //nolint:errcheck // every file has been closed
	var target target = &localTarget{detach: flags.Detach}
	if !flags.Local {
		// The ResourceManager is asked while the files are looked at.
		target, err = newYARNTarget(ctx, s.manifest)
		if err != nil {
			return err
		}
	}
	defer target.close()
	plan, err := staging.Inspect(ctx, store, s.manifest, home, stderr)
	if err != nil {
		return s.explainFailure(ctx, err)
	}
	s.warn(plan.Warnings...)
	s.planTokens(plan)
	admitted, err := target.admit(ctx, s.manifest)
	s.warn(admitted.warnings...)
	if err != nil {
		return s.explainFailure(ctx, err)
	}
	if flags.DryRun {
		if err := plan.CheckFolders(ctx); err != nil {
			return s.explainFailure(ctx, err)
		}
		return s.printPlan(plan, admitted, home)
	}

	s.manifest.ID = admitted.id
	var cluster manage.Cluster
	err = plan.Stage(ctx, stderr)
	if err == nil {
		cluster, err = target.start(ctx, s.manifest, store)
	}
	if err != nil {
		discard(ctx, store, s.manifest.Folder, s.manifest.History)
		return s.explainFailure(ctx, err)
	}
	manage.Remember(s.manifest)
	return s.attend(ctx, store, cluster, admitted)
}

func (s *submission) warn(warnings ...string) {
	for _, warning := range warnings {
		s.terminal.Sayf("warning: %s", warning)
	}
}

func (s *submission) buildSpec(ctx context.Context) error {
	flags, discardConfFile, err := manage.FetchConfFile(ctx, *s.flags)
	if err != nil {
		return err
	}
	defer discardConfFile()
	spec, warnings, err := jobspec.Build(flags)
	s.warn(warnings...)
	if err != nil { // a mistyped key is often the error's cause
		return err
	}
	s.manifest.Spec = spec
	if !flags.Debug || flags.DryRun {
		return nil
	}
	folder, err := os.MkdirTemp("", "treadle-debug-")
	if err != nil {
		return fmt.Errorf("--debug: %w", err)
	}
	file := filepath.Join(folder, "tony-final.xml")
	if err := os.WriteFile(file, spec.Settings.XML(), 0o600); err != nil {
		return fmt.Errorf("--debug: %w", err)
	}
	s.terminal.Sayf("the merged settings are in %s", file)
	return nil
}

func (s *submission) attend(
	ctx context.Context, store *storage.Store, cluster manage.Cluster, admitted admission,
) error {
	manifest, spec := s.manifest, s.manifest.Spec
	vigil := manage.Vigil{
		Startup: spec.StartupTimeout, StartupKey: "tony.am.startup-timeout", UntilRunning: s.flags.Detach,
	}
	if vigil.Startup == 0 && admitted.masterWaits {
		vigil.Startup, vigil.StartupKey = spec.AllocationTimeout, allocationTimeoutKey
	}
	if s.flags.Detach {
		if _, err := fmt.Fprintln(s.stdout, manifest.ID); err != nil {
			return fmt.Errorf("%s has been submitted, but its id cannot be printed: %w", manifest.ID, err)
		}
		// Only a client can enforce a limit on the wait for a master.
		if cluster == nil || vigil.Startup == 0 {
			return nil
		}
		s.terminal = manage.NewTerminal(s.stderr, s.stderr)
	} else {
		var tasks []string
		for _, taskType := range spec.Types {
			tasks = append(tasks, fmt.Sprintf("%d × %s", taskType.Instances, taskType.Name))
		}
		s.terminal.Sayf("submitted %s as %s: %s", manifest.ID, manifest.User.Name, strings.Join(tasks, ", "))
	}
	job, err := manage.New(manifest, store, cluster)
	if err != nil {
		return err
	}
	defer job.Close()
	result, err := job.Attend(ctx, s.terminal, vigil)
	if err == nil && result.IsFailure() {
		return ErrJobFailed
	}
	return err
}

// explainFailure replaces the errors that an interruption causes before there is a job.
func (s *submission) explainFailure(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	s.terminal.Sayf("interrupted before the job had started")
	return ErrJobFailed
}

func discard(ctx context.Context, store *storage.Store, folders ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	for _, folder := range folders {
		if folder != "" {
			_ = store.RemoveAll(ctx, folder) // what is left does no harm, and the failure matters more
		}
	}
}
