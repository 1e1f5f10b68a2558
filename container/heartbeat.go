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

// A heartbeat tells the master the runner's state, and learns from the response what state is desired.
type heartbeat struct {
	mu      sync.Mutex
	report  control.Report
	desired control.DesiredState
	// replaced is closed when a newer desired state arrives.
	replaced chan struct{}
	// interrupt breaks off the call that is waiting for a response.
	interrupt context.CancelFunc
}

func newHeartbeat() *heartbeat {
	return &heartbeat{replaced: make(chan struct{}), interrupt: func() {}}
}

// update changes what the next heartbeat says.
func (h *heartbeat) update(change func(*control.Report)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.report)
}

// updateNow is update for what the master must hear at once.
func (h *heartbeat) updateNow(change func(*control.Report)) {
	h.update(func(report *control.Report) {
		change(report)
		h.interrupt()
	})
}

// desiredState returns the latest desired state, and a channel that is closed when there is a newer one.
func (h *heartbeat) desiredState() (control.DesiredState, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.desired, h.replaced
}

// run returns when the master has been out of reach for too long, or ctx ends.
func (h *heartbeat) run(
	ctx context.Context, session *control.Session, timeout time.Duration, noteArchived func(history.Position),
) error {
	for ctx.Err() == nil {
		call, interrupt := context.WithTimeout(ctx, timeout)
		h.mu.Lock()
		report := h.report
		h.interrupt = interrupt
		h.mu.Unlock()
		response, err := control.CallInSession(call, session, control.Heartbeat, report)
		ended := call.Err()
		interrupt()
		switch {
		case err != nil && errors.Is(ended, context.DeadlineExceeded):
			return fmt.Errorf("the application master has been silent for %s, and no other has come", timeout)
		case err != nil && ended == nil:
			return err
		case err == nil:
			noteArchived(response.Archived)
		}
		h.mu.Lock()
		if desired := response.Desired; desired.Version > h.desired.Version {
			close(h.replaced)
			if desired.Cluster == nil {
				desired.Cluster = h.desired.Cluster
			}
			h.desired = desired
			h.report.AckedVersion = desired.Version
			h.replaced = make(chan struct{})
		}
		h.mu.Unlock()
	}
	return context.Cause(ctx)
}
