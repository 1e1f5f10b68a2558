package diagnose

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/redact"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	resultCheck check.Name = "result"
	logsCheck   check.Name = "logs"

	jobTimeout = 5 * time.Minute
)

// collectJob adds a job's status and logs to the report. It changes no more than `treadle status` does.
func (d *diagnosis) collectJob(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	d.report.Job = &Job{ID: d.JobID}
	if err := d.readJob(ctx, d.report.Job); err != nil {
		d.report.Job.Checks = append(d.report.Job.Checks, logsCheck.Failf("%v", err))
	}
}

func (d *diagnosis) readJob(ctx context.Context, entry *Job) error {
	finder, err := manage.NewFinder(ctx, d.Flags)
	if err != nil {
		return err
	}
	defer finder.Close()
	job, err := finder.Find(ctx, d.JobID)
	if err != nil {
		return err
	}
	defer job.Close()
	if spec := job.StagedSpec(); spec != nil {
		d.secrets.learn(spec.Settings, spec.Env)
		d.secrets.known = append(d.secrets.known, redact.Values(spec.Secrets...))
	}
	if settings := job.PublicSettings(ctx); settings != nil {
		d.settings["job/settings.json"] = settings
	}
	entry.Status, err = job.Status(ctx)
	if err != nil {
		return err
	}
	entry.Checks = append(entry.Checks, judgeJob(entry.Status))
	var output, events strings.Builder
	err = job.Logs(ctx, &output, &events, "", false)
	d.logs["job/output.log"], d.logs["job/events.log"] = output.String(), events.String()
	if err == nil {
		entry.Checks = append(entry.Checks, logsCheck.Passf("the archive has its events, and %s of output",
			plural.Count(strings.Count(output.String(), "\n"), "line")))
	}
	return err
}

// judgeJob only warns of a job that was killed, since the user may have meant that.
func judgeJob(status *manage.Status) check.Check {
	failure := status.Failure
	if failure == nil {
		if status.State != manage.State(history.Succeeded) {
			found := "it is " + string(status.State) + ": " + status.Notice
			return resultCheck.Skipf("%s", strings.TrimSuffix(found, ": "))
		}
		return resultCheck.Passf("it succeeded")
	}
	found := failure.Reason
	if failure.Exit != nil && len(failure.Exit.Stderr) > 0 {
		found += "\nIts stderr ended with:\n  " + strings.Join(failure.Exit.Stderr, "\n  ")
	}
	if status.State == manage.State(history.Killed) {
		return resultCheck.Warnf("it was killed: %s", found).WithFix(failure.Advice)
	}
	return resultCheck.Failf("its first failure: %s", found).
		WithFix(cmp.Or(failure.Advice, "The archive's job/output.log has what every task printed."))
}
