package container

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/container/internal/taskenv"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// DryRun prepares a working directory as for the first task of the job that is staged in it, and starts
// nothing. It returns the host by which that task's peers would know it, and the task's environment
// without the variables that lead to a runner. If the task could not have started, the error says why,
// and the results are as near as they can be.
func DryRun(ctx context.Context, workDir string) (host string, environ []string, _ error) {
	job, err := jobmanifest.Load(workDir)
	if err != nil {
		return "", nil, err
	}
	store := job.OpenStore()
	defer store.Close() //nolint:errcheck // it was only read
	task := taskenv.Task{Manifest: job, ID: jobspec.TaskID{Type: job.Spec.Types[0].Name}, WorkDir: workDir}
	copyErr := task.CopyFiles(ctx, store, func(string) {})
	networkErr := task.FindEndpoint()
	environ = slices.DeleteFunc(task.Environ(os.Environ(), control.DesiredState{}), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == taskenv.TaskFileVariable || name == taskenv.StacksFileVariable
	})
	return task.Endpoint.Host(), environ, cmp.Or(copyErr, networkErr, taskenv.CheckLengths(environ))
}
