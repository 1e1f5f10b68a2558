package container

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
)

const (
	maxOutboxBytes = 16 << 20
	maxCallBytes   = 1 << 20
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
	closed  bool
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

// close makes send return once it has sent everything.
func (o *outbox) close() { o.change(func() { o.closed = true }) }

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

// take returns the oldest lines, an event for each.
func (o *outbox) take() (events []history.Event, closed bool) {
	for size := 0; size < maxCallBytes; {
		next, found, closed := o.next()
		if !found {
			return events, closed
		}
		for line := range strings.SplitSeq(next.Text, "\n") {
			next.Text = visibleText(line)
			events, size = append(events, next), size+next.Footprint()
		}
	}
	return events, false
}

func (o *outbox) next() (_ history.Event, found, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if dropped := o.dropped; dropped > 0 {
		o.dropped = 0
		return history.Event{
			Time: time.Now(), Kind: history.Output, Task: o.runner.Task, Stream: history.Stderr,
			Text: fmt.Sprintf("(%s came too fast to be passed on)", jobspec.Count(dropped, "line")),
		}, true, false
	}
	if len(o.pending) == 0 {
		return history.Event{}, false, o.closed
	}
	return o.pop(), true, false
}

func (o *outbox) send(ctx context.Context, client *control.Client) error {
	for number := 1; ; {
		events, closed := o.take()
		if len(events) > 0 {
			if _, err := control.Call(ctx, client, control.Print, control.Lines{Runner: o.runner, Number: number, Events: events}); err != nil {
				return err
			}
			number++
			continue
		}
		if closed {
			return nil
		}
		select {
		case <-o.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
