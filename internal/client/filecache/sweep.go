package filecache

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// MinIdleTime is how long work must have been silent before it is taken for dead, however short the retention.
	MinIdleTime = 24 * time.Hour
	// SweepTimeout is the most time that a submission should spend on sweeping.
	SweepTimeout = 2 * time.Second
	// sweepInterval is how long one sweep makes further ones needless.
	sweepInterval = time.Hour
	// parallelReads is how many jobs' folders are read at once.
	parallelReads = 8
	// maxRemovals keeps a sweep short. The next submission removes the rest.
	maxRemovals = 16
	// noticeLife is the age at which a notice is taken to be left over from a sweep that crashed.
	noticeLife = time.Hour
)

// A JobState is what a job's cluster says about the job.
type JobState int

const (
	// MayRun is a job that is queued or running, or whose cluster cannot be asked.
	MayRun JobState = iota
	// Ended is a job that has finished, with any result.
	Ended
	// Unknown is a job that is local, is still being staged, or has long been forgotten.
	Unknown
)

// AskYARN asks for a job's state at the ResourceManager that the job was submitted to, which may not be the one that is
// configured now.
func AskYARN(ctx context.Context, job jobmanifest.Outline, user identity.User) JobState {
	id, err := yarn.ParseApplicationID(job.ID)
	if err != nil {
		return MayRun
	}
	client, err := yarn.NewClient(job.Hadoop, user)
	if err != nil {
		return MayRun
	}
	defer client.Close()
	switch report, err := client.Report(ctx, id); {
	case errors.Is(err, yarn.ErrUnknownApplication):
		return Unknown
	case err == nil && report.State.Ended():
		return Ended
	}
	return MayRun
}

// A Sweeper removes what has not been used for the time of Retention.
type Sweeper struct {
	Store     *storage.Store
	Cache     *Listing
	Retention time.Duration
	// Jobs is the parent of the staging folders whose manifests refer to the cache. It may be empty.
	Jobs string
	// StateOf is asked about each job on YARN whose staging folder is idle.
	StateOf func(context.Context, jobmanifest.Outline) JobState
}

func (s Sweeper) age(t time.Time) time.Duration { return s.Cache.now.Sub(t) }

// Sweep does nothing if there has been a recent sweep. It reports no errors, since the next sweep tries again.
func (s Sweeper) Sweep(ctx context.Context) {
	if s.age(s.Cache.swept) < min(s.Retention, sweepInterval) {
		return
	}
	if err := s.Store.WriteFile(ctx, storage.Join(s.Cache.folder, sweptFile), nil); err != nil {
		return
	}
	// A cluster that does not answer must leave time for the rest.
	jobsCtx, cancel := context.WithTimeout(ctx, SweepTimeout/2)
	defer cancel()
	_ = s.eachJob(jobsCtx, func(folder storage.Info) error { // the next sweep tries again
		if s.isAbandoned(jobsCtx, folder) {
			return s.Store.RemoveAll(ctx, folder.Path)
		}
		return nil
	})
	s.sweepEntries(ctx)
	for _, info := range s.Cache.looseFiles {
		if s.age(info.ModTime) > max(s.Retention, MinIdleTime) {
			_ = s.Store.RemoveAll(ctx, info.Path) // the next sweep tries again
		}
	}
}

func (s Sweeper) eachJob(ctx context.Context, visit func(folder storage.Info) error) error {
	if s.Jobs == "" {
		return nil
	}
	folders, err := s.Store.List(ctx, s.Jobs)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, folder := range folders {
		if folder.IsDir && jobmanifest.IsJobID(folder.Name()) {
			group.Go(func() error { return visit(folder) })
		}
	}
	return group.Wait()
}

// isAbandoned says that a staging folder has been idle for the retention, and that its job cannot run any more.
func (s Sweeper) isAbandoned(ctx context.Context, folder storage.Info) bool {
	if s.age(folder.ModTime) <= s.Retention {
		return false
	}
	// A folder in a bucket has no time of its own.
	files, err := s.Store.List(ctx, folder.Path)
	written := folder.ModTime
	for _, file := range files {
		written = later(written, file.ModTime)
	}
	if err != nil || written.IsZero() || s.age(written) <= s.Retention {
		return false
	}
	job, err := jobmanifest.ReadOutline(ctx, s.Store, folder.Path)
	if err != nil || !job.Owns(folder) {
		return false
	}
	// A job in YARN's queue has no master yet to keep it alive.
	state := Unknown
	if !job.Local {
		state = s.StateOf(ctx, job)
	}
	return state == Ended || state == Unknown && s.age(written) > MinIdleTime
}

// keysInUse returns the keys of the entries that jobs' manifests refer to.
func (s Sweeper) keysInUse(ctx context.Context) (map[string]bool, error) {
	var mu sync.Mutex
	inUse := map[string]bool{}
	return inUse, s.eachJob(ctx, func(folder storage.Info) error {
		job, err := jobmanifest.ReadOutline(ctx, s.Store, folder.Path)
		mu.Lock()
		defer mu.Unlock()
		for _, file := range job.Files {
			inUse[path.Base(path.Dir(file.Path))] = true
		}
		return err
	})
}

// sweepEntries removes idle entries by the steps in the package comment.
func (s Sweeper) sweepEntries(ctx context.Context) {
	// Notices are removed even after ctx has ended, since one that is left keeps its entry from being used.
	cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*SweepTimeout)
	defer cancel()
	var noticed []string
	for key, entry := range s.Cache.entries {
		switch stored := storage.Join(s.Cache.folder, key); {
		case entry.used.IsZero():
			_ = s.Store.WriteFile(ctx, stored+MarkerSuffix, nil) // its time starts now, or at the next sweep
		case s.age(entry.used) > s.Retention && len(noticed) < maxRemovals:
			notice := stored + noticeSuffix + rand.Text()
			if err := s.Store.WriteFile(ctx, notice, nil); err == nil {
				noticed = append(noticed, key)
				defer s.Store.RemoveAll(cleanupCtx, notice) //nolint:errcheck // it expires by itself
			}
		}
	}
	if len(noticed) == 0 {
		return
	}
	inUse, err := s.keysInUse(ctx)
	if err != nil {
		return
	}
	removed := 0
	for _, key := range noticed {
		stored := storage.Join(s.Cache.folder, key)
		marker, err := s.Store.Stat(ctx, stored+MarkerSuffix)
		if err != nil || inUse[key] || s.age(marker.ModTime) <= s.Retention {
			continue
		}
		if err := s.removeEntry(ctx, key); err == nil {
			_ = s.Store.RemoveAll(ctx, stored+MarkerSuffix) // the next sweep tries again
			removed++
		}
	}
	// If there may be more to remove, let the next submission sweep without waiting for the interval.
	if removed > 0 && (len(noticed) == maxRemovals || ctx.Err() != nil) {
		_ = s.Store.RemoveAll(cleanupCtx, storage.Join(s.Cache.folder, sweptFile)) // at worst, the rest waits
	}
}

// removeEntry never leaves part of an unpacked archive under the entry's name.
func (s Sweeper) removeEntry(ctx context.Context, key string) error {
	stored := storage.Join(s.Cache.folder, key)
	if storage.IsLocal(stored) {
		trash := NewDraft(s.Cache.folder, key)
		if err := os.Rename(stored, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		stored = trash
	}
	return s.Store.RemoveAll(ctx, stored)
}
