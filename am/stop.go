package am

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
)

// stopPollInterval is how often the master looks in staging for the marker of a stop. That matters only to a client
// that cannot reach the control port.
const stopPollInterval = 10 * time.Second

func (m *master) isStopRequested(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stopPollInterval)
	defer cancel()
	return m.manifest.IsStopRequested(ctx, m.store)
}

func (m *master) watchForStop(ctx context.Context) {
	for {
		select {
		case <-time.After(stopPollInterval):
		case <-ctx.Done():
			return
		}
		if m.isStopRequested(ctx) {
			m.post(job.Stop{})
			return
		}
	}
}
