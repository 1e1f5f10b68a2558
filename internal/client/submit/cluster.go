package submit

import (
	"context"
	"io"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Cluster is what a submitter learns of YARN, for an application that is no job.
type Cluster struct {
	Client *yarn.Client
	// ID is for that application.
	ID      yarn.ApplicationID
	Largest yarn.Resources
	// Types and Queue are nil, and KnowsNodes false, if the ResourceManager has not told.
	Types      []string
	Queue      *yarn.Queue
	Nodes      []yarn.Node
	KnowsNodes bool

	target *yarnTarget
}

// Survey asks what would be asked before the manifest's job is submitted.
func Survey(ctx context.Context, client *yarn.Client, manifest *staging.Manifest) (*Cluster, error) {
	t := &yarnTarget{client: client, surveyed: make(chan struct{})}
	t.survey(ctx, manifest.Spec)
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

// Admit refuses a job as `treadle submit` would, and adjusts it likewise.
func (c *Cluster) Admit(spec *jobspec.Spec, user string) (warnings []string, _ error) {
	if err := checkPlacements(spec); err != nil {
		return nil, err
	}
	admitted, err := c.target.cluster.admit(spec, user)
	if admitted.doubt != "" {
		admitted.warnings = append(admitted.warnings, "unless a placement rule chooses another queue, "+admitted.doubt)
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

// PlanTokens must come before the plan is staged, on a secure cluster or not.
func PlanTokens(manifest *staging.Manifest, plan *staging.Plan) (warnings []string) {
	var said strings.Builder
	(&submission{manifest: manifest, terminal: manage.NewTerminal(io.Discard, &said)}).planTokens(plan)
	for line := range strings.Lines(said.String()) {
		warnings = append(warnings, strings.TrimSpace(strings.TrimPrefix(line, "treadle: warning: ")))
	}
	return warnings
}

// Start submits a staged application whose master is another of Treadle's commands. After an error it
// may have been submitted all the same.
func (c *Cluster) Start(ctx context.Context, manifest *staging.Manifest, store *storage.Store, command string) error {
	files, err := staging.LocalResources(ctx, store, manifest.FilesFor(""))
	if err != nil {
		return err
	}
	spec := manifest.Spec
	submission := yarn.Submission{
		ID: c.ID, Name: spec.Name, Queue: spec.Queue, Type: spec.Kind, Tags: spec.Tags,
		Resources: yarn.Resources(spec.AM),
		Label:     spec.Label, MasterLabel: spec.AMLabel, MaxAttempts: spec.MaxAttempts,
		Launch: yarn.Launch{
			Files: files, Env: spec.LaunchEnv(spec.AMImage), Args: []string{staging.Executable, command},
			Stdout: "stdout", Stderr: "stderr",
		},
	}
	if err := c.target.addTokens(ctx, manifest, &submission); err != nil {
		return err
	}
	return c.Client.Submit(ctx, submission)
}
