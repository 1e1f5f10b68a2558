package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Record is where one job's history is. It may be read concurrently, until its Finder is closed.
type Record struct {
	// ID is the name of the Folder.
	ID, Folder string
	Store      *storage.Store
	// place is nil for a history that was named by its path, whose cluster is not known.
	place *place
}

// Records finds histories, each once. A source is a job's id, or a path or a pattern with histories at
// or below it; one without a scheme is local. No source stands for all the user's jobs, newest first.
// A problem that only makes that list incomplete is passed to warn.
func (f *Finder) Records(ctx context.Context, sources []string, warn func(error)) ([]Record, error) {
	if len(sources) == 0 {
		candidates, problems := f.candidates(ctx)
		for _, problem := range problems {
			warn(problem)
		}
		var records []Record
		for _, each := range newestFirst(candidates) {
			records = append(records, each.record())
		}
		return records, ctx.Err()
	}
	var records []Record
	seen := map[string]bool{}
	for _, source := range sources {
		found, err := f.recordsOf(ctx, source)
		if err != nil {
			return nil, err
		}
		for _, record := range found {
			if url := storage.URL(record.Folder); !seen[url] {
				seen[url], records = true, append(records, record)
			}
		}
	}
	return records, nil
}

func (p place) record() Record { return Record{p.id, p.history, p.store, &p} }

func (f *Finder) recordsOf(ctx context.Context, source string) ([]Record, error) {
	if staging.IsJobID(source) {
		job, err := f.Find(ctx, source)
		if err != nil {
			if copied, _ := f.recordsAt(ctx, source); len(copied) > 0 {
				return copied, nil // a folder of that name, here
			}
			return nil, err
		}
		defer job.Close()
		return []Record{job.place.record()}, nil
	}
	return f.recordsAt(ctx, source)
}

func (f *Finder) recordsAt(ctx context.Context, path string) ([]Record, error) {
	s, err := f.site(true, f.settings.HadoopFiles)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(path, ":/") {
		path, err = filepath.Abs(path)
		if err != nil {
			return nil, err
		}
	}
	files, err := s.store.Find(ctx, []string{path})
	if err != nil {
		return nil, jobspec.Usagef("%w; give a job's id, or a folder with jobs' histories", err)
	}
	folders := map[string]bool{}
	for _, file := range files {
		if history.IsSegment(file.Name()) {
			folders[strings.TrimSuffix(file.Path, "/"+file.Name())] = true
		}
	}
	if len(folders) == 0 {
		return nil,
			jobspec.Usagef("%s has no history of a Treadle job, such as events-001-000001.jsonl; `treadle status ID` shows where a job's is", path)
	}
	var records []Record
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		records = append(records, Record{ID: storage.Info{Path: folder}.Name(), Folder: folder, Store: s.store})
	}
	return records, nil
}

// Summary reads the history. If that has no end, the job's cluster is asked whether it still runs.
func (r Record) Summary(ctx context.Context) (*history.Summary, error) {
	summary, err := history.Load(ctx, r.Store, r.Folder)
	if errors.Is(err, fs.ErrNotExist) && r.place != nil {
		return nil, fmt.Errorf("%s has no history in %s; %s: %w", r.ID, r.Folder, searchAdvice, fs.ErrNotExist)
	}
	if err != nil || summary.End != nil || r.place == nil {
		return summary, err
	}
	overview, err := r.Overview(ctx)
	switch {
	case err != nil: // the history stands for itself
	case overview.hasEnded():
		return history.Load(ctx, r.Store, r.Folder) // the end has just been recorded
	case overview.State != unknown:
		summary.Name, summary.User, summary.Queue = overview.Name, overview.User, overview.Queue
		summary.Submitted = cmp.Or(summary.Submitted, overview.Submitted)
		summary.RunsAt(time.Now())
		summary.TensorBoard = r.boardURL(ctx, summary.BoardAddress)
	}
	return summary, nil
}

// boardURL is empty if the job's key cannot be read.
func (r Record) boardURL(ctx context.Context, address string) string {
	if address == "" {
		return ""
	}
	job, err := r.place.open(ctx)
	if err != nil {
		return ""
	}
	defer job.Close()
	return job.boardURL(address)
}

// Overview reads only the start and the end of the history.
func (r Record) Overview(ctx context.Context) (Overview, error) {
	if r.place != nil {
		return (&candidate{place: *r.place}).describe(ctx)
	}
	events, err := history.ReadEnds(ctx, r.Store, r.Folder)
	summary := history.Summarise(events, nil)
	overview := Overview{
		ID:        r.ID,
		Name:      summary.Name,
		User:      summary.User,
		Queue:     summary.Queue,
		State:     unknown,
		Submitted: summary.Submitted,
	}
	if summary.End != nil {
		overview.State, overview.Finished, overview.MissingParts = State(summary.State), summary.Until,
			summary.MissingParts
	}
	return overview, err
}
