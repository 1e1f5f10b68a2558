package container

import (
	"context"
	"fmt"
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

	mu      sync.Mutex
	pending []history.Event
	bytes   int
	dropped int
	closed  bool
}

func newOutbox(runner control.Runner) *outbox {
	return &outbox{runner: runner, wake: make(chan struct{}, 1)}
}

func (o *outbox) print(stream, line string) {
	o.add(history.Event{Kind: history.Output, Stream: stream, Text: line})
}

func (o *outbox) warn(message string) { o.add(history.Event{Kind: history.Warning, Text: message}) }

func (o *outbox) add(event history.Event) {
	event.Task, event.Time = o.runner.Task, time.Now()
	o.change(func() {
		o.pending = append(o.pending, event)
		for o.bytes += event.Footprint(); o.bytes > maxOutboxBytes; o.dropped++ {
			o.pop()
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

func (o *outbox) take() (events []history.Event, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dropped > 0 {
		events = append(events, history.Event{
			Time: time.Now(), Kind: history.Output, Task: o.runner.Task, Stream: history.Stderr,
			Text: fmt.Sprintf("(%s came too fast to be shown; the container's logs hold all output)", jobspec.Count(o.dropped, "line")),
		})
		o.dropped = 0
	}
	for before := o.bytes; len(o.pending) > 0 && before-o.bytes < maxCallBytes; {
		events = append(events, o.pop())
	}
	return events, o.closed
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
