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
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// firstContactTimeout is far below the 15 minutes that a running job waits for a ResourceManager:
	// at this point a wrong address is the likelier cause, and someone is watching.
	firstContactTimeout = 20 * time.Second
	// extrasTimeout is how long the optional queries may go on after the essential one has been answered.
	extrasTimeout = 3 * time.Second
)

type yarnTarget struct {
	client *yarn.Client
	// queueRefusal is copied from the admission.
	queueRefusal string

	// The fields below are set once queried is closed.
	queried chan struct{}
	id      yarn.ApplicationID
	cluster clusterInfo
	err     error
}

// newYARNTarget starts to query the cluster in the background.
func newYARNTarget(ctx context.Context, manifest *jobmanifest.Manifest) (target, error) {
	if err := checkPlacements(manifest.Spec); err != nil {
		return nil, err
	}
	client, err := yarn.NewClient(manifest.Hadoop, manifest.User)
	if err != nil {
		return nil, jobspec.Usagef("%w; or add --local to run without Hadoop", err)
	}
	t := &yarnTarget{client: client, queried: make(chan struct{})}
	go t.query(ctx, manifest.Spec)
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

// query reserves an application id, and asks about the cluster. What the ResourceManager does not report is left out,
// and then is not checked.
func (t *yarnTarget) query(ctx context.Context, spec *jobspec.Spec) {
	defer close(t.queried)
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

func (t *yarnTarget) admit(_ context.Context, manifest *jobmanifest.Manifest) (admission, error) {
	<-t.queried
	if t.err != nil {
		return admission{}, t.err
	}
	admitted, err := t.cluster.admit(manifest.Spec, manifest.User.Name)
	admitted.id = t.id.String()
	t.queueRefusal = admitted.queueRefusal
	return admitted, err
}

func (t *yarnTarget) start(
	ctx context.Context, manifest *jobmanifest.Manifest, store *storage.Store,
) (manage.Cluster, error) {
	files, err := localize.ForYARN(ctx, store, manifest.FilesFor(manifest.Spec.Hosted().Name))
	if err != nil {
		return nil, err
	}
	spec := manifest.Spec
	submission := yarn.Submission{
		ID: t.id, Name: spec.Name, Queue: spec.Queue, Type: spec.Kind, Tags: spec.Tags,
		Resources: yarn.Resources(spec.MasterContainer()), Label: spec.Label, MasterLabel: spec.MasterLabel,
		MaxAttempts: spec.MaxAttempts, FailureWindow: spec.FailureWindow, KeepContainers: !spec.Hosted().InMaster,
		Launch: yarn.Launch{
			Files: files, Env: spec.LaunchEnv(spec.MasterImage), Args: []string{jobmanifest.Executable, "am"},
			Stdout: "stdout", Stderr: "stderr", Viewers: spec.Viewers,
		},
	}
	if err := t.addTokens(ctx, manifest, &submission); err != nil {
		return nil, err
	}
	err = t.client.Submit(ctx, submission)
	switch {
	case err == nil && (t.queueRefusal == "" || t.wasMoved(ctx, spec.Queue)):
		return manage.OnYARN(t.client, t.id), nil
	case err == nil:
		err = jobspec.Usagef("%s", t.queueRefusal)
	case ctx.Err() == nil && !errors.Is(err, yarn.ErrUnreachable):
		return nil, jobspec.Usagef("%s", cmp.Or(t.queueRefusal, "the cluster refused the job: "+err.Error()))
	default: // an interrupted call may have been carried out
		err = fmt.Errorf("cannot submit the job: %w", err)
	}
	killCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstContactTimeout)
	defer cancel()
	_ = t.client.Kill(killCtx, t.id) // if it survives this, it fails for lack of its staged files
	return nil, err
}

// wasMoved says whether placement rules may have chosen another queue than the one that was checked.
func (t *yarnTarget) wasMoved(ctx context.Context, queue string) bool {
	report, err := t.client.Report(ctx, t.id)
	return err != nil || strings.TrimPrefix(report.Queue, "root.") != queue
}

func (t *yarnTarget) close() { t.client.Close() }
