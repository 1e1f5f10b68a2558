// Package csv finds the rows of delimited text and decodes them into batches.
//
// It follows RFC 4180. A quote is special only at the start of a cell. A row ends at LF, CRLF or CR, and blank lines
// are skipped. Spark's and Hive's dialects depart from that as their writers do.
//
// Start at [Format], which says how one file is written. This package guesses nothing: package detect finds a file's
// Format from its first rows, with the cell-level functions that are exported here, so both read a cell alike.
//
//	text ─► Framer.Frame ─► rows ─► Decode, or DecodeRun ─► batch
//	        frame.go                decode.go   table.go
//
// Decoding leaves plainly written cells to package kernel (plain.go), and all others to decodeCell, which is the
// specification. [Format.NewDecoder], in plan.go, decides which columns go which way.
package csv
