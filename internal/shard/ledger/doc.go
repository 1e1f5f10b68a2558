// Package ledger records on storage which files a feed has taken on, and which of their pieces are finished, so that
// a later job can carry on. Start reading at [Open].
//
// A file is recorded before any of its pieces is handed out. So a piece has the same number, and its results the same
// name, in every job.
//
// A ledger is a folder of segments, which are written whole and read in name order:
//
//	_ledger-<generation>-<writer>-<number>.claim     empty; the first that a writer makes
//	_ledger-<generation>-<writer>-<number>.whole     the whole state, which outdates all before it
//	_ledger-<generation>-<writer>-<number>.changes   what has happened since
//
// The last two are JSON lines: a header, and then entries. testdata keeps a ledger in each version.
//
// Only one job may write at a time, and buckets have no locks. So a writer reads only after its claim, and looks for
// a later claim after each write. Whatever it acts on is then known to every later writer:
//
//	job A                         folder                    job B
//	Open ───────────────────────► 1-A.claim
//	Begin ──────────────────────► 1-A.whole
//	Admit, Finish ──────────────► 1-A.changes
//	                              2-B.claim ◄────────────── Open, which then reads 1-A.*
//	Finish ─────────────────────► 1-A.changes
//	  sees 2-B: ErrTakenOver      2-B.whole ◄────────────── Begin, which removes what that outdates
package ledger
