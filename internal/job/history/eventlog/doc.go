// Package eventlog keeps a job's history: in memory in its master, and on storage for good.
//
//	master ─► Log ─► Archiver ─► segments ─┬─► Reader    all events, as they are stored
//	           │                           ├─► Load      a summary
//	           ▼                           └─► Browser   pages of output, the newest from the Log
//	  a client that follows
//
// A job's folder holds numbered segments. They are written whole and never changed, because buckets cannot append:
//
//	events-<attempt>-<number>.jsonl   everything but output
//	output-<attempt>-<number>.jsonl   output; the middle is deleted when there is too much,
//	                                  which leaves a gap in the events' sequence numbers
//	series-<attempt>-<number>.jsonl   all samples so far; the one before is deleted
//
// A segment's first line is {"format":"treadle-history","version":1}, and each other line is a [history.Event]. A
// series names "treadle-series" instead, and each other line is a [history.Track], except that the last may be
// {"feeds":[...]}, with the latest accounts. A reader that does not know that line sees a track without points.
package eventlog
