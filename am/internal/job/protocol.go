package job

import (
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// An Event is something that has happened. Any event may come late, or twice.
type Event interface{ isEvent() }

type (
	// Start is the first event.
	Start struct{}
	// Adopt is the first event of a restored machine. Lost are the containers that did not outlive the last master.
	Adopt struct{ Lost []ContainerEnded }
	// Tick lets time pass. Timeouts are as exact as ticks are frequent.
	Tick struct{}
	// Granted brings a container for the Request that has this Ask. Without an Ask, the container was granted to an
	// earlier master.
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

// Loss is the cluster's reason for ending a container before its task had ended.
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
	// Request asks for one container. Ask is its id, by which a grant is matched to it.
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
	// SetDesiredState replaces what a runner is to do.
	SetDesiredState struct {
		Container string
		control.DesiredState
	}
	// Release gives a container back, which kills whatever runs in it.
	Release struct{ Container string }
	// Forget says that a container has ended by itself.
	Forget struct{ Container string }
	// RemoveMember says that a task has ended for good, so the shared feeds must not wait for it.
	RemoveMember struct {
		Task jobspec.TaskID
		// HasFailed is false for a task that has succeeded, or that was stopped because the job no longer needs it.
		HasFailed bool
	}
	// RestartMember says that one task starts again, so the shared feeds must hand out what it had not finished.
	RestartMember jobspec.TaskID
	// ResetFeeds says that all tasks start again, so the shared feeds start afresh.
	ResetFeeds struct{}
	// Drain ends the shared feeds once what they have begun is delivered. It stays in force after ResetFeeds.
	Drain struct{}
	// Record adds an event to the job's history.
	Record history.Event
	// Finish is the last action. After it no container may run for long.
	Finish struct {
		Result history.Result
		// Reason is for people.
		Reason string
	}
)

func (Request) isAction()         {}
func (Withdraw) isAction()        {}
func (Avoid) isAction()           {}
func (Launch) isAction()          {}
func (SetDesiredState) isAction() {}
func (Release) isAction()         {}
func (Forget) isAction()          {}
func (RemoveMember) isAction()    {}
func (RestartMember) isAction()   {}
func (ResetFeeds) isAction()      {}
func (Drain) isAction()           {}
func (Record) isAction()          {}
func (Finish) isAction()          {}
