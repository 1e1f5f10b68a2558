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

// A watch is how the client's calls to the master have fared.
type watch struct {
	answered bool
	// A failure counts as unanswered only once the master is known to have outlived it.
	latest, unanswered error
}

// askProgress is for a master that YARN has just said is running.
func (w *watch) askProgress(ctx context.Context, master *control.Client, nodes int) string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	w.unanswered = w.latest
	done, err := control.Call(ctx, master, sweep.Progress, control.Nothing{})
	w.latest = err
	if err != nil {
		return ""
	}
	w.answered = true
	return fmt.Sprintf("%d of %s done", done, plural.Count(nodes, "node"))
}

func (w *watch) judgeControlPort() check.Check {
	switch {
	case w.answered:
		return controlCheck.Passf("this machine reaches the application master")
	case w.unanswered != nil:
		return controlCheck.Warnf("from this machine: %v", w.unanswered).
			WithFix("Jobs still run, but their output comes late, from their history. " + portFix)
	}
	return controlCheck.Skipf("the application master ended before it had answered this machine")
}

// awaitMaster returns nil when the application has succeeded. A master that runs keeps its own limits.
func (d *diagnosis) awaitMaster(ctx context.Context, cluster *submit.Cluster, nodes int, w *watch) error {
	master, err := d.manifest.NewClient(d.store, "", 0)
	if err != nil {
		return err
	}
	defer master.Close()
	waitingSince, spoke, said := time.Now(), time.Now(), ""
	for {
		report, err := cluster.Client.Report(ctx, cluster.ID)
		var news string
		switch {
		case err != nil:
			return err
		case report.FinalStatus == yarn.FinalSucceeded:
			return nil
		case report.State.Ended():
			return fmt.Errorf("%s ended as %s: %s", cluster.ID, report.State, report.Diagnostics)
		case report.State == yarn.StateRunning:
			news, waitingSince = w.askProgress(ctx, master, nodes), time.Now()
		default:
			patience, reason := d.Wait, manage.ExplainWait(report)
			if strings.Contains(report.Diagnostics, "waiting for AM container") {
				patience += d.Limit // it has its container
			}
			news = "waiting for the application master: " + reason
			if time.Since(waitingSince) > patience {
				return fmt.Errorf("%w in %s: %s", errNoMaster, patience, reason)
			}
		}
		if news != "" && news != said && time.Since(spoke) > progressInterval {
			d.sayf("%s", news)
			spoke, said = time.Now(), news
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
