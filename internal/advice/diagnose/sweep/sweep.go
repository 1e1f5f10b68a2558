// Package sweep is the application master that runs a probe on each node.
//
// Its client leaves a [Plan] in the staging folder and finds the [Result] there, so it need not be
// able to reach the master.
package sweep

import (
	"context"
	"encoding/json"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Command is the hidden one that runs the master.
const Command = "probe-master"

const planFile, resultFile = "probes-plan.json", "probes-result.json"

// Progress is answered with how many nodes are done with.
const Progress control.Endpoint[control.Nothing, int] = "/v1/probe/progress"

// A Plan is which nodes to visit, and how patiently.
type Plan struct {
	Targets []Target    `json:"targets"`
	Paths   probe.Paths `json:"paths"`
	// Wait is how long the nodes that have given no container are awaited, once no probe is at work.
	// Limit is how long a probe may take to start, and then again to check.
	Wait  time.Duration `json:"wait"`
	Limit time.Duration `json:"limit"`
}

// A Target is a node, and how to ask for a container on it.
type Target struct {
	Node  yarn.Node      `json:"node"`
	Label string         `json:"label"`
	Size  yarn.Resources `json:"size"`
}

// A Result has a visit for each target, in their order.
type Result struct {
	Host        string  `json:"host"`
	CountsCores bool    `json:"counts_cores"`
	Visits      []Visit `json:"visits"`
}

// A Mishap is why a visit was cut short.
type Mishap string

// The first two leave a visit without a container.
const (
	Refused    Mishap = "refused"
	NoRoom     Mishap = "no room"
	NotStarted Mishap = "not started"
	TooSlow    Mishap = "too slow"
	Died       Mishap = "died"
)

// A Visit is what came of one target.
type Visit struct {
	Container string         `json:"container,omitempty"`
	Address   string         `json:"address,omitempty"`
	Findings  probe.Findings `json:"findings"`
	// ClockAhead is how far the node's clock is ahead of the master's.
	ClockAhead time.Duration `json:"clock_ahead"`
	// Reached has, by the index of each peer that was tried, the error or else "".
	Reached map[int]string `json:"reached,omitempty"`

	Mishap Mishap `json:"mishap,omitempty"`
	// Cause is YARN's word on the mishap, and ExitStatus that of a probe which Died.
	Cause      string `json:"cause,omitempty"`
	ExitStatus int    `json:"exit_status,omitempty"`
}

// Stage leaves the plan for the master.
func (p Plan) Stage(ctx context.Context, store *storage.Store, manifest *staging.Manifest) error {
	return save(ctx, store, manifest, planFile, p)
}

// FetchResult is for when the master has succeeded.
func FetchResult(ctx context.Context, store *storage.Store, manifest *staging.Manifest) (Result, error) {
	return load[Result](ctx, store, manifest, resultFile)
}

func save(ctx context.Context, store *storage.Store, manifest *staging.Manifest, name string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return store.WriteFile(ctx, storage.Join(manifest.Folder, name), content)
}

func load[T any](
	ctx context.Context, store *storage.Store, manifest *staging.Manifest, name string,
) (value T, _ error) {
	content, err := store.ReadFile(ctx, storage.Join(manifest.Folder, name))
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	return value, err
}
