// Package taskenv prepares what a task finds when it starts: its variables, and the files in its
// working directory. Start reading at [Task.Environ].
package taskenv

import (
	"github.com/treadle-ml/treadle/container/internal/network"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A Task is one task of a job, in its container.
type Task struct {
	Manifest *jobmanifest.Manifest
	ID       jobspec.TaskID
	WorkDir  string
	// Master is the application master's address.
	Master string
	// Endpoint is set by FindEndpoint.
	Endpoint network.Endpoint
	// TensorBoardPort is 0 unless the task may serve TensorBoard.
	TensorBoardPort int
}

// FindEndpoint chooses where the task's peers reach it. TensorBoard and a task without peers keep the
// node's name, by which a browser finds them.
func (t *Task) FindEndpoint() (err error) {
	wanted := t.Manifest.Spec.Interfaces
	if len(wanted) == 0 || t.Manifest.Local || t.ID.Type == jobspec.TensorBoard || t.ID.Type == jobspec.Solo {
		return nil
	}
	t.Endpoint, err = network.FindEndpoint(wanted)
	return err
}
