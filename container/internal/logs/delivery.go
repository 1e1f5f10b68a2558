package logs

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// maxKeptBytes is twice what makes the master write its history at once.
const maxKeptBytes = 8 << 20

// A delivery takes lines to the master. Until they are in the history, it keeps them for the next master.
type delivery struct {
	session *control.Session
	limit   int

	attempt, calls int
	latest         time.Time
	kept           []message
	// delivered is how many of the kept messages the present master has, and bytes is the size of all.
	delivered, bytes int
}

// A message is the events of one call, with the end of the master's log after that call.
type message struct {
	events []history.Event
	bytes  int
	logged history.Position
}

// Send passes the outbox's events to the master. It returns when the master has been out of reach for
// too long, or ctx ends.
func (o *Outbox) Send(ctx context.Context, session *control.Session, mayBeAdopted bool) error {
	d := delivery{session: session}
	if mayBeAdopted {
		d.limit = maxKeptBytes
	}
	for {
		o.mu.Lock()
		archived := o.archived
		o.mu.Unlock()
		d.switchAttempt(archived.Attempt)
		events, flushes := o.take()
		d.add(events)
		if err := d.deliver(ctx); err != nil {
			return err
		}
		d.forget(archived)
		for _, sent := range flushes {
			close(sent)
		}
		if len(events) == 0 {
			select {
			case <-o.wake:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// add gives each event a time of its own, by which a reader recognises an event that is sent again.
func (d *delivery) add(events []history.Event) {
	added := message{events: events}
	for i := range events {
		d.latest = d.latest.Add(time.Nanosecond)
		if events[i].Time.Round(0).After(d.latest) {
			d.latest = events[i].Time.Round(0)
		}
		events[i].Time = d.latest
		added.bytes += events[i].Footprint()
	}
	if len(events) > 0 {
		d.kept = append(d.kept, added)
		d.bytes += added.bytes
	}
}

// switchAttempt starts the delivery again if there is a newer master.
func (d *delivery) switchAttempt(attempt int) {
	if attempt <= d.attempt {
		return
	}
	for _, each := range d.kept {
		for i := range each.events {
			each.events[i].Resent = d.attempt > 0
		}
	}
	d.attempt, d.delivered = attempt, 0
}

func (d *delivery) deliver(ctx context.Context) (err error) {
	for d.delivered < len(d.kept) {
		next := &d.kept[d.delivered]
		d.calls++
		next.logged, err = control.CallInSession(ctx, d.session, control.Print,
			control.Lines{Attempt: d.attempt, Number: d.calls, Events: next.events})
		if err != nil {
			return err
		}
		d.delivered++
		d.switchAttempt(next.logged.Attempt)
	}
	return nil
}

func (d *delivery) forget(archived history.Position) {
	for len(d.kept) > 0 && (d.bytes > d.limit || !archived.Before(d.kept[0].logged)) {
		d.bytes -= d.kept[0].bytes
		d.delivered--
		d.kept[0], d.kept = message{}, d.kept[1:]
	}
}
