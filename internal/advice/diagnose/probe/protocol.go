package probe

import (
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
)

// Command is the hidden subcommand that runs a probe.
const Command = "probe"

// The calls of a probe to its master.
const (
	Register control.Endpoint[Registration, Config] = "/v1/probe/register"
	// Sync is answered with all the peers that the probe is to call.
	Sync control.Endpoint[State, []Peer] = "/v1/probe/sync"
)

// identify is a probe's call to a peer, which answers with its container.
const identify control.Endpoint[control.Nothing, string] = "/v1/probe/identify"

// A Registration says that a probe has started, and is ready for its peers' calls.
type Registration struct {
	Peer
	Clock time.Time `json:"clock"`
}

// A Peer is a running probe.
type Peer struct {
	Container string `json:"container"`
	Address   string `json:"address"`
}

// A Config tells a probe what to check, and what it cannot see for itself.
type Config struct {
	// Offered is what the node offers YARN, and Granted what the probe has of that. Both are zero off YARN.
	Offered yarn.Resources `json:"offered"`
	Granted yarn.Resources `json:"granted"`
	Paths   Paths          `json:"paths"`
	// Limit is how long the checks may take.
	Limit time.Duration `json:"limit"`
}

// Paths are those that the user wants tested, besides the staging folder.
type Paths struct {
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

// A State is all that a probe has to tell, so a call can be repeated.
type State struct {
	Container string `json:"container"`
	// Findings are nil if they have not changed.
	Findings *Findings `json:"findings,omitempty"`
	// Reached has, for the container of each peer that has been tried, the error or else "".
	Reached map[string]string `json:"reached,omitempty"`
}

// Findings are sent as they grow, so that little is lost if a probe is killed.
type Findings struct {
	Checks []check.Check `json:"checks"`
	// Facts are for the archive, and for comparing nodes.
	Facts map[string]string `json:"facts,omitempty"`
	// Log is the end of what Python has printed.
	Log      string `json:"log,omitempty"`
	Complete bool   `json:"complete,omitempty"`
}

// The facts on which the nodes of a job should agree.
const (
	PythonVersion     = "python.version"
	TensorFlowVersion = "tensorflow.version"
	DriverVersion     = "gpu.driver"
)
