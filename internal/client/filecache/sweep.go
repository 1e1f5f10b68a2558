package filecache

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// minIdleTime is how long, whatever the retention, work must have been silent to be taken for dead.
	minIdleTime       = 24 * time.Hour
	heartbeatInterval = time.Hour
	// A submission sweeps at most every sweepInterval, and for at most sweepTimeout.
	sweepInterval = time.Hour
	sweepTimeout  = 2 * time.Second
	// maxRemovals keeps a sweep short. The next submission goes on.
	maxRemovals = 16
	// noticeLife is when a notice of expiry is taken to be that of a submitter who crashed.
	noticeLife = time.Hour
)

// KeepAlive tells other submissions, until ctx ends, that the job's files are still in use.
func (m *Manifest) KeepAlive(ctx context.Context, store *storage.Store) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Many beats can be missed before it matters.
		_ = store.WriteFile(ctx, storage.Join(m.Folder, heartbeatFile), nil)
		for _, file := range m.Files {
			if file.Marker != "" {
				_ = store.WriteFile(ctx, file.Marker, nil)
			}
		}
	}
}

// tidy does what can fail without harm to this job.
func (p *Plan) tidy(ctx context.Context, cache *cacheListing) {
	usedUserCache := p.saveSurveys(ctx)
	retention := p.manifest.Spec.CacheRetention
	if retention <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	// Jobs of any staging folder may be using the user's cache, and only their markers tell.
	shared := expiry{store: p.store, cache: cache, retention: max(retention, minIdleTime)}
	if p.cache == p.userCache {
		shared.jobs, shared.state = p.jobs, p.askYARN
		shared.sweep(ctx)
		return
	}
	expiry{store: p.store, cache: cache, retention: retention, jobs: p.jobs, state: p.askYARN}.sweep(ctx)
	if usedUserCache {
		var err error
		shared.cache, err = listCache(ctx, p.store, p.userCache, "")
		if err == nil {
			shared.sweep(ctx)
		}
	}
}

// A jobState is what a job's cluster says of it.
type jobState int

const (
	// mayRun includes a cluster that cannot be asked.
	mayRun jobState = iota
	ended
	// unheardOf is a job that is local, still being staged, or long forgotten.
	unheardOf
)

// A claim is the part of a manifest that expiry reads, in any version.
type claim struct {
	ID     string          `json:"id"`
	Local  bool            `json:"local"`
	Hadoop hadoopconf.Conf `json:"hadoop"`
	Files  []File          `json:"files"`
}

// owns tells Treadle's folders from those that others have named after a job.
func (c claim) owns(folder storage.Info) bool {
	return c.ID == folder.Name() && slices.ContainsFunc(c.Files, func(file File) bool {
		return file.Name == manifestName
	})
}

// askYARN asks the ResourceManager of that job, which may not be this one's.
func (p *Plan) askYARN(ctx context.Context, job claim) jobState {
	id, err := yarn.ParseApplicationID(job.ID)
	if err != nil || p.manifest.Local {
		return mayRun
	}
	client, err := yarn.NewClient(job.Hadoop, p.manifest.User)
	if err != nil {
		return mayRun
	}
	defer client.Close()
	switch report, err := client.Report(ctx, id); {
	case errors.Is(err, yarn.ErrUnknownApplication):
		return unheardOf
	case err == nil && report.State.Ended():
		return ended
	}
	return mayRun
}

// An expiry removes what is no longer used, with no lock. A submitter writes its manifest and its
// markers, and then looks for notices. An expiry writes a notice, and then looks for manifests and
// at the marker. So at least one sees the other, and gives way.
type expiry struct {
	store     *storage.Store
	cache     *cacheListing
	retention time.Duration
	// jobs is empty for a cache that no manifest refers to.
	jobs  string
	state func(context.Context, claim) jobState
}

func (e expiry) age(t time.Time) time.Duration { return e.cache.now.Sub(t) }

func (e expiry) sweep(ctx context.Context) {
	if e.age(e.cache.swept) < min(e.retention, sweepInterval) ||
		e.store.WriteFile(ctx, storage.Join(e.cache.folder, sweptFile), nil) != nil {
		return
	}
	// A cluster that does not answer must leave time for the rest.
	forJobs, cancel := context.WithTimeout(ctx, sweepTimeout/2)
	defer cancel()
	_ = e.eachJob(forJobs, func(folder storage.Info) error { // the next sweep tries again
		if e.isAbandoned(forJobs, folder) {
			return e.store.RemoveAll(ctx, folder.Path)
		}
		return nil
	})
	e.sweepEntries(ctx)
	for _, info := range e.cache.litter {
		if e.age(info.ModTime) > max(e.retention, minIdleTime) {
			_ = e.store.RemoveAll(ctx, info.Path) // the next sweep tries again
		}
	}
}

func (e expiry) eachJob(ctx context.Context, visit func(folder storage.Info) error) error {
	if e.jobs == "" {
		return nil
	}
	folders, err := e.store.List(ctx, e.jobs)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for _, folder := range folders {
		if folder.IsDir && IsJobID(folder.Name()) {
			group.Go(func() error { return visit(folder) })
		}
	}
	return group.Wait()
}

// readClaim gives an empty claim for a job that has no manifest.
func (e expiry) readClaim(ctx context.Context, folder string) (job claim, _ error) {
	content, err := e.store.ReadFile(ctx, storage.Join(folder, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return job, nil
	} else if err != nil {
		return job, err
	}
	_ = json.Unmarshal(content, &job) // a job cannot run from a damaged one
	return job, nil
}

func (e expiry) isAbandoned(ctx context.Context, folder storage.Info) bool {
	if e.age(folder.ModTime) <= e.retention {
		return false
	}
	// A folder in a bucket has no time of its own.
	files, err := e.store.List(ctx, folder.Path)
	written := folder.ModTime
	for _, file := range files {
		written = later(written, file.ModTime)
	}
	if err != nil || written.IsZero() || e.age(written) <= e.retention {
		return false
	}
	job, err := e.readClaim(ctx, folder.Path)
	if err != nil || !job.owns(folder) {
		return false
	}
	// A job in YARN's queue has no master yet to keep it alive.
	state := unheardOf
	if !job.Local {
		state = e.state(ctx, job)
	}
	return state == ended || state == unheardOf && e.age(written) > minIdleTime
}

// claimedKeys lists the entries that jobs refer to.
func (e expiry) claimedKeys(ctx context.Context) (map[string]bool, error) {
	var mu sync.Mutex
	claimed := map[string]bool{}
	return claimed, e.eachJob(ctx, func(folder storage.Info) error {
		job, err := e.readClaim(ctx, folder.Path)
		mu.Lock()
		defer mu.Unlock()
		for _, file := range job.Files {
			claimed[path.Base(path.Dir(file.Path))] = true
		}
		return err
	})
}

func (e expiry) sweepEntries(ctx context.Context) {
	// A notice left behind would keep its entry from being used for a while.
	lastly, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*sweepTimeout)
	defer cancel()
	var noticed []string
	for key, entry := range e.cache.entries {
		switch stored := storage.Join(e.cache.folder, key); {
		case entry.used.IsZero():
			_ = e.store.WriteFile(ctx, stored+usedSuffix, nil) // its time starts now, or at the next sweep
		case e.age(entry.used) > e.retention && len(noticed) < maxRemovals:
			if notice := stored + expiringSuffix + rand.Text(); e.store.WriteFile(ctx, notice, nil) == nil {
				noticed = append(noticed, key)
				defer e.store.RemoveAll(lastly, notice) //nolint:errcheck // it expires by itself
			}
		}
	}
	if len(noticed) == 0 {
		return
	}
	claimed, err := e.claimedKeys(ctx)
	if err != nil {
		return
	}
	removed := 0
	for _, key := range noticed {
		stored := storage.Join(e.cache.folder, key)
		if marker, err := e.store.Stat(ctx, stored+usedSuffix); claimed[key] || err != nil ||
			e.age(marker.ModTime) <= e.retention {
			continue
		}
		if e.removeEntry(ctx, key) == nil {
			_ = e.store.RemoveAll(ctx, stored+usedSuffix) // the next sweep tries again
			removed++
		}
	}
	if removed > 0 && (len(noticed) == maxRemovals || ctx.Err() != nil) {
		_ = e.store.RemoveAll(lastly, storage.Join(e.cache.folder, sweptFile)) // at worst, the rest waits
	}
}

// removeEntry never leaves part of an unpacked archive under the entry's name.
func (e expiry) removeEntry(ctx context.Context, key string) error {
	stored := storage.Join(e.cache.folder, key)
	if storage.IsLocal(stored) {
		trash := newDraft(e.cache.folder, key)
		if err := os.Rename(stored, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		stored = trash
	}
	return e.store.RemoveAll(ctx, stored)
}
