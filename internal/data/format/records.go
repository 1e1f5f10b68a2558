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
	// NewFramerFrom goes on from a record in the middle, to which NewFramer would give this position.
	NewFramerFrom(position int64) Framer
	// NewFramerAt does so without knowing that. Its positions are offsets.
	NewFramerAt(offset int64) Framer
	NewDecoder(features []batch.Feature) (batch.Decoder, error)

	// RowsIn is how many rows may be lost with a bad record.
	RowsIn(record []byte) int
	// Plainest returns a layout and a feature that can decode every record that any features could.
	Plainest() (Records, batch.Feature)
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
	// HasOnlyBoundaries adds that no record can hold what looks like another.
	HasOnlyBoundaries bool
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
	// FindOtherBoundary supposes that data starts at such a place but inside a record, and finds the next record. A
	// prescan checks both answers, so they need not be right.
	FindOtherBoundary(data []byte) (at int, found bool)
	// StartOf returns where a record starts, given where its span does.
	StartOf(data []byte, start int) int
	// SizeOf returns the size of the record that starts with head, if those bytes tell and are sound, and otherwise 0.
	// A format that can tell has spans of whole records, and positions that are offsets.
	SizeOf(head []byte) int
}

// BoundaryBytes is enough for [Boundaries] to recognise the start of a record, with the byte before it.
const BoundaryBytes = 16
