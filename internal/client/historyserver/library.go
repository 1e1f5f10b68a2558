package historyserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/job/web"
)

// parallelReads is how many histories are read at once.
const parallelReads = 16

// A library is the histories that the server shows. It looks for them anew each time that it is listed.
type library struct {
	sources []string

	// mu also guards the finder.
	mu     sync.Mutex
	finder *manage.Finder
	byKey  map[string]*entry
}

// An entry is one job in a library.
type entry struct {
	manage.StoredHistory
	// key names the job in URLs. It is the job's id, with a number after it if several histories have that id.
	key    string
	output *eventlog.Browser

	mu sync.Mutex
	// overview is kept once the job has ended.
	overview manage.Overview
}

// newLibrary takes the sources of manage.Finder.Histories, and returns the keys of the jobs that they have now.
func newLibrary(ctx context.Context, finder *manage.Finder, sources []string) (_ *library, keys []string, _ error) {
	l := &library{sources: sources, finder: finder}
	if len(sources) == 0 {
		return l, nil, nil // there is no source to check, and a cluster may be slow to answer
	}
	entries, _, err := l.refresh(ctx)
	for _, each := range entries {
		keys = append(keys, each.key)
	}
	return l, keys, err
}

// refresh looks for the histories again, and returns the newest first, as far as their names tell.
func (l *library) refresh(ctx context.Context) (entries []*entry, problems []string, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	histories, err := l.finder.Histories(ctx, l.sources, func(problem error) {
		problems = append(problems, problem.Error())
	})
	if err != nil {
		return nil, nil, err
	}
	byKey := map[string]*entry{}
	for _, stored := range histories {
		key := stored.ID
		for number := 2; byKey[key] != nil; number++ {
			key = fmt.Sprintf("%s~%d", stored.ID, number)
		}
		byKey[key] = l.byKey[key]
		if byKey[key] == nil || byKey[key].Folder != stored.Folder {
			output := eventlog.NewBrowser(stored.Store, stored.Folder, nil)
			byKey[key] = &entry{StoredHistory: stored, key: key, output: output}
		}
		entries = append(entries, byKey[key])
	}
	l.byKey = byKey
	if len(l.sources) > 0 {
		slices.Reverse(entries)
	}
	return entries, problems, nil
}

// List implements web.Index.
func (l *library) List(ctx context.Context, limit int) (web.Listing, error) {
	entries, problems, err := l.refresh(ctx)
	listing := web.Listing{
		Jobs: []web.Entry{}, Older: max(len(entries)-limit, 0), Problems: append([]string{}, problems...),
	}
	var mu sync.Mutex
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for _, each := range entries[:min(limit, len(entries))] {
		readers.Go(func() error {
			job, err := each.describe(ctx)
			mu.Lock()
			defer mu.Unlock()
			if job.State == manage.Unknown {
				job.State = history.Unfinished // as on its page
			}
			if err == nil {
				listing.Jobs = append(listing.Jobs, web.Entry{
					Key: each.key, ID: job.ID, Name: job.Name, User: job.User, Queue: job.Queue,
					State: string(job.State), Submitted: job.Submitted, Finished: job.Finished,
					MissingParts: job.MissingParts,
				})
			} else if !manage.IsInaccessible(err) {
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

func (e *entry) describe(ctx context.Context) (_ manage.Overview, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.overview.State == "" || !e.overview.HasEnded() {
		e.overview, err = e.Overview(ctx)
	}
	return e.overview, err
}

// Find implements web.Index.
func (l *library) Find(ctx context.Context, key string) (_ web.Job, found bool) {
	known := l.lookUp(key)
	if known == nil {
		_, _, _ = l.refresh(ctx) // List reports any error
		known = l.lookUp(key)
		if known == nil {
			return web.Job{}, false
		}
	}
	return web.Job{Summary: known.Summary, Output: known.output}, true
}

func (l *library) lookUp(key string) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byKey[key]
}
