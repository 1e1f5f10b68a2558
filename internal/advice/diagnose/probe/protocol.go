package probe

import (
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
)

// Command is the hidden one that runs a probe.
const Command = "probe"

// The calls of a probe to its master.
const (
	Greet control.Endpoint[Greeting, Brief] = "/v1/probe/greet"
	// Sync is answered with all the peers that the probe is to try.
	Sync control.Endpoint[State, []Peer] = "/v1/probe/sync"
)

// identify is a probe's call to a peer, which answers with its container.
const identify control.Endpoint[control.Nothing, string] = "/v1/probe/identify"

// A Greeting says that a probe has started, and takes its peers' calls.
type Greeting struct {
	Peer
	Clock time.Time `json:"clock"`
}

// A Peer is a running probe.
type Peer struct {
	Container string `json:"container"`
	Address   string `json:"address"`
}

// A Brief is what a probe cannot see for itself.
type Brief struct {
	// Offered is what the node offers YARN, and Granted what the probe has of that. Both are zero off YARN.
	Offered yarn.Resources `json:"offered"`
	Granted yarn.Resources `json:"granted"`
	Paths   Paths          `json:"paths"`
	// Limit is how long the checks may take.
	Limit time.Duration `json:"limit"`
}

// Paths are the user's own, to be tried beside the staging folder.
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

// Findings grow as the checks go on, so that a probe which is killed has told most of them.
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
