// Package job is the application master's state machine. Events and the time go in, and actions
// come out. It does no I/O and reads no clock, so the same one serves YARN, --local and tests.
//
// A task goes through these phases, and can end in any of them:
//
//	requested ─Granted─► launching ─Reported─► ready ─all are ready─► running ─► ended
//
// The job's result is decided once: by the first failure, a kill, a timeout, or the success of the
// last tracked task. The remaining tasks are then stopped, and Finish comes when they have ended.
package job

import (
	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
)

// Event is something that has happened. Any may come late or twice.
type Event interface{ isEvent() }

type (
	// Start is the first event.
	Start struct{}
	// Tick lets time pass. Timeouts are as exact as ticks are frequent.
	Tick struct{}
	// Granted brings a container for a Request.
	Granted struct {
		Ask       int64
		Container string
		Host      string
		Resources jobspec.Resources
	}
	// Reported is a runner's heartbeat.
	Reported control.Report
	// ContainerEnded also stands for a container that could not be started.
	ContainerEnded struct {
		Container string
		// Cause completes "its container ...".
		Cause string
	}
	// Abort ends the job with a result of Killed or Failed.
	Abort struct {
		Result history.Result
		Reason string
	}
)

func (Start) isEvent()          {}
func (Tick) isEvent()           {}
func (Granted) isEvent()        {}
func (Reported) isEvent()       {}
func (ContainerEnded) isEvent() {}
func (Abort) isEvent()          {}

// Action is something for the caller to do. Actions are done in order.
type Action interface{ isAction() }

type (
	// Request asks for one container. Each has an Ask of its own, so that grants match by number.
	Request struct {
		Ask       int64
		Resources jobspec.Resources
	}
	// Withdraw cancels a Request.
	Withdraw Request
	// Launch starts a runner in a container.
	Launch control.Runner
	// Order replaces a runner's orders.
	Order struct {
		Container string
		control.Orders
	}
	// Release gives a container back, which kills whatever runs in it.
	Release struct{ Container string }
	// Record goes into the job's history.
	Record history.Event
	// Finish is the last action.
	Finish struct {
		Result history.Result
		// Reason is for people.
		Reason string
	}
)

func (Request) isAction()  {}
func (Withdraw) isAction() {}
func (Launch) isAction()   {}
func (Order) isAction()    {}
func (Release) isAction()  {}
func (Record) isAction()   {}
func (Finish) isAction()   {}
