// Package core decides which member reads which rows. It does no I/O, reads no clock and starts no goroutine: a request
// and the time go in, and a response and [Effects] come out. Package shard does the rest.
//
// A member is a process that reads feeds: a task, or one of a task's ranks (ranks.go). One loop of the members' scripts
// over a feed is an iteration, and a member's part in it is a session:
//
//	Join ─► Acquire a lease ─► read it, and report progress ─► Leave
//	            ▲                   │
//	            └───────────────────┘      in lock-step, Step comes before each batch, and otherwise when rows run out
//
// Iterations differ in four independent ways:
//
//	supply       a fixed listing for some epochs (leases.go), or pieces that storage keeps track of (supply.go)
//	assignment   a planned share for each member, or one queue that all pull from (leases.go, choice.go)
//	steps        free, padded or dropped (steps.go)
//	commit       in memory, or to a ledger or the parts of results (supply.go)
//
// A member numbers the rows of its leases in the order in which it delivers them, and reports how many are consumed.
// That one number says which rows are done. So it serves to take back the rows of a member that fails (session.go), to
// give a position (locate.go), and to keep the account (accounts.go).
//
// Start reading at protocol.go, and then [State.Apply].
package core
