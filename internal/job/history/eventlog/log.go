package eventlog

import (
	"context"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/job/history"
)

const (
	// recentOutputBytes bounds the output in memory, which is all that a slow follower or a failing
	// store can still get.
	recentOutputBytes = 32 << 20
	// messageBytes bounds the notices, warnings and stacks that are kept for good.
	messageBytes = 2 << 20
)

// Log is the events of one application master attempt, in memory. Appending never waits for a
// reader. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	last history.Position
	// secrets is nil if none is known.
	secrets *strings.Replacer
	// events is everything but output. messageBytes bounds its messages, and the job's restarts bound the rest.
	events      []history.Event
	messages    int
	output      []history.Event
	outputBytes int
	grown       chan struct{} // nil while nobody waits
}

// NewLog returns the empty log of an attempt.
func NewLog(attempt int) *Log { return &Log{last: history.Position{Attempt: attempt}} }

// End is the position of the last event.
func (l *Log) End() history.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Append adds events to the log, and gives them their positions.
func (l *Log) Append(events ...history.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		l.last.Sequence++
		if event.Kind == history.Notice || event.Kind == history.Warning || event.Kind == history.Stacks {
			l.messages += event.Footprint()
			event.Overflow = l.messages > messageBytes
		}
		event.Position = l.last
		if !event.IsKeptAsOutput() {
			l.events = append(l.events, event)
			continue
		}
		l.output = append(l.output, event)
		l.outputBytes += event.Footprint()
		for l.outputBytes > recentOutputBytes {
			l.outputBytes -= l.output[0].Footprint()
			l.output[0] = history.Event{}
			l.output = l.output[1:]
		}
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// Events returns everything but output.
func (l *Log) Events() []history.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

// After waits for events that follow a position, and returns about maxBytes of them at most.
// Output that has had to make room leaves a gap in the sequence.
func (l *Log) After(ctx context.Context, position history.Position, maxBytes int) ([]history.Event, error) {
	for {
		events, grown := l.after(position, maxBytes)
		if len(events) > 0 {
			return events, nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Log) after(position history.Position, maxBytes int) (_ []history.Event, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	following := func(events []history.Event) []history.Event {
		return events[sort.Search(len(events), func(i int) bool { return position.Before(events[i].Position) }):]
	}
	events, output := following(l.events), following(l.output)
	size := 0
	end := slices.IndexFunc(output, func(e history.Event) bool {
		size += e.Footprint()
		return size > maxBytes
	})
	if end >= 0 {
		output = output[:end+1]
		events = events[:sort.Search(len(events), func(i int) bool {
			return events[i].Sequence > output[end].Sequence
		})]
	}
	found := slices.Concat(events, output)
	sortEvents(found)
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return found, l.grown
}

func (l *Log) hasEventsAfter(position history.Position) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.events) > 0 && position.Before(l.events[len(l.events)-1].Position)
}

func (l *Log) hasOutputAfter(position history.Position, bytes int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.output) - 1; i >= 0 && bytes > 0 && position.Before(l.output[i].Position); i-- {
		bytes -= l.output[i].Footprint()
	}
	return bytes <= 0
}
