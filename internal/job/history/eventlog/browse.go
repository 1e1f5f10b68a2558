package eventlog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const maxExcerptBytes = 2 << 20

// A Query asks for the last Lines of output that match. Its other fields may be zero.
type Query struct {
	// Task is a task or a type, and Text is looked for in any case.
	Task, Stream, Text string
	// After and Before bound the lines' positions, and are both exclusive.
	After, Before history.Position
	Lines         int
}

// An Excerpt is the answer to a Query.
type Excerpt struct {
	// Lines are in order. A Notice stands where some have been deleted.
	Lines []history.Event `json:"lines"`
	// HasEarlier says that more of them match, before the first.
	HasEarlier bool `json:"has_earlier"`
	// End is what a later query gives as After, to get only new lines.
	End history.Position `json:"end"`
}

// A Browser reads a job's output from its end. It is safe for concurrent use.
type Browser struct {
	store  *storage.Store
	folder string
	log    *Log

	// mu runs queries one at a time, so that only one segment is in memory. spans has the first and last position of
	// each segment that has been read, so that a query can skip those which cannot match.
	mu    sync.Mutex
	spans map[string]span
}

type span struct{ first, last history.Position }

// NewBrowser returns a browser of the output in folder. Log is the job's log if this process is its master, or nil.
func NewBrowser(store *storage.Store, folder string, log *Log) *Browser {
	return &Browser{store: store, folder: folder, log: log, spans: map[string]span{}}
}

// Read answers a query from memory as far as it can, and then from storage.
func (b *Browser) Read(ctx context.Context, query Query) (Excerpt, error) {
	query.Text = strings.ToLower(query.Text)
	s := &search{Query: query, Excerpt: Excerpt{Lines: []history.Event{}, End: query.After}}
	var err error
	if b.log == nil || !b.log.search(s) {
		err = b.searchStorage(ctx, s)
	}
	lines := s.Excerpt.Lines
	slices.Reverse(lines)
	var duplicates history.Deduplicator
	s.Excerpt.Lines = slices.DeleteFunc(lines, func(line history.Event) bool { return duplicates.IsDuplicate(&line) })
	return s.Excerpt, err
}

// A search goes backwards, and moves Before as it does.
type search struct {
	Query
	Excerpt
	bytes int
}

func (s *search) wants(position history.Position) bool {
	return s.Before == history.Position{} || position.Before(s.Before)
}

func (s *search) matches(line *history.Event) bool {
	return (s.Task == "" || s.Task == line.Task.Type || s.Task == line.Task.String()) &&
		(s.Stream == "" || s.Stream == line.Stream) &&
		(s.Text == "" || strings.Contains(strings.ToLower(line.Text), s.Text))
}

// scan adds the matching lines to the excerpt, from the last to the first. It masks a line before matching it, or a
// series of searches could spell out a secret.
func (s *search) scan(lines []history.Event, mask func(*history.Event)) (isDone bool) {
	for i := len(lines) - 1; i >= 0; i-- {
		line := lines[i]
		if !s.After.Before(line.Position) {
			return true
		}
		if !s.wants(line.Position) {
			continue
		}
		s.Before = line.Position
		if s.End.Before(line.Position) {
			s.End = line.Position
		}
		mask(&line)
		if line.Kind == history.Notice && !line.Overflow || s.matches(&line) {
			s.HasEarlier = len(s.Excerpt.Lines) >= s.Query.Lines || s.bytes > maxExcerptBytes
			if s.HasEarlier {
				return true
			}
			s.Excerpt.Lines = append(s.Excerpt.Lines, line)
			s.bytes += line.Footprint()
		}
	}
	return false
}

// search scans the output that is in memory. It returns true if storage can add nothing.
func (l *Log) search(s *search) (isDone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isWhole := int64(len(l.events)+len(l.output)) == l.last.Sequence
	if s.wants(l.last) && s.End.Before(l.last) {
		s.End = l.last
	}
	return s.scan(l.output, l.mask) || isWhole && max(s.After.Attempt, 1) >= l.last.Attempt
}

func (b *Browser) searchStorage(ctx context.Context, s *search) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	segments, err := listSegments(ctx, b.store, b.folder, outputStream)
	if err != nil {
		return err
	}
	for i, each := range slices.Backward(segments) {
		known, isKnown := b.spans[each.path]
		if isKnown && !s.After.Before(known.last) {
			return nil
		}
		if isKnown && !s.wants(known.first) {
			continue
		}
		lines, err := readSegments(ctx, b.store, segments[i:i+1])
		if err != nil {
			return err
		}
		if len(lines) == 0 {
			continue
		}
		b.spans[each.path] = span{lines[0].Position, lines[len(lines)-1].Position}
		if i+1 < len(segments) && segments[i+1].number > each.number+1 {
			lines, err = b.noteGap(ctx, lines, each, segments[i+1])
			if err != nil {
				return err
			}
		}
		if s.scan(lines, func(*history.Event) {}) || ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// noteGap adds a line about the positions between two segments that no other event accounts for.
func (b *Browser) noteGap(ctx context.Context, lines []history.Event, from, to segment) ([]history.Event, error) {
	last, next := lines[len(lines)-1], b.spans[to.path].first
	if next.Attempt != last.Attempt {
		return lines, nil
	}
	segments, err := listSegments(ctx, b.store, b.folder, eventStream)
	if err != nil {
		return nil, err
	}
	events, err := readSegments(ctx, b.store, slices.DeleteFunc(segments, func(s segment) bool {
		return s.attempt != from.attempt || s.number < from.number || s.number > to.number
	}))
	events = slices.DeleteFunc(events, func(e history.Event) bool {
		return !last.Before(e.Position) || !e.Before(next)
	})
	if missing := int(next.Sequence-last.Sequence-1) - len(events); missing > 0 {
		lines = append(lines, history.Event{
			Position: history.Position{Attempt: last.Attempt, Sequence: last.Sequence + 1},
			Time:     last.Time, Kind: history.Notice,
			Text: fmt.Sprintf("%s of output did not fit in the history (treadle.history.max-log-size)",
				plural.Count(missing, "line")),
		})
	}
	return lines, err
}
