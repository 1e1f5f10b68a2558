// Package submit is `treadle submit`: it checks a job, stages it, starts its master and follows it. Start reading at
// [Run]. A target is where the master runs, which is YARN (yarn.go) or this machine (local.go).
//
//	flags ─► spec ─► submitter ─┬─► inspect the files ──────────┬─► admit ─► stage ─► start ─► follow to the end
//	                            └─► query the ResourceManager ──┘     │                 │
//	                                                   --dry-run: print the plan        └─► --detach: print the id
//
// Admitting a job refuses what the cluster is sure not to run (admit.go, capacity.go). Nothing is written before the
// job is staged, and if staging or starting fails, the job's folders are removed again. A local job that is detached
// gets a supervisor, which is a process that stands in for the client (supervisor.go).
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
	"github.com/treadle-ml/treadle/internal/client/submitter"
	"github.com/treadle-ml/treadle/internal/client/terminal"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const cleanupTimeout = 30 * time.Second

// ErrJobFailed says that the job failed or was killed. The user has already been told why.
var ErrJobFailed = errors.New("the job did not succeed")

// A target is where one job's master is started.
type target interface {
	// admit returns the job's id, or why the job cannot run here. It may adjust the job to fit.
	admit(ctx context.Context, manifest *jobmanifest.Manifest) (admission, error)
	// start starts the master. The cluster is nil if a supervisor has taken the job over.
	start(ctx context.Context, manifest *jobmanifest.Manifest, store *storage.Store) (manage.Cluster, error)
	close()
}

// An admission is a target's consent to run a job.
type admission struct {
	id       string
	warnings []string
	// queueRefusal is why the job must be refused if YARN's placement rules leave it in the queue that it names.
	queueRefusal string
	// masterWaits says that the master, too, needs a node that the cluster does not have yet.
	masterWaits bool
}

// A submission is one use of `treadle submit`.
type submission struct {
	flags          *jobspec.Flags
	stdout, stderr io.Writer
	printer        *terminal.Printer
	manifest       *jobmanifest.Manifest
}

// Run runs a job. Its tasks' standard output goes to stdout, and all else to stderr. When ctx ends,
// the job is killed.
func Run(ctx context.Context, flags *jobspec.Flags, stdout, stderr io.Writer) error {
	s := &submission{
		flags:    flags,
		stdout:   stdout,
		stderr:   stderr,
		printer:  terminal.NewPrinter(stdout, stderr),
		manifest: &jobmanifest.Manifest{Submitted: time.Now(), Local: flags.Local, Seed: rand.Uint64()},
	}
	if err := s.buildSpec(ctx); err != nil {
		return s.explainFailure(ctx, err)
	}
	home, err := submitter.Resolve(s.manifest)
	if err != nil {
		return err
	}
	store := s.manifest.OpenStore()
	defer store.Close() //nolint:errcheck // every file has been closed
	var target target = &localTarget{detach: flags.Detach}
	if !flags.Local {
		// This queries the ResourceManager in the background, while the files are inspected.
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
	s.warn(PlanTokens(s.manifest, plan)...)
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
		removeFolders(ctx, store, s.manifest.Folder, s.manifest.History)
		return s.explainFailure(ctx, err)
	}
	manage.Remember(s.manifest)
	return s.follow(ctx, store, cluster, admitted)
}

func (s *submission) warn(warnings ...string) {
	for _, warning := range warnings {
		s.printer.Printf("warning: %s", warning)
	}
}

func (s *submission) buildSpec(ctx context.Context) error {
	flags, discardConfFile, err := submitter.FetchConfFile(ctx, *s.flags)
	if err != nil {
		return err
	}
	defer discardConfFile()
	spec, warnings, err := jobspec.Build(flags)
	s.warn(warnings...) // even after an error, since a mistyped key is often its cause
	if err != nil {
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
	s.printer.Printf("the merged settings are in %s", file)
	return nil
}

// follow shows a job that has been started. With --detach it returns as early as it can.
func (s *submission) follow(
	ctx context.Context, store *storage.Store, cluster manage.Cluster, admitted admission,
) error {
	manifest, spec := s.manifest, s.manifest.Spec
	options := manage.WaitOptions{
		StartupTimeout: spec.StartupTimeout, StartupKey: "tony.am.startup-timeout", UntilRunning: s.flags.Detach,
	}
	if options.StartupTimeout == 0 && admitted.masterWaits {
		options.StartupTimeout, options.StartupKey = spec.AllocationTimeout, allocationTimeoutKey
	}
	if s.flags.Detach {
		if _, err := fmt.Fprintln(s.stdout, manifest.ID); err != nil {
			return fmt.Errorf("%s has been submitted, but its id cannot be printed: %w", manifest.ID, err)
		}
		// Only a client can enforce a limit on the wait for a master.
		if cluster == nil || options.StartupTimeout == 0 {
			return nil
		}
		s.printer = terminal.NewPrinter(s.stderr, s.stderr)
	} else {
		var tasks []string
		for _, taskType := range spec.Types {
			tasks = append(tasks, fmt.Sprintf("%d × %s", taskType.Instances, taskType.Name))
		}
		s.printer.Printf("submitted %s as %s: %s", manifest.ID, manifest.User.Name, strings.Join(tasks, ", "))
	}
	job, err := manage.New(manifest, store, cluster)
	if err != nil {
		return err
	}
	defer job.Close()
	result, err := job.Follow(ctx, s.printer, options)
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
	s.printer.Printf("interrupted before the job had started")
	return ErrJobFailed
}

func removeFolders(ctx context.Context, store *storage.Store, folders ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	for _, folder := range folders {
		if folder != "" {
			_ = store.RemoveAll(ctx, folder) // what is left does no harm, and the failure matters more
		}
	}
}
