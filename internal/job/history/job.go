package history

import (
	"slices"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// Job describes the job in each attempt's first event, or in an end that a client has recorded.
// The fields after Instances may be missing.
type Job struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	User      string         `json:"user"`
	Queue     string         `json:"queue"`
	Submitted time.Time      `json:"submitted"`
	Instances map[string]int `json:"instances"`

	// Accepted is when the ResourceManager got the job.
	Accepted time.Time `json:"accepted,omitzero"`
	// Master and Types are what was asked for.
	Master jobspec.Resources `json:"master,omitzero"`
	Types  []TaskType        `json:"types,omitempty"`
	// Script is what --executes starts with.
	Script string `json:"script,omitempty"`
	// Settings are the keys that were given, with secrets and the values of variables masked.
	Settings map[string]string `json:"settings,omitempty"`
}

// TaskType is a group of like tasks.
type TaskType struct {
	Name      string            `json:"name"`
	Resources jobspec.Resources `json:"resources"`
	Role      jobspec.Role      `json:"role"`
	// InMaster tasks run in the master's container, whose size includes theirs.
	InMaster bool `json:"in_master,omitempty"`
}

// IsTracked says whether the job waits for a type's tasks.
func (j *Job) IsTracked(taskType string) bool {
	if at := slices.IndexFunc(j.Types, func(t TaskType) bool { return t.Name == taskType }); at >= 0 {
		return j.Types[at].Role == jobspec.Tracked
	}
	return taskType != jobspec.ParameterServer && taskType != jobspec.TensorBoard
}
