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
	// reason is ours for a kill, of which YARN records only the user.
	reason atomic.Pointer[string]
}

// OnYARN returns the cluster of an application.
func OnYARN(client *yarn.Client, id yarn.ApplicationID) Cluster {
	return &yarnCluster{client: client, id: id}
}

func (c *yarnCluster) standing(ctx context.Context) (standing, error) {
	report, err := c.client.Report(ctx, c.id)
	if err != nil {
		return standing{}, err
	}
	current := standingOf(report)
	if reason := c.reason.Load(); reason != nil && current.result == history.Killed {
		current.diagnostics = *reason
	}
	return current, nil
}

func standingOf(report yarn.Report) standing {
	current := standing{
		running: report.State == yarn.StateRunning, attempt: report.Attempt, diagnostics: report.Diagnostics,
		page: report.TrackingURL,
		name: report.Name, user: report.User, queue: report.Queue, submitted: report.Started, finished: report.Finished,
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
