package diagnose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/submit"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	controlCheck check.Name = "control-port"

	pollInterval, progressInterval = 200 * time.Millisecond, 5 * time.Second

	portFix = "Open a range of ports on the nodes, and name it in treadle.control.ports."
)

var errNoMaster = errors.New("the application master has not started")

// A masterContact records whether the client's calls reach the master.
type masterContact struct {
	answered bool
	// latest is the last call's error. It becomes unanswered only once the master is known to have run on after that
	// call, since a master that has just ended does not answer either.
	latest, unanswered error
}

// askProgress asks a master that YARN has just reported as running. It returns "" if there is no answer.
func (contact *masterContact) askProgress(ctx context.Context, master *control.Client, nodes int) string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	contact.unanswered = contact.latest
	done, err := control.Call(ctx, master, sweep.Progress, control.Nothing{})
	contact.latest = err
	if err != nil {
		return ""
	}
	contact.answered = true
	return fmt.Sprintf("%d of %s done", done, plural.Count(nodes, "node"))
}

func (contact *masterContact) judgeControlPort() check.Check {
	switch {
	case contact.answered:
		return controlCheck.Passf("this machine reaches the application master")
	case contact.unanswered != nil:
		return controlCheck.Warnf("from this machine: %v", contact.unanswered).
			WithFix("Jobs still run, but their output comes late, from their history. " + portFix)
	}
	return controlCheck.Skipf("the application master ended before it had answered this machine")
}

// awaitMaster returns nil when the application has succeeded. It bounds only the wait for the master to start, since a
// running master enforces its own time limits.
func (d *diagnosis) awaitMaster(ctx context.Context, cluster *submit.Cluster, nodes int, contact *masterContact) error {
	master, err := d.manifest.NewClient(d.store, "", 0)
	if err != nil {
		return err
	}
	defer master.Close()
	waitingSince, loggedAt := time.Now(), time.Now()
	said := ""
	for {
		report, err := cluster.Client.Report(ctx, cluster.ID)
		var progress string
		switch {
		case err != nil:
			return err
		case report.FinalStatus == yarn.FinalSucceeded:
			return nil
		case report.State.Ended():
			return fmt.Errorf("%s ended as %s: %s", cluster.ID, report.State, report.Diagnostics)
		case report.State == yarn.StateRunning:
			progress = contact.askProgress(ctx, master, nodes)
			waitingSince = time.Now()
		default:
			timeout := d.Wait
			reason := manage.ExplainWait(report)
			if strings.Contains(report.Diagnostics, "waiting for AM container") {
				timeout += d.Limit // it has its container
			}
			progress = "waiting for the application master: " + reason
			if time.Since(waitingSince) > timeout {
				return fmt.Errorf("%w in %s: %s", errNoMaster, timeout, reason)
			}
		}
		if progress != "" && progress != said && time.Since(loggedAt) > progressInterval {
			d.logf("%s", progress)
			loggedAt, said = time.Now(), progress
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
