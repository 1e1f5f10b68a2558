// Package detect finds how a CSV file is written, and which features its columns make. It reads only a file's first
// rows, so nothing here is on the path of a row. It guesses only where the evidence points one way, and otherwise
// returns an error that names the option that would settle the matter.
//
// Start at [Sniff]. A file goes through these steps:
//
//	Options.ForFile  notes what the file's name and byte-order mark say    options.go
//	Transcoder       turns its text into UTF-8                             encoding.go
//	Sniff            gives its csv.Format:                                 sniff.go
//	                   parses a sample once for each likely delimiter      sample.go
//	                   finds each reading's title and header               title.go, header.go
//	                   picks the reading that fits best                    delimiter.go, unusual.go
//	Inference        gives features, if the user has given none            infer.go
//
// A [FullInference] does the last step over every row, for `treadle convert`.
package detect
