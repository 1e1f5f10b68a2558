package manage

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
)

// A Cluster is where one job's master runs: YARN, or this machine.
type Cluster interface {
	appStatus(ctx context.Context) (appStatus, error)
	// kill ends the job at once, with no grace period for its tasks.
	kill(ctx context.Context, reason string) error
}

// An appStatus is what a cluster knows of a job: on YARN, the status of its application.
type appStatus struct {
	running bool
	attempt int
	// result is empty until the job has ended.
	result history.Result
	// presumed says that result is only a guess, so an end in the job's history overrides it.
	presumed bool
	// diagnostics say why the job waits, or why it ended.
	diagnostics string

	// page is the URL of the job's page, through YARN's proxy.
	page string

	name, user, queue   string
	submitted, finished time.Time
}
