package submit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A localTarget runs the master on this machine, in a temporary folder.
type localTarget struct {
	detach  bool
	workDir string
}

func (*localTarget) admit(_ context.Context, manifest *jobmanifest.Manifest) (admission, error) {
	spec := manifest.Spec
	spec.MaxNodeFailures = 0 // there is no other node
	anyType := func(has func(jobspec.TaskType) bool) bool { return slices.ContainsFunc(spec.Types, has) }
	var ignored []string
	if spec.Label != "" || spec.MasterLabel != "" || anyType(func(t jobspec.TaskType) bool { return t.Label != "" }) {
		ignored = append(ignored, "node labels")
	}
	if anyType(func(t jobspec.TaskType) bool { return t.Placement != "" }) {
		ignored = append(ignored, "placement constraints")
	}
	if spec.MasterImage != "" || spec.LaunchEnv("")["YARN_CONTAINER_RUNTIME_TYPE"] == "docker" {
		ignored = append(ignored, "Docker settings")
	}
	admitted := admission{id: fmt.Sprintf("local_%d_%d", time.Now().UnixMilli(), os.Getpid())}
	if len(ignored) > 0 {
		admitted.warnings = []string{"these have no effect with --local: " + strings.Join(ignored, ", ")}
	}
	return admitted, nil
}

func (t *localTarget) start(
	ctx context.Context, manifest *jobmanifest.Manifest, store *storage.Store,
) (_ manage.Cluster, err error) {
	t.workDir, err = os.MkdirTemp("", "treadle-"+manifest.ID+"-")
	if err != nil {
		return nil, err
	}
	for _, file := range manifest.FilesFor("") {
		if err := localize.File(ctx, store, file, t.workDir); err != nil {
			return nil, err
		}
	}
	if !t.detach {
		return manage.StartLocal(ctx, manifest, store, t.workDir)
	}
	if err := startSupervisor(ctx, t.workDir); err != nil {
		return nil, err
	}
	t.workDir = "" // the supervisor removes it
	return nil, nil
}

func (t *localTarget) close() {
	if t.workDir != "" {
		_ = os.RemoveAll(t.workDir) // what a task has made undeletable is its user's to remove
	}
}
