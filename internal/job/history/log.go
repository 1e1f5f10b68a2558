package history

import (
	"context"
	"slices"
	"sort"
	"strings"
	"sync"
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
	last Position
	// secrets is nil if none is known.
	secrets *strings.Replacer
	// events is everything but output. Those that are no messages are bounded by the job's restarts.
	events      []Event
	messages    int
	output      []Event
	outputBytes int
	grown       chan struct{} // nil while nobody waits
}

// NewLog returns the empty log of an attempt.
func NewLog(attempt int) *Log { return &Log{last: Position{Attempt: attempt}} }

// End is the position of the last event.
func (l *Log) End() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Append gives events their positions.
func (l *Log) Append(events ...Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		l.last.Sequence++
		if event.Kind == Notice || event.Kind == Warning || event.Kind == Stacks {
			l.messages += event.Footprint()
			event.Surplus = l.messages > messageBytes
		}
		event.Position = l.last
		if !event.isKeptAsOutput() {
			l.events = append(l.events, event)
			continue
		}
		l.output = append(l.output, event)
		for l.outputBytes += event.Footprint(); l.outputBytes > recentOutputBytes; l.output = l.output[1:] {
			l.outputBytes -= l.output[0].Footprint()
			l.output[0] = Event{}
		}
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// Events returns everything but output.
func (l *Log) Events() []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

// After waits for events that follow a position, and returns about maxBytes of them at most.
// Output that has had to make room leaves a gap in the sequence.
func (l *Log) After(ctx context.Context, position Position, maxBytes int) ([]Event, error) {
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

func (l *Log) after(position Position, maxBytes int) (_ []Event, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	following := func(events []Event) []Event {
		return events[sort.Search(len(events), func(i int) bool { return position.Before(events[i].Position) }):]
	}
	events, output := following(l.events), following(l.output)
	size := 0
	if end := slices.IndexFunc(output, func(e Event) bool { size += e.Footprint(); return size > maxBytes }); end >= 0 {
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
