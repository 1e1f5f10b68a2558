package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// firstContactTimeout is far below the 15 minutes that a running job waits for a ResourceManager:
	// at this point a wrong address is the likelier cause, and someone is watching.
	firstContactTimeout = 20 * time.Second
	// extrasTimeout is how much longer than the first answer those are awaited that a job can do without.
	extrasTimeout = 3 * time.Second
)

type yarnTarget struct {
	client *yarn.Client
	// doubt is set by admit, as in an admission.
	doubt string

	// The other fields are set when surveyed is closed.
	surveyed chan struct{}
	id       yarn.ApplicationID
	cluster  survey
	err      error
}

// newYARNTarget begins to survey the cluster.
func newYARNTarget(ctx context.Context, manifest *staging.Manifest) (target, error) {
	if err := checkPlacements(manifest.Spec); err != nil {
		return nil, err
	}
	client, err := yarn.NewClient(manifest.Hadoop, manifest.User)
	if err != nil {
		return nil, jobspec.Usagef("%w; or add --local to run without Hadoop", err)
	}
	t := &yarnTarget{client: client, surveyed: make(chan struct{})}
	go t.survey(ctx, manifest.Spec)
	return t, nil
}

func checkPlacements(spec *jobspec.Spec) error {
	for _, t := range spec.Types {
		if t.Placement == "" {
			continue
		}
		placement, err := yarn.ParsePlacement(t.Placement)
		if err == nil {
			err = yarn.Ask{Label: t.Label, Placement: placement}.Check()
		}
		if err != nil {
			return jobspec.Usagef("the placement-spec for %s tasks: %w", t.Name, err)
		}
	}
	return nil
}

// survey leaves out what the ResourceManager will not tell, which is then not checked.
func (t *yarnTarget) survey(ctx context.Context, spec *jobspec.Spec) {
	defer close(t.surveyed)
	ctx, cancel := context.WithTimeout(ctx, firstContactTimeout)
	defer cancel()
	found := &t.cluster
	var extras sync.WaitGroup
	extras.Go(func() { found.types, _ = t.client.ResourceTypes(ctx) })
	extras.Go(func() {
		nodes, err := t.client.Nodes(ctx)
		found.nodes, found.knowsNodes = nodes, err == nil
	})
	var mu sync.Mutex
	found.queues = map[string]yarn.Queue{}
	for _, label := range labelsOf(spec) {
		extras.Go(func() {
			queue, err := t.client.Queue(ctx, spec.Queue, label)
			if label == "" && errors.Is(err, yarn.ErrUnknownQueue) {
				root, _ := t.client.Queue(ctx, "root", "")
				found.unknownQueue, found.declaresQueues = true, root.Share > 0
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				found.queues[label] = queue
			}
		})
	}
	t.id, found.largest, t.err = t.client.NewApplication(ctx)
	if t.err != nil {
		cancel()
	}
	defer time.AfterFunc(extrasTimeout, cancel).Stop()
	extras.Wait()
}

func (t *yarnTarget) admit(_ context.Context, manifest *staging.Manifest) (admission, error) {
	<-t.surveyed
	if t.err != nil {
		return admission{}, t.err
	}
	admitted, err := t.cluster.admit(manifest.Spec, manifest.User.Name)
	admitted.id, t.doubt = t.id.String(), admitted.doubt
	return admitted, err
}

func (t *yarnTarget) start(
	ctx context.Context, manifest *staging.Manifest, store *storage.Store,
) (manage.Cluster, error) {
	files, err := staging.LocalResources(ctx, store, manifest.FilesFor(manifest.Spec.Hosted().Name))
	if err != nil {
		return nil, err
	}
	spec := manifest.Spec
	submission := yarn.Submission{
		ID: t.id, Name: spec.Name, Queue: spec.Queue, Type: spec.Kind, Tags: spec.Tags,
		Resources: yarn.Resources(spec.MasterContainer()),
		Label:     spec.Label, MasterLabel: spec.AMLabel,
		MaxAttempts: spec.MaxAttempts, FailureWindow: spec.FailureWindow, KeepContainers: !spec.Hosted().InMaster,
		Launch: yarn.Launch{
			Files: files, Env: spec.LaunchEnv(spec.AMImage), Args: []string{staging.Executable, "am"}, Stdout: "stdout",
			Stderr: "stderr", Viewers: spec.Viewers,
		},
	}
	if err := t.addTokens(ctx, manifest, &submission); err != nil {
		return nil, err
	}
	err = t.client.Submit(ctx, submission)
	switch {
	case err == nil && (t.doubt == "" || t.wasMoved(ctx, spec.Queue)):
		return manage.OnYARN(t.client, t.id), nil
	case err == nil:
		err = jobspec.Usagef("%s", t.doubt)
	case ctx.Err() == nil && !errors.Is(err, yarn.ErrUnreachable):
		return nil, jobspec.Usagef("%s", cmp.Or(t.doubt, "the cluster refused the job: "+err.Error()))
	default: // an interrupted call may have been carried out
		err = fmt.Errorf("cannot submit the job: %w", err)
	}
	killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstContactTimeout)
	defer cancel()
	_ = t.client.Kill(killing, t.id) // it fails without its staged files in any case
	return nil, err
}

// wasMoved says whether placement rules may have chosen another queue than the one that was checked.
func (t *yarnTarget) wasMoved(ctx context.Context, queue string) bool {
	report, err := t.client.Report(ctx, t.id)
	return err != nil || strings.TrimPrefix(report.Queue, "root.") != queue
}

func (t *yarnTarget) close() { t.client.Close() }
