package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	formatName    = "treadle-history"
	formatVersion = 1
	segmentSuffix = ".jsonl"
)

type segmentHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

func encodeSegment(events []Event) ([]byte, error) {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(segmentHeader{formatName, formatVersion})
	for i := 0; i < len(events) && err == nil; i++ {
		err = encoder.Encode(&events[i])
	}
	return content.Bytes(), err
}

func decodeSegment(content []byte) ([]Event, error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	var header segmentHeader
	if err := decoder.Decode(&header); err != nil || header.Format != formatName {
		return nil, errors.New("it is not a segment of a job's history")
	}
	if header.Version > formatVersion {
		return nil, fmt.Errorf("it has format version %d, which needs a newer Treadle", header.Version)
	}
	var events []Event
	for {
		var event Event
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, fmt.Errorf("line %d: %w", len(events)+2, err)
		}
		events = append(events, event)
	}
}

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
func (r *Reader) ReadNew(ctx context.Context, take func([]Event)) error {
	segments, err := listSegments(ctx, r.store, r.folder)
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
func ReadEvents(ctx context.Context, store *storage.Store, folder string) ([]Event, error) {
	segments, err := listSegments(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	return readSegments(ctx, store, slices.DeleteFunc(segments, segment.isOutput))
}

// ReadEnds is ReadEvents for the first and the last segment alone, which hold a job's start and end.
func ReadEnds(ctx context.Context, store *storage.Store, folder string) ([]Event, error) {
	segments, err := listSegments(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	if segments = slices.DeleteFunc(segments, segment.isOutput); len(segments) > 2 {
		segments = slices.Delete(segments, 1, len(segments)-1)
	}
	return readSegments(ctx, store, segments)
}

type segment struct {
	path, stream    string
	attempt, number int
}

func (s segment) isOutput() bool { return s.stream == "output" }

var segmentName = regexp.MustCompile(`^(events|output)-(\d+)-(\d+)` + regexp.QuoteMeta(segmentSuffix) + `$`)

// listSegments gives them in the order in which they were written.
func listSegments(ctx context.Context, store *storage.Store, folder string) ([]segment, error) {
	files, err := store.List(ctx, folder)
	var segments []segment
	for _, file := range files {
		if match := segmentName.FindStringSubmatch(file.Name()); match != nil {
			attempt, _ := strconv.Atoi(match[2]) // too many digits give the largest number
			number, _ := strconv.Atoi(match[3])
			segments = append(segments, segment{file.Path, match[1], attempt, number})
		}
	}
	slices.SortStableFunc(segments, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.attempt, b.attempt), cmp.Compare(a.number, b.number))
	})
	return segments, err
}

func readSegments(ctx context.Context, store *storage.Store, segments []segment) ([]Event, error) {
	var events []Event
	for _, each := range segments {
		content, err := store.ReadFile(ctx, each.path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // output that has been pruned since the listing
		} else if err != nil {
			return nil, err
		}
		decoded, err := decodeSegment(content)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", each.path, err)
		}
		events = append(events, decoded...)
	}
	return events, nil
}

func sortEvents(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Sequence, b.Sequence))
	})
}
