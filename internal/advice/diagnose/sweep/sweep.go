// Package sweep is the application master that runs a probe on each node.
//
// Its client leaves a [Config] in the staging folder and finds the [Result] there, so the client need not be able to
// reach the master.
//
//	client                master                  ResourceManager     probe on each node
//	  │ Config, in staging   │                          │                   │
//	  ├─────────────────────►├─ ask for each node ─────►│                   │
//	  │                      │◄──────────── container ──┤                   │
//	  │                      ├─ start, through the NodeManager ────────────►│
//	  ├─ Progress ──────────►│◄──────────────────────── Register, Sync… ────┤
//	  │ Result, in staging   ├─ release ───────────────►│                   │
//	  │◄─────────────────────┤                          │                   │
//
// Start at the scheduler, in scheduler.go, which makes every decision. It takes each node through these stages:
//
//	asked ── granted ──► starting ── Register ──► checking ── last findings ──► waitingForPeers
//	  │                     │                        │                               │
//	  │ Refused, NoRoom     │ NotStarted, Died       │ TooSlow, Died                 │ its calls are made and received
//	  └─────────────────────┴────────────────────────┴───────────────────────────────┴──► finished
package sweep

import (
	"context"
	"encoding/json"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Command is the hidden subcommand that runs the master.
const Command = "probe-master"

const configFile, resultFile = "probes-config.json", "probes-result.json"

// Progress is answered with the number of nodes whose checks are over.
const Progress control.Endpoint[control.Nothing, int] = "/v1/probe/progress"

// A Config says which nodes to probe, and how long to wait for them.
type Config struct {
	Targets []Target    `json:"targets"`
	Paths   probe.Paths `json:"paths"`
	// Wait is how long the master waits for the nodes that have given no container, once no probe is starting or
	// checking. Limit is how long a probe may take to start, and then again to check.
	Wait  time.Duration `json:"wait"`
	Limit time.Duration `json:"limit"`
}

// A Target is a node, and how to ask for a container on it.
type Target struct {
	Node  yarn.Node      `json:"node"`
	Label string         `json:"label"`
	Size  yarn.Resources `json:"size"`
}

// A Result has an outcome for each target, in their order.
type Result struct {
	Host        string    `json:"host"`
	CountsCores bool      `json:"counts_cores"`
	Outcomes    []Outcome `json:"outcomes"`
}

// A FailureReason is why a node's probe did not finish.
type FailureReason string

// After Refused and NoRoom, the node has no container.
const (
	Refused    FailureReason = "refused"
	NoRoom     FailureReason = "no room"
	NotStarted FailureReason = "not started"
	TooSlow    FailureReason = "too slow"
	Died       FailureReason = "died"
)

// An Outcome is what came of one target.
type Outcome struct {
	Container string         `json:"container,omitempty"`
	Address   string         `json:"address,omitempty"`
	Findings  probe.Findings `json:"findings"`
	// ClockAhead is how far the node's clock is ahead of the master's.
	ClockAhead time.Duration `json:"clock_ahead"`
	// Reached has, by the index of each peer that was tried, the error or else "".
	Reached map[int]string `json:"reached,omitempty"`

	Failure FailureReason `json:"failure,omitempty"`
	// Cause is what YARN said of the failure. ExitStatus is that of a probe that Died.
	Cause      string `json:"cause,omitempty"`
	ExitStatus int    `json:"exit_status,omitempty"`
}

// Stage leaves the config in the staging folder, for the master.
func (p Config) Stage(ctx context.Context, store *storage.Store, manifest *jobmanifest.Manifest) error {
	return save(ctx, store, manifest, configFile, p)
}

// FetchResult reads the result of a master that has succeeded.
func FetchResult(ctx context.Context, store *storage.Store, manifest *jobmanifest.Manifest) (Result, error) {
	return load[Result](ctx, store, manifest, resultFile)
}

func save(ctx context.Context, store *storage.Store, manifest *jobmanifest.Manifest, name string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return store.WriteFile(ctx, storage.Join(manifest.Folder, name), content)
}

func load[T any](
	ctx context.Context, store *storage.Store, manifest *jobmanifest.Manifest, name string,
) (value T, _ error) {
	content, err := store.ReadFile(ctx, storage.Join(manifest.Folder, name))
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	return value, err
}
