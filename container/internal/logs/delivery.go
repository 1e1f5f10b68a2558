package logs

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// maxKeptBytes is twice what makes the master write its history at once.
const maxKeptBytes = 8 << 20

// A delivery takes lines to the master, and keeps them for the next until they are in the history.
type delivery struct {
	session *control.Session
	limit   int

	attempt, calls int
	latest         time.Time
	// Of the kept parcels, the first are delivered.
	kept             []parcel
	delivered, bytes int
}

type parcel struct {
	events []history.Event
	bytes  int
	logged history.Position
}

// send returns when the master has been out of reach for too long, or ctx ends.
func (o *outbox) send(ctx context.Context, session *control.Session, mayBeAdopted bool) error {
	d := delivery{session: session}
	if mayBeAdopted {
		d.limit = maxKeptBytes
	}
	for {
		o.mu.Lock()
		archived := o.archived
		o.mu.Unlock()
		d.turnTo(archived.Attempt)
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

// add gives each event a time of its own, by which a reader knows one that it has seen.
func (d *delivery) add(events []history.Event) {
	added := parcel{events: events}
	for i := range events {
		d.latest = d.latest.Add(time.Nanosecond)
		if events[i].Time.Round(0).After(d.latest) {
			d.latest = events[i].Time.Round(0)
		}
		events[i].Time, added.bytes = d.latest, added.bytes+events[i].Footprint()
	}
	if len(events) > 0 {
		d.kept, d.bytes = append(d.kept, added), d.bytes+added.bytes
	}
}

func (d *delivery) turnTo(attempt int) {
	if attempt <= d.attempt {
		return
	}
	for _, each := range d.kept {
		for i := range each.events {
			each.events[i].Again = d.attempt > 0
		}
	}
	d.attempt, d.delivered = attempt, 0
}

func (d *delivery) deliver(ctx context.Context) (err error) {
	for d.delivered < len(d.kept) {
		next := &d.kept[d.delivered]
		d.calls++
		next.logged, err = control.Ask(ctx, d.session, control.Print,
			control.Lines{Attempt: d.attempt, Number: d.calls, Events: next.events})
		if err != nil {
			return err
		}
		d.delivered++
		d.turnTo(next.logged.Attempt)
	}
	return nil
}

func (d *delivery) forget(archived history.Position) {
	for len(d.kept) > 0 && (d.bytes > d.limit || !archived.Before(d.kept[0].logged)) {
		d.bytes, d.delivered = d.bytes-d.kept[0].bytes, d.delivered-1
		d.kept[0], d.kept = parcel{}, d.kept[1:]
	}
}
