package manage

import (
	"context"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/history"
)

type yarnCluster struct {
	client *yarn.Client
	id     yarn.ApplicationID
	// reason is why this client has killed the job. YARN records only who did.
	reason atomic.Pointer[string]
}

// OnYARN returns the cluster of an application.
func OnYARN(client *yarn.Client, id yarn.ApplicationID) Cluster {
	return &yarnCluster{client: client, id: id}
}

func (c *yarnCluster) appStatus(ctx context.Context) (appStatus, error) {
	report, err := c.client.Report(ctx, c.id)
	if err != nil {
		return appStatus{}, err
	}
	current := appStatusOf(report)
	if reason := c.reason.Load(); reason != nil && current.result == history.Killed {
		current.diagnostics = *reason
	}
	return current, nil
}

func appStatusOf(report yarn.Report) appStatus {
	current := appStatus{
		running:     report.State == yarn.StateRunning,
		attempt:     report.Attempt,
		diagnostics: report.Diagnostics,
		page:        report.TrackingURL,
		name:        report.Name,
		user:        report.User,
		queue:       report.Queue,
		submitted:   report.Started,
		finished:    report.Finished,
	}
	switch {
	case current.running:
	case !report.State.Ended():
		current.diagnostics = explainWait(report.Diagnostics, report.Queue)
	case report.FinalStatus == yarn.FinalSucceeded:
		current.result = history.Succeeded
	case report.FinalStatus == yarn.FinalEnded:
		current.result = history.Stopped
	case report.FinalStatus == yarn.FinalKilled:
		current.result = history.Killed
	default:
		current.result = history.Failed
	}
	return current
}

func (c *yarnCluster) kill(ctx context.Context, reason string) error {
	c.reason.Store(&reason)
	return c.client.Kill(ctx, c.id)
}
