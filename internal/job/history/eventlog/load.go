package eventlog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Load reads the job whose segments are in folder.
func Load(ctx context.Context, store *storage.Store, folder string) (*history.Summary, error) {
	events, err := ReadEvents(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	var series history.Series
	_, err = loadSeries(ctx, store, folder, &series)
	summary := history.Summarise(events, series.Tracks())
	if len(summary.Feeds) == 0 {
		summary.SetFeeds(series.Feeds())
	}
	if _, isUnreadable := errors.AsType[formatError](err); isUnreadable {
		text := "the job's samples are left out: " + err.Error()
		warning := history.Event{Time: summary.Until, Kind: history.Warning, Text: text}
		summary.Messages = append(summary.Messages, warning)
	} else if err != nil {
		return nil, err
	}
	summary.ID = cmp.Or(summary.ID, path.Base(folder))
	return summary, nil
}

// LoadFeeds returns the accounts that a job's master has stored last. The job's end has later ones, if the master has
// recorded it.
func LoadFeeds(ctx context.Context, store *storage.Store, folder string) ([]account.Feed, error) {
	var series history.Series
	_, err := loadSeries(ctx, store, folder, &series)
	return series.Feeds(), err
}

// loadSeries takes in the stored tracks and accounts, and returns the files that had them.
func loadSeries(
	ctx context.Context, store *storage.Store, folder string, series *history.Series,
) (files []string, _ error) {
	const tries = 3 // a running job replaces its file
	for try := 1; ; try++ {
		segments, err := listSegments(ctx, store, folder, seriesStream)
		for i := 0; i < len(segments) && err == nil; i++ {
			var lines []seriesLine
			lines, err = readLines[seriesLine](ctx, store, segments[i].path, seriesFormat)
			if err == nil {
				files = append(files, segments[i].path)
			}
			for _, line := range lines {
				if line.Track != nil {
					series.Add(line.RunID, line.Usage, line.Points...)
				}
				series.SetFeeds(line.Feeds)
			}
		}
		if !errors.Is(err, fs.ErrNotExist) || try == tries {
			return files, err
		}
	}
}
