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

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A StoredHistory is where one job's history is. It may be read concurrently, until its Finder is closed.
type StoredHistory struct {
	// ID is the name of the Folder.
	ID, Folder string
	Store      *storage.Store
	// location is nil for a history that was named by its path, since that job's cluster is not known.
	location *location
}

// Histories finds histories, each once. A source is a job's id, or a path or a pattern with histories at or below it.
// A path without a scheme is local. Without sources it finds all the user's jobs, newest first, and passes to warn
// any problem that only makes that list incomplete.
func (f *Finder) Histories(ctx context.Context, sources []string, warn func(error)) ([]StoredHistory, error) {
	if len(sources) == 0 {
		candidates, problems := f.candidates(ctx)
		for _, problem := range problems {
			warn(problem)
		}
		var histories []StoredHistory
		for _, each := range newestFirst(candidates) {
			histories = append(histories, each.storedHistory())
		}
		return histories, ctx.Err()
	}
	var histories []StoredHistory
	seen := map[string]bool{}
	for _, source := range sources {
		found, err := f.historiesOf(ctx, source)
		if err != nil {
			return nil, err
		}
		for _, each := range found {
			if url := storage.URL(each.Folder); !seen[url] {
				seen[url] = true
				histories = append(histories, each)
			}
		}
	}
	return histories, nil
}

func (l location) storedHistory() StoredHistory { return StoredHistory{l.id, l.history, l.store, &l} }

func (f *Finder) historiesOf(ctx context.Context, source string) ([]StoredHistory, error) {
	if jobmanifest.IsJobID(source) {
		job, err := f.Find(ctx, source)
		if err != nil {
			if copied, _ := f.historiesAt(ctx, source); len(copied) > 0 {
				return copied, nil // the working directory has a folder of that name
			}
			return nil, err
		}
		defer job.Close()
		return []StoredHistory{job.location.storedHistory()}, nil
	}
	return f.historiesAt(ctx, source)
}

func (f *Finder) historiesAt(ctx context.Context, path string) ([]StoredHistory, error) {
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
	files, err := list.Find(ctx, s.store, []string{path})
	if err != nil {
		return nil, jobspec.Usagef("%w; give a job's id, or a folder with jobs' histories", err)
	}
	folders := map[string]bool{}
	for _, file := range files {
		if eventlog.IsSegment(file.Name()) {
			folders[strings.TrimSuffix(file.Path, "/"+file.Name())] = true
		}
	}
	if len(folders) == 0 {
		return nil, jobspec.Usagef("%s has no history of a Treadle job, such as events-001-000001.jsonl; "+
			"`treadle status ID` shows where a job's is", path)
	}
	var histories []StoredHistory
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		id := storage.Info{Path: folder}.Name()
		histories = append(histories, StoredHistory{ID: id, Folder: folder, Store: s.store})
	}
	return histories, nil
}

// Summary reads the history. If that has no end, the job's cluster is asked whether it still runs.
func (h StoredHistory) Summary(ctx context.Context) (*history.Summary, error) {
	summary, err := eventlog.Load(ctx, h.Store, h.Folder)
	if errors.Is(err, fs.ErrNotExist) && h.location != nil {
		return nil, fmt.Errorf("%s has no history in %s; %s: %w", h.ID, h.Folder, searchAdvice, fs.ErrNotExist)
	}
	if err != nil || summary.End != nil || h.location == nil {
		return summary, err
	}
	overview, err := h.Overview(ctx)
	switch {
	case err != nil: // the history alone has to do
	case overview.HasEnded():
		return eventlog.Load(ctx, h.Store, h.Folder) // the end has just been recorded
	case overview.State != Unknown:
		summary.Name, summary.User, summary.Queue = overview.Name, overview.User, overview.Queue
		summary.Submitted = cmp.Or(summary.Submitted, overview.Submitted)
		summary.RunsAt(time.Now())
		summary.TensorBoard = h.boardURL(ctx, summary.BoardAddress)
	}
	return summary, nil
}

// boardURL is empty if the job's key cannot be read.
func (h StoredHistory) boardURL(ctx context.Context, address string) string {
	if address == "" {
		return ""
	}
	job, err := h.location.open(ctx)
	if err != nil {
		return ""
	}
	defer job.Close()
	return job.boardURL(address)
}

// Overview reads only the start and the end of the history.
func (h StoredHistory) Overview(ctx context.Context) (Overview, error) {
	if h.location != nil {
		return (&candidate{location: *h.location}).describe(ctx)
	}
	events, err := eventlog.ReadEnds(ctx, h.Store, h.Folder)
	summary := history.Summarise(events, nil)
	overview := Overview{
		ID:        h.ID,
		Name:      summary.Name,
		User:      summary.User,
		Queue:     summary.Queue,
		State:     Unknown,
		Submitted: summary.Submitted,
	}
	if summary.End != nil {
		overview.State = State(summary.State)
		overview.Finished = summary.Until
		overview.MissingParts = summary.MissingParts
	}
	return overview, err
}
