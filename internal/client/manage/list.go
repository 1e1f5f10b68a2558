package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

const parallelReads = 16

// A Listing is a user's jobs, newest first.
type Listing struct {
	Jobs []Overview
	// Older is how many jobs were left out because of the limit.
	Older int
	// Problems are the errors because of which jobs may be missing.
	Problems []error
}

// A candidate is a job that may be listed, and of which nothing has been read yet.
type candidate struct {
	location
	// time is the best estimate of when the job was submitted.
	time time.Time
	// active says that the job may not have ended.
	active bool
	// report is nil unless a ResourceManager remembers the job.
	report *yarn.Report
}

// List returns the jobs that have not ended, and up to limit of the newest others. It reads the histories only of the
// jobs that it returns, and not of those that their cluster reports as running or succeeded.
func (f *Finder) List(ctx context.Context, limit int) (Listing, error) {
	candidates, problems := f.candidates(ctx)
	listing := Listing{Jobs: []Overview{}, Problems: problems}
	chosen := slices.DeleteFunc(newestFirst(candidates), func(c *candidate) bool {
		if !c.active {
			limit--
		}
		return !c.active && limit < 0
	})
	listing.Older = len(candidates) - len(chosen)
	overviews, failures := make([]Overview, len(chosen)), make([]error, len(chosen))
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for i, each := range chosen {
		readers.Go(func() error {
			overviews[i], failures[i] = each.describe(ctx)
			return nil
		})
	}
	_ = readers.Wait() // each failure is one job's
	for i, err := range failures {
		if err == nil {
			listing.Jobs = append(listing.Jobs, overviews[i])
		} else if !IsInaccessible(err) {
			listing.Problems = append(listing.Problems, fmt.Errorf("%s: %w", chosen[i].id, err))
		}
	}
	return listing, ctx.Err()
}

// IsInaccessible says that an error is only about a job that is another user's, or that has been deleted. A list
// leaves such a job out without a warning.
func IsInaccessible(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)
}

func (f *Finder) candidates(ctx context.Context) (_ map[string]*candidate, problems []error) {
	candidates := map[string]*candidate{}
	for _, local := range []bool{true, false} {
		s, err := f.site(local, f.settings.HadoopFiles)
		if err == nil {
			err = s.addCandidates(ctx, candidates)
		}
		if err != nil && !errors.Is(err, errNoCluster) {
			problems = append(problems, err)
		}
	}
	for _, id := range prunePointers() {
		if p, found := readPointer(id); found {
			if where, reachable := f.pointedTo(id, p); reachable {
				candidates[id] = where.candidate(ctx, p.written)
			}
		}
	}
	for _, s := range f.sites {
		if err := s.addReports(ctx, candidates); err != nil {
			problems = append(problems, err)
		}
	}
	return candidates, problems
}

func newestFirst(candidates map[string]*candidate) []*candidate {
	return slices.SortedFunc(maps.Values(candidates), func(a, b *candidate) int {
		return cmp.Or(b.time.Compare(a.time), cmp.Compare(b.id, a.id))
	})
}

// ListLocal is List for the jobs of `submit --local` alone. It asks no cluster.
func (f *Finder) ListLocal(ctx context.Context, limit int) (Listing, error) {
	local := Finder{settings: f.settings, sites: map[siteKey]*site{}, onlyLocal: true}
	defer local.Close()
	return local.List(ctx, limit)
}

// addCandidates adds the jobs that have a history or staged files at the site.
func (s *site) addCandidates(ctx context.Context, candidates map[string]*candidate) error {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	for _, parent := range []string{s.histories, s.jobs} {
		folders, err := s.store.List(ctx, parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, folder := range folders {
			if id := folder.Name(); jobmanifest.IsJobID(id) && isLocal(id) == (s.client == nil) {
				candidates[id] = &candidate{
					location: s.location(id), time: submissionTime(id, folder.ModTime), active: parent == s.jobs,
				}
			}
		}
	}
	return nil
}

func (l location) candidate(ctx context.Context, written time.Time) *candidate {
	c := &candidate{location: l, time: submissionTime(l.id, written)}
	if l.client == nil { // for a job on YARN, addReports sets active
		_, err := l.store.Stat(ctx, l.folder)
		c.active = err == nil
	}
	return c
}

// submissionTime estimates when a job was submitted. A local job's id holds that time. For a job on YARN, written is
// used, which is the time of one of the job's files or folders. In a bucket folders have no time, so such a job is
// ordered by its id: the ResourceManager's start, and the job's number there.
func submissionTime(id string, written time.Time) time.Time {
	if !isLocal(id) && !written.IsZero() {
		return written
	}
	parts := strings.Split(id, "_")
	milliseconds, _ := strconv.ParseInt(parts[1], 10, 64) // too many digits give the largest number
	number, _ := strconv.ParseInt(parts[2], 10, 32)
	return time.UnixMilli(milliseconds).Add(time.Duration(number))
}

// addReports asks the ResourceManager about all of the site's jobs in one call.
func (s *site) addReports(ctx context.Context, candidates map[string]*candidate) error {
	if s.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	reports, err := s.client.Applications(ctx, s.manifest.User.Name, "")
	for _, report := range reports {
		if c := candidates[report.ID.String()]; c != nil {
			c.report = &report
			c.time = report.Started
			c.active = !report.State.Ended()
		}
	}
	if err != nil {
		s.unreachable = err
	}
	return err
}

func (c *candidate) describe(ctx context.Context) (Overview, error) {
	if c.report != nil {
		current := appStatusOf(*c.report)
		state := cmp.Or(State(current.result), waiting)
		if current.running {
			state = running
		}
		overview := Overview{
			ID: c.id, Name: current.name, User: current.user, Queue: current.queue, State: state,
			Submitted: current.submitted, Finished: current.finished,
		}
		if overview.HasEnded() && current.result != history.Succeeded {
			overview.MissingParts = c.missingParts(ctx)
		}
		return overview, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*answerTimeout)
	defer cancel()
	job, err := c.open(ctx)
	if err != nil {
		return Overview{}, err
	}
	defer job.Close()
	if err := job.checkExists(ctx); err != nil {
		return Overview{}, err
	}
	if c.unreachable != nil {
		job.cluster = unreachableCluster{c.unreachable}
	}
	status, err := job.status(ctx, eventlog.ReadEnds)
	if err != nil {
		return Overview{}, err
	}
	return status.Overview, nil
}

// missingParts is 0 if the history cannot be read. The job's state shows even then that it has not succeeded.
func (c *candidate) missingParts(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	events, _ := eventlog.ReadEnds(ctx, c.store, c.history)
	return history.Summarise(events, nil).MissingParts
}

// An unreachableCluster stands in for one that has failed to answer, so that it is not waited for again.
type unreachableCluster struct{ cause error }

func (c unreachableCluster) appStatus(context.Context) (appStatus, error) {
	return appStatus{}, c.cause
}
func (c unreachableCluster) kill(context.Context, string) error { return c.cause }
