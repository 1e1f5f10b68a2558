package manage

import (
	"context"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// StagedSpec is nil once the job's staged files have gone.
func (j *Job) StagedSpec() *jobspec.Spec {
	if j.manifest == nil {
		return nil
	}
	return j.manifest.Spec
}

// PublicSettings have their secrets masked. They are nil if the job's history cannot tell.
func (j *Job) PublicSettings(ctx context.Context) map[string]string {
	if planned := j.planned(); planned != nil {
		return planned.Settings
	}
	events, _ := j.storedEvents(ctx, history.ReadEnds) // Status reports that
	for _, event := range events {
		if event.Job != nil {
			return event.Job.Settings
		}
	}
	return nil
}

// ExplainWait says why an application has no master yet.
func ExplainWait(report yarn.Report) string { return explainWait(report.Diagnostics, report.Queue) }
