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

// An outbox holds lines for the application master. Adding one never waits: when the master cannot
// keep up, the oldest are dropped.
type outbox struct {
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

func newOutbox(runner control.Runner) *outbox {
	return &outbox{runner: runner, wake: make(chan struct{}, 1)}
}

func (o *outbox) print(stream, lines string) {
	o.add(history.Event{Kind: history.Output, Stream: stream, Text: lines})
}

func (o *outbox) warn(message string) { o.add(history.Event{Kind: history.Warning, Text: message}) }

func (o *outbox) add(event history.Event) {
	event.Task, event.Time = o.runner.Task, time.Now()
	o.change(func() {
		o.pending = append(o.pending, event)
		for o.bytes += event.Footprint(); o.bytes > maxOutboxBytes; {
			o.dropped += 1 + strings.Count(o.pop().Text, "\n")
		}
	})
}

// skipToEnd leaves out the pending output but its last lines.
func (o *outbox) skipToEnd() {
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

func (o *outbox) noteArchived(upTo history.Position) { o.change(func() { o.archived = upTo }) }

// flush returns a channel that is closed when all that has been added has been sent.
func (o *outbox) flush() <-chan struct{} {
	sent := make(chan struct{})
	o.change(func() { o.flushes = append(o.flushes, sent) })
	return sent
}

func (o *outbox) change(apply func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	apply()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) pop() history.Event {
	oldest := o.pending[0]
	o.pending[0], o.pending = history.Event{}, o.pending[1:]
	o.bytes -= oldest.Footprint()
	return oldest
}

// take returns the oldest events, with one for each line of output. Flushes come with the last.
func (o *outbox) take() (events []history.Event, flushes []chan struct{}) {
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

func (o *outbox) next() (_ history.Event, found bool, flushes []chan struct{}) {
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
