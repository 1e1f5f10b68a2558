// Package job is the application master's state machine. Events and the time go in, and actions
// come out. It does no I/O and reads no clock, so the same one serves YARN, --local and tests.
//
// A task goes through these phases:
//
//	later ─its stage─► unplaced ─► requested ─Granted─► launching ─Reported─► ready ─► running ─► ended
//	                      ▲                                                    │ ▲        │
//	                      └──────── its container is lost or given back ───────┘ └restart─┘
//
// Ready tasks start together, when none is left in an earlier phase. A failure that the job cannot
// absorb halts the gang: its tasks are stopped, and then either all start again or the job ends.
// A kill, a timeout and the end of the last tracked task halt it for good.
package job

import (
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// Event is something that has happened. Any may come late or twice.
type Event interface{ isEvent() }

type (
	// Start is the first event.
	Start struct{}
	// Adopt takes its place for a machine that is restored. Lost are the containers that have not
	// outlived the last master.
	Adopt struct{ Lost []ContainerEnded }
	// Tick lets time pass. Timeouts are as exact as ticks are frequent.
	Tick struct{}
	// Granted brings a container for a Request or, without an Ask, one of an earlier master's.
	Granted struct {
		Ask       int64
		Container string
		// Node tells NodeManagers apart, of which a Host may have several.
		Host, Node string
		Resources  jobspec.Resources
	}
	// Rejected says that the cluster has given up on a Request's placement.
	Rejected struct{ Ask int64 }
	// Headroom is how much more the queue would give the job.
	Headroom jobspec.Resources
	// Reported is a runner's heartbeat.
	Reported control.Report
	// ContainerEnded also stands for a container that could not be started.
	ContainerEnded struct {
		Container string
		Loss      Loss
		// Cause completes "its container ...".
		Cause string
	}
	// Stop asks for the job to end by itself, as its feeds do.
	Stop struct{}
	// Abort ends the job with a result of Killed or Failed.
	Abort struct {
		Result history.Result
		Reason string
	}
)

// Loss is the cluster's verdict on a container that has ended before its task.
type Loss int

// Preempted and NodeLost are no fault of the job's.
const (
	Unexplained Loss = iota
	Preempted
	NodeLost
	PhysicalMemory
	VirtualMemory
)

func (l Loss) isInterruption() bool { return l == Preempted || l == NodeLost }

func (Start) isEvent()          {}
func (Adopt) isEvent()          {}
func (Tick) isEvent()           {}
func (Granted) isEvent()        {}
func (Rejected) isEvent()       {}
func (Headroom) isEvent()       {}
func (Reported) isEvent()       {}
func (ContainerEnded) isEvent() {}
func (Stop) isEvent()           {}
func (Abort) isEvent()          {}

// Action is something for the caller to do. Actions are done in order.
type Action interface{ isAction() }

type (
	// Request asks for one container. Each has an Ask of its own, so that grants match by number.
	Request struct {
		Ask  int64
		Type string
	}
	// Withdraw cancels a Request.
	Withdraw Request
	// Avoid keeps later grants off a node, or with Avoid false allows them again.
	Avoid struct {
		Node  string
		Avoid bool
	}
	// Launch starts a runner in a container.
	Launch control.Runner
	// Order replaces a runner's orders.
	Order struct {
		Container string
		control.Orders
	}
	// Release gives a container back, which kills whatever runs in it.
	Release struct{ Container string }
	// Forget says that a container has ended by itself.
	Forget struct{ Container string }
	// Depart says that a task has ended for good, so the feeds must not wait for it.
	Depart jobspec.TaskID
	// Reset makes the feeds start afresh for one task or, if it names none, for all.
	Reset jobspec.TaskID
	// Drain ends the shared feeds, and those after any Reset, once what they have begun is delivered.
	Drain struct{}
	// Record goes into the job's history.
	Record history.Event
	// Finish is the last action. After it no container may run for long.
	Finish struct {
		Result history.Result
		// Reason is for people.
		Reason string
	}
)

func (Request) isAction()  {}
func (Withdraw) isAction() {}
func (Avoid) isAction()    {}
func (Launch) isAction()   {}
func (Order) isAction()    {}
func (Release) isAction()  {}
func (Forget) isAction()   {}
func (Depart) isAction()   {}
func (Reset) isAction()    {}
func (Drain) isAction()    {}
func (Record) isAction()   {}
func (Finish) isAction()   {}
