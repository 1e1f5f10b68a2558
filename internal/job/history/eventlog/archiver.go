package eventlog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// Segments are written ever less often, so that a week's job does not leave a million of them.
	firstInterval, lastInterval = 2 * time.Second, 5 * time.Minute
	maxOutputSegments           = 256
	maxSegmentBytes             = 4 << 20
	// maxEarlySegments bounds the segments that are written early so that a master's own event is stored soon.
	maxEarlySegments = 1000
	// The series is written whole each time, and so less often.
	firstSeriesInterval = 10 * time.Second
)

// Archiver copies a log to storage. Only Archived is safe for concurrent use.
type Archiver struct {
	// Accounts, if it is set before Run, gives the accounts to store with the series.
	Accounts func() []account.Feed

	log            *Log
	series         *history.Series
	store          *storage.Store
	folder         string
	maxOutputBytes int64

	archived atomic.Int64
	written  history.Position
	segments int
	// output lists the output segments that still exist.
	output []storage.Info
	// seriesFiles are the stored files of the series. The last has it as it was after seriesChanges changes.
	seriesFiles                 []string
	seriesChanges, seriesWrites int
}

// NewArchiver returns an archiver into folder, which must exist.
func NewArchiver(
	log *Log, series *history.Series, store *storage.Store, folder string, maxOutputBytes int64,
) *Archiver {
	return &Archiver{log: log, series: series, store: store, folder: folder, maxOutputBytes: maxOutputBytes}
}

// LoadEarlier adds the samples of earlier attempts to the series, and returns their events without output. It must be
// called before the first new sample. If it fails, their files are left as they are.
func (a *Archiver) LoadEarlier(ctx context.Context) ([]history.Event, error) {
	events, err := ReadEvents(ctx, a.store, a.folder)
	if err == nil {
		a.seriesFiles, err = loadSeries(ctx, a.store, a.folder, a.series)
	}
	return events, err
}

// Run flushes from time to time until ctx ends. What cannot be written is tried again later.
func (a *Archiver) Run(ctx context.Context, report func(error)) {
	started := time.Now()
	for flushed, sampled := started, started; ; {
		select {
		case <-time.After(firstInterval / 4):
		case <-ctx.Done():
			return
		}
		interval := min(firstInterval+flushed.Sub(started)/50, lastInterval)
		if time.Since(sampled) >= max(interval, firstSeriesInterval) {
			if err := a.flushSeries(context.WithoutCancel(ctx)); err != nil {
				report(err)
			}
			sampled = time.Now()
		}
		// Runners keep their output for the next attempt. The master's own events would die with it, so they are
		// written sooner.
		if a.segments < maxEarlySegments && a.log.hasEventsAfter(a.written) {
			interval = max(interval/10, firstInterval)
		}
		if time.Since(flushed) < interval && !a.log.hasOutputAfter(a.written, maxSegmentBytes) {
			continue
		}
		// A flush that was cut short would be repeated, so this one is left to finish.
		if err := a.flushEvents(context.WithoutCancel(ctx)); err != nil {
			report(err)
		}
		flushed = time.Now()
	}
}

// Archived is the position up to which events are stored, or have been given up.
func (a *Archiver) Archived() history.Position {
	return history.Position{Attempt: a.log.End().Attempt, Sequence: a.archived.Load()}
}

// Flush writes all that has not been written. Whoever has read a job's end then has its samples too.
func (a *Archiver) Flush(ctx context.Context) error {
	return errors.Join(a.flushSeries(ctx), a.flushEvents(ctx))
}

func (a *Archiver) flushSeries(ctx context.Context) error {
	if a.Accounts != nil {
		a.series.SetFeeds(a.Accounts())
	}
	tracks, changes := a.series.Snapshot()
	if changes == a.seriesChanges {
		return nil
	}
	name := nameSegment(a.folder, seriesStream, a.log.End().Attempt, a.seriesWrites+1)
	content, err := encodeSeries(tracks, a.log.MaskFeeds(a.series.Feeds()))
	if err == nil {
		err = a.store.WriteFile(ctx, name, content)
	}
	if err != nil {
		return err
	}
	a.seriesFiles = append(a.seriesFiles, name)
	a.seriesChanges = changes
	a.seriesWrites++
	for ; len(a.seriesFiles) > 1; a.seriesFiles = a.seriesFiles[1:] {
		if err := a.store.RemoveAll(ctx, a.seriesFiles[0]); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archiver) flushEvents(ctx context.Context) error {
	for end := a.log.End(); a.written.Before(end); {
		pending, _ := a.log.after(a.written, int(min(maxSegmentBytes, a.maxOutputBytes/4)))
		if len(pending) == 0 {
			break
		}
		var events, output []history.Event
		for _, event := range a.log.maskAll(pending) {
			if event.IsKeptAsOutput() {
				output = append(output, event)
			} else {
				events = append(events, event)
			}
		}
		// Output goes first, so that whoever has read a job's end has its output too.
		segment, err := a.write(ctx, outputStream, output)
		if err == nil {
			_, err = a.write(ctx, eventStream, events)
		}
		if err != nil {
			return err
		}
		a.written = pending[len(pending)-1].Position
		a.segments++
		a.archived.Store(a.written.Sequence)
		if len(output) > 0 {
			a.output = append(a.output, segment)
		}
		if err := a.prune(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archiver) write(ctx context.Context, stream string, events []history.Event) (storage.Info, error) {
	if len(events) == 0 {
		return storage.Info{}, nil
	}
	content, err := encodeLines(eventFormat, events)
	if err != nil {
		return storage.Info{}, err
	}
	name := nameSegment(a.folder, stream, events[0].Attempt, a.segments+1)
	return storage.Info{Path: name, Size: int64(len(content))}, a.store.WriteFile(ctx, name, content)
}

// prune deletes output from the middle: how a job began and how it ended are what people look for.
func (a *Archiver) prune(ctx context.Context) error {
	for {
		var total int64
		victim := -1
		for i, segment := range a.output {
			total += segment.Size
			if victim < 0 && i > 0 && (total > a.maxOutputBytes/4 || i >= maxOutputSegments/4) {
				victim = i
			}
		}
		if total <= a.maxOutputBytes && len(a.output) <= maxOutputSegments || victim < 0 || victim == len(a.output)-1 {
			return nil
		}
		if err := a.store.RemoveAll(ctx, a.output[victim].Path); err != nil {
			return err
		}
		a.output = append(a.output[:victim], a.output[victim+1:]...)
	}
}

// WriteEnd stores the end of a job whose application master could not. Last is the latest event.
func WriteEnd(
	ctx context.Context, store *storage.Store, folder string, last history.Position, end history.Event,
) error {
	const afterAnyOther = 999998
	end.Kind = history.JobEnded
	end.Position = history.Position{Attempt: max(last.Attempt, 1), Sequence: last.Sequence + 1}
	archiver := &Archiver{store: store, folder: folder, segments: afterAnyOther}
	_, err := archiver.write(ctx, eventStream, []history.Event{end})
	return err
}
