package format

import "github.com/treadle-ml/treadle/internal/data/batch"

// Records is the layout of a file whose rows are runs of bytes, one after another. It must be comparable, since files
// with equal layouts share a decoder.
type Records interface {
	Layout
	Boundaries
	Framing() Framing
	// NewFramer frames the content from [Framing.Body] on.
	NewFramer() Framer
	// NewFramerAt frames it from a record in the middle. Its positions are offsets.
	NewFramerAt(offset int64) Framer
	NewDecoder(features []batch.Feature) (batch.Decoder, error)

	// RowsIn is how many rows may be lost with a bad record.
	RowsIn(record []byte) int
	// Plainest returns a layout and a feature that can decode every record that any features could.
	Plainest() (Records, batch.Feature)
	// RefusesFalseRows says that a record which holds a false boundary could not be decoded into these features.
	RefusesFalseRows(features []batch.Feature) bool
	// Mismatch returns an error if an index of these features would pick another column in the other file.
	Mismatch(other Layout, features []batch.Feature) error

	// Keys returns the names that the first records themselves hold, sorted.
	Keys(of *Start) []string
	// IsOtherData spots a file that can be framed, but whose first record is not data. It is cheap.
	IsOtherData(head []byte) bool
	// Difference says why a file is not data like the typical one, which may have any format. It returns "" if it is.
	Difference(own, typical *Start, features []batch.Feature) string
}

// Framing is the plain facts of how records follow each other.
type Framing struct {
	// Body is the offset of the first record, after any header.
	Body int64
	// CountsLines says that the positions of [Records.NewFramer] are line numbers.
	CountsLines bool
	// HasBoundaries says that a search finds only true boundaries, unless records hold what looks like others.
	HasBoundaries bool
	// Separator is 1 if a record belongs to the stored piece that has the byte before it, and otherwise 0.
	Separator int64
	// MayJoinRows says that one bad byte can make one record of many good ones.
	MayJoinRows bool
}

// A Framer finds the records in the bytes of one file.
type Framer interface {
	// Frame appends the complete records in data to spans. The next call starts with what it has not consumed.
	Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error)
	// Skip passes over the damage at which Frame has stopped. The size is 0 if it cannot, or needs more bytes.
	Skip(rest []byte, final bool) (size, rows int)
	// Position is that of the next record.
	Position() int64
}

// A Remarker is a framer that may have something to say of the records since it was last asked.
type Remarker interface{ Remark() Remark }

// Boundaries look for the starts of records in the middle of a file.
type Boundaries interface {
	// FindBoundary finds the first place after data's first byte that looks like the start of a record.
	FindBoundary(data []byte) (at int, found bool)
	// ConfirmBoundary judges data that starts at such a place, and returns where its first record starts. Its answer
	// depends on nothing but the file and the probe.
	ConfirmBoundary(data []byte, final bool, probe int) (at int, isSure, needsMore bool)
	// StartOf returns where a record starts, given where its span does.
	StartOf(data []byte, start int) int
	// MayPassOver says that ConfirmBoundary could take a true record at the start of its data for the rest of another.
	MayPassOver(record []byte) bool
}
