// Package split shares the rows of a feed among the tasks that read it, which are its members. Feeds with results, a
// ledger or a watch use package backlog instead, which takes its pieces (cut.go) from here.
//
// A [Coordinator] holds the state, in the master or, for a feed that is not shared, in the feed service. Each member
// sees it as a [Source], in source.go, which is the place to start reading. One iteration of a feed goes like this:
//
//	               List    the first caller lists the files (list.go)
//	                │
//	               Join    the first member fixes the config; each gets a Plan (plan.go)
//	     ┌──────────┴─────────────────┐
//	independent: tail="keep"     lock-step: tail="pad" or "drop"
//	(leases.go)                  (lockstep.go)
//	     │                            │
//	┌► Acquire a lease           the Plan has the member's whole share
//	│  read its splits           ┌► Advance: is there a step n?
//	└─ Finish, if it may restart └─ deliver it, with filler if need be
//	     └──────────┬─────────────────┘
//	              Leave    the iteration is dropped when all have left
//
// Skip adds up the members' bad rows at any time. Two kinds of failure are survived. When a member restarts,
// restart.go finds the iteration that it died in, and hands out its unfinished leases again. When the master is
// replaced, snapshot.go restores the state, and replay.go repeats the calls that came after the snapshot.
package split
