// Package control is the channel between a master, its runners and its client. protocol.go lists the calls, and
// session.go carries a runner from one master to the next.
//
// Calls are JSON over HTTP/2, under TLS in which both ends prove that they hold the job's key. Every call can safely
// be repeated. Both ends are always the same release, so the JSON may change freely.
//
// # Heartbeats
//
// A runner sends its whole state, and the master responds with the whole state that it wants. So a lost message
// needs no repair. The master holds each response until it has something new, or an interval has passed, and a runner
// with something new does not wait for the response. No step of a job waits out an interval.
//
//	runner                                     master
//	  │── Report{AckedVersion: 3} ───────────────►│ holds the response
//	  │◄─ DesiredState{Version: 4, Run: 1} ───────│ the barrier has opened
//	  │── Report{AckedVersion: 4, Run: 1} ───────►│
//	  │◄─ DesiredState{Version: 0} ───────────────│ nothing new in this interval
//
// # The replay log
//
// Storing each lease and step of a feed would be too slow. So the master returns a [LogEntry] with the response, and
// the runner keeps it until a snapshot includes it. The runners together hold the log.
//
//	runner                                     master, attempt 1
//	  │── a feed's call ─────────────────────────►│
//	  │◄─ result, Receipt{Entry: #7} ─────────────│ the runner keeps #7
//	  │◄─ result, Receipt{Entry: #9, Saved: #8} ──│ it drops #7, and keeps #9
//	  │                                           ✕
//	  │                                        master, attempt 2
//	  │── Reregister: ResyncState{Entries: #9} ──►│ loads snapshot #8, and replays #9
//	  │◄─ 2 ──────────────────────────────────────│
//	  │── the call that got no response ─────────►│
package control
