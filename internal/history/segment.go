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
	"slices"
	"strings"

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

// ReadNew returns, in order, the events of the segments that earlier calls have not returned.
func (r *Reader) ReadNew(ctx context.Context) ([]Event, error) {
	segments, err := r.store.List(ctx, r.folder)
	if err != nil {
		return nil, err
	}
	segments = slices.DeleteFunc(segments, func(s storage.Info) bool { return r.seen[s.Path] || !strings.HasSuffix(s.Path, segmentSuffix) })
	var events []Event
	for _, segment := range segments {
		content, err := r.store.ReadFile(ctx, segment.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // output that has been pruned since the listing
		} else if err != nil {
			return nil, err
		}
		decoded, err := decodeSegment(content)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", segment.Path, err)
		}
		events = append(events, decoded...)
	}
	for _, segment := range segments {
		r.seen[segment.Path] = true
	}
	sortEvents(events)
	return events, nil
}

func sortEvents(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Sequence, b.Sequence))
	})
}
