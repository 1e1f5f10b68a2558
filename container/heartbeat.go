package container

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// A link keeps the master told of the runner's state, and the runner of the master's latest orders.
type link struct {
	mu       sync.Mutex
	report   control.Report
	orders   control.Orders
	replaced chan struct{}
	// interrupt breaks off the call that is waiting for orders.
	interrupt context.CancelFunc
}

func newLink() *link {
	return &link{replaced: make(chan struct{}), interrupt: func() {}}
}

// note changes what the next heartbeat says.
func (l *link) note(change func(*control.Report)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.report)
}

// tell is note for what the master must hear at once.
func (l *link) tell(change func(*control.Report)) {
	l.note(func(report *control.Report) {
		change(report)
		l.interrupt()
	})
}

// current returns the latest orders, and a channel that is closed when there are newer ones.
func (l *link) current() (control.Orders, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.orders, l.replaced
}

// heartbeat returns when the master has been out of reach for too long, or ctx ends.
func (l *link) heartbeat(
	ctx context.Context, session *control.Session, patience time.Duration, noteArchived func(history.Position),
) error {
	for ctx.Err() == nil {
		call, interrupt := context.WithTimeout(ctx, patience)
		l.mu.Lock()
		report := l.report
		l.interrupt = interrupt
		l.mu.Unlock()
		tidings, err := control.Ask(call, session, control.Sync, report)
		ended := call.Err()
		interrupt()
		switch {
		case err != nil && errors.Is(ended, context.DeadlineExceeded):
			return fmt.Errorf("the application master has been silent for %s, and no other has come", patience)
		case err != nil && ended == nil:
			return err
		case err == nil:
			noteArchived(tidings.Archived)
		}
		l.mu.Lock()
		if orders := tidings.Orders; orders.Version > l.orders.Version {
			close(l.replaced)
			if orders.Cluster == nil {
				orders.Cluster = l.orders.Cluster
			}
			l.orders, l.report.Obeying, l.replaced = orders, orders.Version, make(chan struct{})
		}
		l.mu.Unlock()
	}
	return context.Cause(ctx)
}
