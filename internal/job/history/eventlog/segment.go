package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/storage"
)

const eventStream, outputStream, seriesStream = "events", "output", "series"

// Reader reads a job's history, which may still be growing.
type Reader struct {
	store  *storage.Store
	folder string
	seen   map[string]bool
}

// NewReader returns a reader of the job whose segments are in folder.
func NewReader(store *storage.Store, folder string) *Reader {
	return &Reader{store, folder, map[string]bool{}}
}

// ReadNew passes on, in order, the events of the segments that earlier calls have not. It holds one
// segment of output at a time.
func (r *Reader) ReadNew(ctx context.Context, take func([]history.Event)) error {
	segments, err := listSegments(ctx, r.store, r.folder, eventStream, outputStream)
	if err != nil {
		return err
	}
	segments = slices.DeleteFunc(segments, func(s segment) bool { return r.seen[s.path] })
	for len(segments) > 0 {
		// Output and other events that were stored together interleave.
		together := segments[:1]
		if len(segments) > 1 && segments[1].attempt == segments[0].attempt && segments[1].number == segments[0].number {
			together = segments[:2]
		}
		events, err := readSegments(ctx, r.store, together)
		if err != nil {
			return err
		}
		for _, read := range together {
			r.seen[read.path] = true
		}
		sortEvents(events)
		take(events)
		segments = segments[len(together):]
	}
	return nil
}

// ReadEvents returns, in order, everything but output.
func ReadEvents(ctx context.Context, store *storage.Store, folder string) ([]history.Event, error) {
	segments, err := listSegments(ctx, store, folder, eventStream)
	if err != nil {
		return nil, err
	}
	return readSegments(ctx, store, segments)
}

// ReadEnds is ReadEvents for the first and the last segment alone, which hold a job's start and end.
func ReadEnds(ctx context.Context, store *storage.Store, folder string) ([]history.Event, error) {
	segments, err := listSegments(ctx, store, folder, eventStream)
	if err != nil {
		return nil, err
	}
	if len(segments) > 2 {
		segments = slices.Delete(segments, 1, len(segments)-1)
	}
	return readSegments(ctx, store, segments)
}

type segment struct {
	path            string
	attempt, number int
}

func nameSegment(folder, stream string, attempt, number int) string {
	return storage.Join(folder, fmt.Sprintf("%s-%03d-%06d.jsonl", stream, attempt, number))
}

var segmentName = regexp.MustCompile(`^(events|output|series)-(\d+)-(\d+)\.jsonl$`)

// IsSegment says whether a file's name is that of a part of a history.
func IsSegment(name string) bool { return segmentName.MatchString(name) }

// listSegments returns the segments of the given streams, in the order in which they were written.
func listSegments(ctx context.Context, store *storage.Store, folder string, streams ...string) ([]segment, error) {
	files, err := store.List(ctx, folder)
	var segments []segment
	for _, file := range files {
		if match := segmentName.FindStringSubmatch(file.Name()); match != nil && slices.Contains(streams, match[1]) {
			attempt, _ := strconv.Atoi(match[2]) // too many digits give the largest number
			number, _ := strconv.Atoi(match[3])
			segments = append(segments, segment{file.Path, attempt, number})
		}
	}
	slices.SortStableFunc(segments, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.attempt, b.attempt), cmp.Compare(a.number, b.number))
	})
	return segments, err
}

func readSegments(ctx context.Context, store *storage.Store, segments []segment) ([]history.Event, error) {
	var events []history.Event
	for _, each := range segments {
		decoded, err := readLines[history.Event](ctx, store, each.path, eventFormat)
		if errors.Is(err, fs.ErrNotExist) {
			continue // output that has been pruned since the listing
		} else if err != nil {
			return nil, err
		}
		events = append(events, decoded...)
	}
	return events, nil
}

func sortEvents(events []history.Event) {
	slices.SortStableFunc(events, func(a, b history.Event) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Sequence, b.Sequence))
	})
}
