// Package backlog shares out the work of a feed that has results, a ledger or folders to watch.
//
// Such a feed is read in pieces: runs of a file's rows, numbered in input order. A [Dispatcher] holds the state, in
// the master or, for a feed that is not shared, in the feed service. Each member sees it as a [Source], in source.go,
// which is the place to start reading. A piece goes through these states:
//
//	           cut, and recorded              Take               Finish
//	file ──── in the ledger or ────► queued ────────► held by ────────────► finished
//	          the manifest             ▲              a member                 │
//	                                   ├── it leaves ────┘                     │
//	                                   │   or dies                             │
//	                                   └── its member retracts it, in Leave ───┘
//
// A member calls Join, then Take and Finish for each piece, and at last Leave. It calls Await when it has no piece,
// and in lock-step for each step. A piece is finished when its rows are consumed, or its results are stored.
//
// piece_source.go and arrivals.go find the pieces, backlog.go queues them, and iteration.go answers the members'
// calls. When the master is replaced, snapshot.go restores the state, and replay.go repeats the calls that came after
// the snapshot.
package backlog
