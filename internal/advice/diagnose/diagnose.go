// Package diagnose checks a client, its cluster and each of the nodes, and keeps the findings in an archive that can be
// passed on.
//
// Start at [Run], which takes these steps:
//
//	read the settings and the user's identity             settings.go
//	ask the ResourceManager about the cluster             cluster.go
//	submit package sweep's master, and wait for it        probes.go, wait.go
//	  (with --local, run one probe here instead)          local.go
//	turn each node's outcome into checks                  nodes.go, failures.go, network.go
//	read a job's status and logs, if an id is given       job.go
//	mask secrets, print the report, write the archive     secrets.go, text.go, archive.go
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/escape"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const cleanupTimeout = 30 * time.Second

// Options say what to check, and where the findings go.
type Options struct {
	// Flags are those of `treadle submit` that shape a task's container.
	Flags jobspec.Flags
	// JobID, unless it is empty, is a job whose status and logs are added.
	JobID string
	// Nodes are the hosts, or NodeManagers' addresses, to check. If there are none, all are checked.
	Nodes []string
	Paths probe.Paths
	// Wait bounds the wait for a container. Limit bounds a probe's start, and then again its checks.
	Wait, Limit time.Duration

	LocalFolder, RemoteFolder string
	JSON, Verbose             bool
	// Version is Treadle's.
	Version string
}

// A diagnosis is one use of the command.
type diagnosis struct {
	Options
	stderr io.Writer
	// job is the job that the settings describe. manifest is that of the probes, which stand in for its tasks.
	job      *jobspec.Spec
	manifest *jobmanifest.Manifest
	store    *storage.Store
	secrets  secrets
	report   *Report
	// These are further files for the archive, by name. They are cleaned last, when all secrets are known.
	settings map[string]map[string]string
	logs     map[string]string
}

// Run prints the findings on stdout, and its progress on stderr. It returns an error if a check has
// failed. When ctx ends, it stops the probes and removes their files.
func Run(ctx context.Context, options Options, stdout, stderr io.Writer) error {
	d := &diagnosis{
		Options: options, stderr: stderr, settings: map[string]map[string]string{}, logs: map[string]string{},
	}
	d.report = &Report{
		Format: formatName, Version: formatVersion, Time: time.Now().UTC(), Treadle: options.Version, Nodes: []Node{},
	}
	err := d.run(ctx, stdout)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func (d *diagnosis) run(ctx context.Context, stdout io.Writer) error {
	if err := d.checkOptions(); err != nil {
		return err
	}
	if err := d.buildSpecs(ctx); err != nil {
		return err
	}
	archive, err := prepareArchive(d.LocalFolder, d.report.Time)
	if err != nil {
		return err
	}

	home, resolved := d.checkIdentity()
	d.store = d.manifest.OpenStore()
	defer d.store.Close() //nolint:errcheck // every file has been closed
	switch {
	case !resolved:
	case d.manifest.Local:
		d.checkThisMachine(ctx, home)
	default:
		d.checkCluster(ctx, home)
	}
	if d.JobID != "" {
		d.collectJob(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return d.writeFindings(ctx, archive, stdout)
}

func (d *diagnosis) checkOptions() error {
	d.Flags.Local = d.Flags.Local || strings.HasPrefix(d.JobID, "local_")
	switch {
	case d.JobID != "" && !jobmanifest.IsJobID(d.JobID):
		return jobspec.Usagef("%q is not a job's id, such as application_1700000000000_0001; `treadle list` shows them",
			d.JobID)
	case d.Wait <= 0 || d.Limit <= 0:
		return jobspec.Usagef("--wait and --timeout take a time above zero, such as 2m")
	case d.Flags.Local && len(d.Nodes) > 0:
		return jobspec.Usagef("--node chooses among a cluster's nodes, and does not go with --local or a local job")
	}
	return nil
}

// writeFindings writes the archive and prints the report. It prints it even if the archive cannot be written.
func (d *diagnosis) writeFindings(ctx context.Context, archive archive, stdout io.Writer) error {
	d.secrets.cleanReport(d.report)
	files := d.files()
	shown := d.report.text(d.Verbose)
	if d.JSON {
		shown = files[reportFile]
	}
	stored := archive.write(files)
	if _, err := io.WriteString(stdout, shown); err != nil || stored != nil {
		return errors.Join(err, stored)
	}
	d.logf("the archive is %s", archive.path)
	if d.RemoteFolder != "" {
		copied, err := archive.copyTo(ctx, d.store, d.resolve(d.RemoteFolder))
		if err != nil {
			return fmt.Errorf("--remote_folder: %w", err)
		}
		d.logf("a copy is at %s", copied)
	}
	if failed := d.report.countStatuses()[check.Fail]; failed > 0 {
		return fmt.Errorf("%s failed", plural.Count(failed, "check"))
	}
	return nil
}

// resolve completes a URL such as hdfs:///reports. A path without a scheme is on this machine.
func (d *diagnosis) resolve(path string) string {
	if storage.IsLocal(path) {
		here, _ := os.Getwd() // if this fails, so does the write, which reports it
		return storage.Resolve(here, path)
	}
	return storage.Resolve(d.manifest.Hadoop.DefaultFS(), path)
}

func (d *diagnosis) add(checks ...check.Check) { d.report.Client = append(d.report.Client, checks...) }

func (d *diagnosis) logf(format string, args ...any) {
	message := escape.Controls(d.secrets.mask(fmt.Sprintf(format, args...)))
	_, _ = fmt.Fprintln(d.stderr, "treadle:", message) // there is nowhere to report a failure to
}
