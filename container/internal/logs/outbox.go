package logs

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	maxOutboxBytes  = 16 << 20
	lastOutputBytes = 2 * maxLineBytes
	maxCallBytes    = 1 << 20
)

// An Outbox holds lines for the application master. Adding a line never waits: when the master cannot
// keep up, the oldest lines are dropped.
type Outbox struct {
	runner control.Runner
	wake   chan struct{}

	mu sync.Mutex
	// pending holds many lines in one event, which takes far less memory than an event for each.
	pending []history.Event
	bytes   int
	dropped int
	// flushes wait for all that is pending to be sent.
	flushes  []chan struct{}
	archived history.Position
}

// NewOutbox returns an empty outbox, whose events carry the runner's task.
func NewOutbox(runner control.Runner) *Outbox {
	return &Outbox{runner: runner, wake: make(chan struct{}, 1)}
}

// Print adds lines of output.
func (o *Outbox) Print(stream, lines string) {
	o.Add(history.Event{Kind: history.Output, Stream: stream, Text: lines})
}

// Warn adds a warning.
func (o *Outbox) Warn(message string) { o.Add(history.Event{Kind: history.Warning, Text: message}) }

// Add sets the event's task and time, and queues it.
func (o *Outbox) Add(event history.Event) {
	event.Task, event.Time = o.runner.Task, time.Now()
	o.change(func() {
		o.pending = append(o.pending, event)
		o.bytes += event.Footprint()
		for o.bytes > maxOutboxBytes {
			o.dropped += 1 + strings.Count(o.pop().Text, "\n")
		}
	})
}

// SkipToEnd drops the pending output, except for its last lines.
func (o *Outbox) SkipToEnd() {
	o.change(func() {
		var others []history.Event
		for o.bytes > lastOutputBytes {
			if event := o.pop(); event.Kind == history.Output {
				o.dropped += 1 + strings.Count(event.Text, "\n")
			} else {
				others = append(others, event)
			}
		}
		for _, event := range others {
			o.bytes += event.Footprint()
		}
		o.pending = append(others, o.pending...)
	})
}

// NoteArchived takes the master's word for how far the stored history reaches.
func (o *Outbox) NoteArchived(upTo history.Position) { o.change(func() { o.archived = upTo }) }

// Flush returns a channel that is closed when all that has been added has been sent.
func (o *Outbox) Flush() <-chan struct{} {
	sent := make(chan struct{})
	o.change(func() { o.flushes = append(o.flushes, sent) })
	return sent
}

func (o *Outbox) change(apply func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	apply()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *Outbox) pop() history.Event {
	oldest := o.pending[0]
	o.pending[0], o.pending = history.Event{}, o.pending[1:]
	o.bytes -= oldest.Footprint()
	return oldest
}

// take returns the oldest events, with one for each line of output. If those are all that was pending,
// it also returns the waiting flushes.
func (o *Outbox) take() (events []history.Event, flushes []chan struct{}) {
	for size := 0; size < maxCallBytes; {
		next, found, flushes := o.next()
		if !found {
			return events, flushes
		}
		if next.Kind != history.Output {
			events, size = append(events, next), size+next.Footprint()
			continue
		}
		for line := range strings.SplitSeq(next.Text, "\n") {
			next.Text = visibleText(line)
			events, size = append(events, next), size+next.Footprint()
		}
	}
	return events, nil
}

func (o *Outbox) next() (_ history.Event, found bool, flushes []chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if dropped := o.dropped; dropped > 0 {
		o.dropped = 0
		return history.Event{
			Time: time.Now(), Kind: history.Output, Task: o.runner.Task, Stream: history.Stderr,
			Text: fmt.Sprintf("(%s came too fast to be passed on)", plural.Count(dropped, "line")),
		}, true, nil
	}
	if len(o.pending) == 0 {
		flushes, o.flushes = o.flushes, nil
		return history.Event{}, false, flushes
	}
	return o.pop(), true, nil
}
