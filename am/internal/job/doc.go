// Package job is the master's state machine. Events and the time go in, and actions come out. It does no I/O and
// reads no clock, so the same one serves YARN, --local and tests.
//
// protocol.go lists the events and actions, and [Machine.Handle] is the only way in. The transcripts in testdata
// show whole jobs, event by event, and are the quickest introduction.
//
// A task goes through these phases:
//
//	laterStage ─► unplaced ─► requested ─Granted─► launching ─Reported─► ready ─► running ─► ended
//	                 ▲                                                    │ ▲        │
//	                 └──────── its container is lost or given back ───────┘ └restart─┘
//
// The job goes through these, for each of its stages:
//
//	             all are ready            a failure that one task's restart cannot mend,
//	             (the barrier)            a kill, a timeout, or the last stage's end
//	assembling ───────────────► running ───────────────────────────────────────► halting ─► Finish
//	  ▲   ▲                        │                                                │
//	  │   └───── next stage ───────┘                                                │
//	  └───────────────────── a retry, or an interruption that uses none ────────────┘
//
// gang.go has the assembling, runs.go the running, and halt.go the halting, in which all tasks are stopped. A
// failure, a kill or a timeout can also halt a job that is still assembling. timeouts.go and stall.go act on
// ticks, and adoption.go saves and restores the state.
package job
