package manifest

import (
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/redact"
)

// Describe gives the job as its history knows it.
func (m *Manifest) Describe() *history.Job {
	spec := m.Spec
	job := &history.Job{
		ID: m.ID, Name: spec.Name, User: m.User.Name, Queue: spec.Queue, Submitted: m.Submitted,
		Instances: map[string]int{},
		Master:    spec.MasterContainer(), Script: redact.Text(spec.Script), Settings: spec.PublicSettings,
	}
	for _, kind := range spec.Types {
		job.Instances[kind.Name] = kind.Instances
		job.Types = append(job.Types,
			history.TaskType{Name: kind.Name, Resources: kind.Resources, Role: kind.Role, InMaster: kind.InMaster})
	}
	return job
}
