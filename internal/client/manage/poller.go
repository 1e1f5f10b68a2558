package manage

import (
	"context"
	"time"
)

const quickPoll, slowPoll = 5 * time.Millisecond, time.Second

// A poller spaces polls so that they add only a few percent to a wait of any length.
type poller struct{ since time.Time }

func newPoller() poller { return poller{time.Now()} }

func (p poller) wait(ctx context.Context) error {
	select {
	case <-time.After(min(quickPoll+time.Since(p.since)/32, slowPoll)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
