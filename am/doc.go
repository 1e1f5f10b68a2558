// Package am is the application master: it gets containers, starts a runner in each, and sees the job to its end.
//
// It exists for cmd/treadle, and may change in any release. Of this module's packages, only tfrecord is a promised
// Go API.
//
// # The event loop
//
// The state machine in am/internal/job decides what happens to containers and tasks. One goroutine gives it events
// and carries out its actions. Start reading at [Run], and then loop.go.
//
//	           events                                        actions
//
//	back end: grants, ended containers ─┐                ┌─► back end: request, launch, release
//	runners: heartbeats ────────────────┤                ├─► mailboxes ─► heartbeat responses
//	client: stop, kill ─────────────────┼─► job.Machine ─┼─► shared feeds: remove, restart, reset, drain
//	clock: a tick every 250 ms ─────────┘                └─► event log ─► history, client, page
//
// The back end is YARN (yarn.go), YARN with some tasks in the master's own container (hosting.go), or this machine
// (local.go). The calls of shared feeds do not pass through the loop: routes.go takes them straight to the state in
// feeds.go.
//
// # Adopting a job
//
// If a master dies, YARN starts the next attempt, and the tasks keep running. The new master must be able to rebuild
// every response that the old one gave. So each change is either saved in a snapshot before the response is sent, or
// kept as a log entry by the runner that received it. adoption.go puts the two together:
//
//	staging                    new master                       each runner
//	   │◄── its address ───────────│                                 │
//	   │─── the last snapshot ────►│                                 │ looks up the address
//	   │                           │◄── Reregister: resync state ────│
//	   │              recovery window: waits until every             │
//	   │              runner is heard or lost, 75 s at most          │
//	   │                           │                                 │
//	   │              replays the log entries in order,              │
//	   │              and gives the machine job.Adopt                │
//	   │                           │─── its attempt number ─────────►│ repeats any unanswered call
//
// If there is no snapshot, or a runner was told something that the snapshot lacks, all tasks start again.
package am
