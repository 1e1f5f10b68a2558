package historyserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/web"
)

// A Library is the histories that `treadle history` serves. Each list looks for them anew.
type Library struct {
	sources []string

	// mu also guards the finder.
	mu     sync.Mutex
	finder *Finder
	byKey  map[string]*volume
}

type volume struct {
	Record
	key    string
	output *history.Browser

	mu sync.Mutex
	// overview is kept once the job has ended.
	overview Overview
}

// NewLibrary takes the sources of Records, and returns the keys of the jobs that they have now.
func NewLibrary(ctx context.Context, finder *Finder, sources []string) (_ *Library, keys []string, _ error) {
	l := &Library{sources: sources, finder: finder}
	if len(sources) == 0 {
		return l, nil, nil // nothing can be wrong, and a cluster may be slow to answer
	}
	volumes, _, err := l.survey(ctx)
	for _, each := range volumes {
		keys = append(keys, each.key)
	}
	return l, keys, err
}

// survey gives the newest first, as far as their names tell.
func (l *Library) survey(ctx context.Context) (volumes []*volume, problems []string, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	records, err := l.finder.Records(ctx, l.sources, func(problem error) {
		problems = append(problems, problem.Error())
	})
	if err != nil {
		return nil, nil, err
	}
	byKey := map[string]*volume{}
	for _, record := range records {
		key := record.ID
		for namesake := 2; byKey[key] != nil; namesake++ {
			key = fmt.Sprintf("%s~%d", record.ID, namesake)
		}
		byKey[key] = l.byKey[key]
		if byKey[key] == nil || byKey[key].Folder != record.Folder {
			byKey[key] = &volume{Record: record, key: key, output: history.NewBrowser(record.Store, record.Folder, nil)}
		}
		volumes = append(volumes, byKey[key])
	}
	l.byKey = byKey
	if len(l.sources) > 0 {
		slices.Reverse(volumes)
	}
	return volumes, problems, nil
}

// List implements web.Library.
func (l *Library) List(ctx context.Context, limit int) (web.Listing, error) {
	volumes, problems, err := l.survey(ctx)
	listing := web.Listing{
		Jobs: []web.Entry{}, Older: max(len(volumes)-limit, 0), Problems: append([]string{}, problems...),
	}
	var mu sync.Mutex
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for _, each := range volumes[:min(limit, len(volumes))] {
		readers.Go(func() error {
			job, err := each.describe(ctx)
			mu.Lock()
			defer mu.Unlock()
			if job.State == unknown {
				job.State = history.Unfinished // as on its page
			}
			if err == nil {
				listing.Jobs = append(listing.Jobs, web.Entry{
					Key: each.key, ID: job.ID, Name: job.Name, User: job.User, Queue: job.Queue,
					State: string(job.State), Submitted: job.Submitted, Finished: job.Finished,
					MissingParts: job.MissingParts,
				})
			} else if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) { // another user's, or deleted
				listing.Problems = append(listing.Problems, fmt.Sprintf("%s: %v", each.ID, err))
			}
			return nil
		})
	}
	_ = readers.Wait() // each failure is one job's
	slices.SortFunc(listing.Jobs, func(a, b web.Entry) int {
		return cmp.Or(b.Submitted.Compare(a.Submitted), cmp.Compare(b.Key, a.Key))
	})
	return listing, err
}

func (v *volume) describe(ctx context.Context) (_ Overview, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.overview.State == "" || !v.overview.hasEnded() {
		v.overview, err = v.Overview(ctx)
	}
	return v.overview, err
}

// Find implements web.Library.
func (l *Library) Find(ctx context.Context, key string) (_ web.Job, found bool) {
	known := l.lookUp(key)
	if known == nil {
		_, _, _ = l.survey(ctx) // the list tells what is wrong
		known = l.lookUp(key)
		if known == nil {
			return web.Job{}, false
		}
	}
	return web.Job{Summary: known.Summary, Output: known.output}, true
}

func (l *Library) lookUp(key string) *volume {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byKey[key]
}
