package manifest

import (
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/redact"
)

// Describe returns the description of the job that its history stores.
func (m *Manifest) Describe() *history.Job {
	spec := m.Spec
	job := &history.Job{
		ID: m.ID, Name: spec.Name, User: m.User.Name, Queue: spec.Queue, Submitted: m.Submitted,
		Master: spec.MasterContainer(), Script: redact.Text(spec.Script), Settings: spec.PublicSettings,
		Instances: map[string]int{},
	}
	for _, taskType := range spec.Types {
		job.Instances[taskType.Name] = taskType.Instances
		job.Types = append(job.Types, history.TaskType{
			Name: taskType.Name, Resources: taskType.Resources, Role: taskType.Role, InMaster: taskType.InMaster,
		})
	}
	return job
}
