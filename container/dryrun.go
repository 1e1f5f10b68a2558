package container

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// Rehearse prepares the working directory as for the job's first task, and returns the host by which
// that task's peers would know it and its environment, less what leads to a runner. If the task could
// not have started, the error says why, and the results are the nearest to be had.
func Rehearse(
	ctx context.Context, manifest *staging.Manifest, workDir string,
) (host string, environ []string, _ error) {
	r := &runner{manifest: manifest, store: manifest.OpenStore(), workDir: workDir, kind: manifest.Spec.Types[0]}
	r.Task = jobspec.TaskID{Type: r.kind.Name}
	defer r.store.Close() //nolint:errcheck // it was only read
	copyErr := r.takeFiles(ctx, func(string) {})
	var networkErr error
	host = os.Getenv("NM_HOST")
	r.endpoint, networkErr = r.findEndpoint()
	if r.endpoint.address.IsValid() {
		host = r.endpoint.address.String()
	}
	environ = slices.DeleteFunc(r.environment(os.Environ(), control.Orders{}), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == taskFileVariable || name == "TREADLE_STACKS_FILE"
	})
	return host, environ, cmp.Or(copyErr, networkErr, checkLengths(environ))
}
