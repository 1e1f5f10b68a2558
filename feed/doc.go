// Package feed is the service that turns CSV, Parquet and TFRecord files into batches in shared memory. Its consumer is
// the treadle Python package, which reaches a [Service] over a Unix socket.
//
// Another program can host a service with [Listen], as `treadle feed-service` does. But this package may change in
// any release: tfrecord is the only Go API that Treadle promises.
//
// # The data path
//
// Start reading at Service.serveConnection. The rows of an iteration go this way:
//
//	leases, from the coordinator               session.go
//	   ▼ units
//	open ─► decompress ─► frame                internal/data/scan         a goroutine for each open file
//	   ▼ blocks
//	gather into windows ─► shuffle             feed/internal/splitread
//	   ▼ references to rows
//	group into batches                         batcher.go                 one goroutine
//	   ▼
//	decode into a slot of the ring             iterate.go                 on every thread
//	   ▼
//	lend the slot to the consumer              iterate.go                 in order
//
// Records are framed before they are decoded. So batches have exact sizes and a fixed order, one compressed file
// still decodes on every core, and shuffling moves references and not rows. Parquet has no records to frame: its
// columns are decoded into chunks as the file is read, and the rows of those are copied into the slot.
//
// What the script has consumed flows back the other way: from the ring's counters (consumption.go) to the coordinator,
// which gives positions (position.go). results.go stores what the script writes for the rows.
//
// # The socket's protocol
//
// Each connection carries one request. Package feed/internal/wire has the bytes of the frames.
//
//	consumer                                 service
//	Hello (version, key)         ─────────►
//	then one of:
//
//	Count, Stats, Infer or       ─────────►
//	Position (spec)
//	                             ◄─────────  End (the answer)
//
//	Iterate (spec)               ─────────►
//	                             ◄─────────  Ring (the memfd)
//	                             ◄─────────  Batch (slot)      ┐ for each batch; slots come
//	Release (slot)               ─────────►                    ┘ back in any order
//	Waiting                      ─────────►                      if no batch was ready
//	                             ◄─────────  End
//	hangs up                                                     this ends the iteration
//
//	Results (spec)               ─────────►
//	                             ◄─────────  End
//	Columns (features)           ─────────►                      at first, and when they change
//	Rows (a batch)               ─────────►                    ┐ for each write
//	                             ◄─────────  End               ┘
//	Close or Abandon             ─────────►
//	                             ◄─────────  End
//
//	Peek (spec)                  ─────────►                      declares the Feed's next iteration a peek
//	                             ◄─────────  End
//	Close, or hangs up           ─────────►                      Close withdraws that
//	                             ◄─────────  End
//
//	Files                        ─────────►
//	                             ◄─────────  End                 then internal/storage/tfplugin takes over
//
// Outside a job, the services of a script's ranks send each other Attach and Coordinate (ranks.go).
//
// In place of any End the service may send Error or DataError, which is final.
package feed
