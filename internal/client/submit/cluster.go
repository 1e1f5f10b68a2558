package submit

import (
	"context"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Cluster is what the client has learnt about YARN. It serves `treadle diagnose`, which submits an application that
// is not a job.
type Cluster struct {
	Client *yarn.Client
	// ID is reserved for that application.
	ID      yarn.ApplicationID
	Largest yarn.Resources
	// Types and Queue are nil, and KnowsNodes false, if the ResourceManager has not told.
	Types      []string
	Queue      *yarn.Queue
	Nodes      []yarn.Node
	KnowsNodes bool

	target *yarnTarget
}

// QueryCluster asks the ResourceManager what `treadle submit` would ask before submitting the manifest's job.
func QueryCluster(ctx context.Context, client *yarn.Client, manifest *jobmanifest.Manifest) (*Cluster, error) {
	t := &yarnTarget{client: client, queried: make(chan struct{})}
	t.query(ctx, manifest.Spec)
	if t.err != nil {
		return nil, t.err
	}
	found := t.cluster
	c := &Cluster{
		Client:     client,
		ID:         t.id,
		Largest:    found.largest,
		Types:      found.types,
		Nodes:      found.nodes,
		KnowsNodes: found.knowsNodes,
		target:     t,
	}
	if queue, known := found.queues[""]; known {
		c.Queue = &queue
	}
	return c, nil
}

// Admit refuses or adjusts a job as `treadle submit` would.
func (c *Cluster) Admit(spec *jobspec.Spec, user string) (warnings []string, _ error) {
	if err := checkPlacements(spec); err != nil {
		return nil, err
	}
	admitted, err := c.target.cluster.admit(spec, user)
	if admitted.queueRefusal != "" {
		warning := "unless a placement rule chooses another queue, " + admitted.queueRefusal
		admitted.warnings = append(admitted.warnings, warning)
	}
	return admitted.warnings, err
}

// LabelFor returns the label under which the queue can get a container on a node, if there is one.
func (c *Cluster) LabelFor(node yarn.Node) (label string, reachable bool) {
	if len(node.Labels) == 0 {
		return "", true
	}
	// An unknown queue is left to the ResourceManager.
	label = node.Labels[0]
	if c.Queue == nil || mayUse(*c.Queue, label) {
		return label, true
	}
	return "", c.target.cluster.mayHost(node, "")
}

// Start submits a staged application whose master is another of Treadle's commands. After an error it
// may have been submitted all the same.
func (c *Cluster) Start(
	ctx context.Context, manifest *jobmanifest.Manifest, store *storage.Store, command string,
) error {
	files, err := localize.ForYARN(ctx, store, manifest.FilesFor(""))
	if err != nil {
		return err
	}
	spec := manifest.Spec
	submission := yarn.Submission{
		ID: c.ID, Name: spec.Name, Queue: spec.Queue, Type: spec.Kind, Tags: spec.Tags,
		Resources: yarn.Resources(spec.Master), Label: spec.Label, MasterLabel: spec.MasterLabel,
		MaxAttempts: spec.MaxAttempts,
		Launch: yarn.Launch{
			Files: files, Env: spec.LaunchEnv(spec.MasterImage), Args: []string{jobmanifest.Executable, command},
			Stdout: "stdout", Stderr: "stderr",
		},
	}
	if err := c.target.addTokens(ctx, manifest, &submission); err != nil {
		return err
	}
	return c.Client.Submit(ctx, submission)
}
