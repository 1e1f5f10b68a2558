package diagnose

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/client/submit"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	stagingCheck check.Name = "staging"
	dataCheck    check.Name = "data"
	masterCheck  check.Name = "master"

	answerTimeout = 10 * time.Second
	// killLag is about how long containers outlive their application: a node's heartbeat, and YARN's grace.
	killLag = 1500 * time.Millisecond
)

// checkNodes runs a probe on each chosen node. It returns nil unless the probes' master has succeeded.
func (d *diagnosis) checkNodes(ctx context.Context, cluster *submit.Cluster, home string) *sweep.Result {
	config := d.chooseTargets(cluster)
	config.Paths.Read = d.findSamples(ctx)
	d.manifest.ID = cluster.ID.String()
	defer d.unstage(ctx)
	if !d.stage(ctx, home, config) || len(config.Targets) == 0 {
		return nil
	}
	var contact masterContact
	result, err := d.runMaster(ctx, cluster, len(config.Targets), &contact)
	if err != nil {
		d.add(judgeFailedMaster(err))
		return nil
	}
	d.add(masterCheck.Passf("%s ran on %s", cluster.ID, result.Host), contact.judgeControlPort())
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	nodesNow, _ := cluster.Client.Nodes(asking) // the earlier list does almost as well
	d.addOutcomes(config, result.Outcomes, nodesNow)
	return &result
}

// findSamples picks one file to read from each --read path, so that a large folder is not listed by every node. Local
// paths are left as they are, since only a node can look at its own disks.
func (d *diagnosis) findSamples(ctx context.Context) (samples []string) {
	ctx, cancel := context.WithTimeout(ctx, d.Limit)
	defer cancel()
	for _, path := range d.Paths.Read {
		path = storage.Resolve(d.manifest.Base, path)
		if storage.IsLocal(path) {
			samples = append(samples, storage.URL(path))
		} else if files, err := list.FindFiles(ctx, d.store, []string{path}); err != nil {
			d.add(dataCheck.Failf("%v", err).
				WithFix("Check the path. One without a scheme is on the default file system."))
		} else {
			d.add(dataCheck.Passf("%s has %s", path, plural.Count(files.Len(), "file")))
			samples = append(samples, files.At(0).Path)
		}
	}
	return samples
}

// stage does what `treadle submit` does with a job's files. It adds the sweep's config if there will be a master to
// read it.
func (d *diagnosis) stage(ctx context.Context, home string, config sweep.Config) (succeeded bool) {
	files, err := staging.Inspect(ctx, d.store, d.manifest, home, d.stderr)
	if err == nil {
		for _, warning := range append(files.Warnings, submit.PlanTokens(d.manifest, files)...) {
			d.add(stagingCheck.Warnf("%s", warning))
		}
		err = files.Stage(ctx, d.stderr)
	}
	if err == nil && len(config.Targets) > 0 {
		err = config.Stage(ctx, d.store, d.manifest)
	}
	if err != nil {
		d.add(stagingCheck.Failf("%v", err))
		return false
	}
	d.add(stagingCheck.Passf("a job's files can be put in %s, and its history in %s",
		storage.Join(d.manifest.Folder, ".."), storage.Join(d.manifest.History, "..")))
	return true
}

// unstage removes the probes' files, but not the cache, which jobs share.
func (d *diagnosis) unstage(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	for _, folder := range []string{d.manifest.Folder, d.manifest.History} {
		if folder != "" {
			_ = d.store.RemoveAll(ctx, folder) // what is left expires, and the findings matter more
		}
	}
}

func (d *diagnosis) runMaster(
	ctx context.Context, cluster *submit.Cluster, nodes int, contact *masterContact,
) (sweep.Result, error) {
	d.manifest.Spec.Master.MemoryMB = min(d.manifest.Spec.Master.MemoryMB, cluster.Largest.MemoryMB)
	err := cluster.Start(ctx, d.manifest, d.store, sweep.Command)
	if err != nil && ctx.Err() == nil && !errors.Is(err, yarn.ErrUnreachable) {
		return sweep.Result{}, fmt.Errorf("%w: %w", errRefused, err)
	}
	if err == nil {
		d.logf("probing %s as %s", plural.Count(nodes, "node"), cluster.ID)
		err = d.awaitMaster(ctx, cluster, nodes, contact)
	}
	if err == nil {
		return sweep.FetchResult(ctx, d.store, d.manifest)
	}
	d.killProbes(ctx, cluster) // a submission that was cut off may have been carried out, too
	return sweep.Result{}, err
}

// killProbes kills the application, and waits until its containers have gone. It removes the files first, since a probe
// writes only in a folder that it has found. A probe that had just found it is gone by the time that the caller removes
// them again.
func (d *diagnosis) killProbes(ctx context.Context, cluster *submit.Cluster) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := cluster.Client.Kill(ctx, cluster.ID); err != nil && !errors.Is(err, yarn.ErrUnknownApplication) {
		d.logf("warning: %v; run `yarn application -kill %s`", err, cluster.ID)
	}
	d.unstage(ctx)
	time.Sleep(killLag)
}

var errRefused = errors.New("the cluster refused the probes")

func judgeFailedMaster(err error) check.Check {
	found := masterCheck.Failf("%s", excerpt(err.Error()))
	switch {
	case errors.Is(err, errRefused):
		return found.WithFix(
			"It would refuse a job too. Check tony.yarn.queue, the node label, and who may submit to that queue.")
	case errors.Is(err, errNoMaster):
		return found.WithFix("Raise --wait, or set tony.yarn.queue to a queue with room.")
	}
	return found.WithFix(adviseOnExit(err.Error()))
}
