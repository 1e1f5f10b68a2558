package manage

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// StagedSpec returns the spec in the job's manifest, or nil once the staged files have gone.
func (j *Job) StagedSpec() *jobspec.Spec {
	if j.manifest == nil {
		return nil
	}
	return j.manifest.Spec
}

// PublicSettings returns the job's settings with their secrets masked, or nil if neither its manifest nor its history
// has them.
func (j *Job) PublicSettings(ctx context.Context) map[string]string {
	if description := j.description(); description != nil {
		return description.Settings
	}
	events, _ := j.storedEvents(ctx, eventlog.ReadEnds) // Status reports this error
	for _, event := range events {
		if event.Job != nil {
			return event.Job.Settings
		}
	}
	return nil
}
