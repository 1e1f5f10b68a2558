package batch

import "github.com/treadle-ml/treadle/internal/data/kernel"

// Padding is how far past the end of a record a decoder may read. Whoever cuts records leaves
// that much capacity in their slices, so that hot loops can load whole words.
const Padding = kernel.Padding

// Span locates one record in a buffer.
type Span struct {
	Start, End uint32
	// Position is the record's line or byte offset in its file, for messages.
	Position int64
}

// A Decoder writes one record into one row of a batch. It is not safe for concurrent use.
type Decoder interface {
	Decode(record []byte, into *Builder, row int) error
}

// A Holder is a decoder whose records each have their own keys, as Examples do. If a feature's only source is a
// partition column, it decodes the key of that name where the record has it, and otherwise leaves the column alone.
type Holder interface {
	// Holds says whether the last record had the key.
	Holds(feature int) bool
}

// A Checker is a decoder that can tell of some records that they would decode, in a fraction of the time.
type Checker interface {
	// CountValid counts the first records that it is sure of. Their transforms may still fail.
	CountValid(text []byte, records []Span) int
}

// RunRows is the number of records in a Run.
const RunRows = kernel.ColumnCells

// A Run is the records of neighbouring rows.
type Run struct {
	Records [RunRows][]byte
	// Text is nil unless the records lie one byte apart. It has kernel.Lead bytes before them, and one after.
	Text []byte
}

// A RunDecoder can be faster with several records at once.
type RunDecoder interface {
	Decoder
	// DecodeRun writes the rows from first on. If it declines, Decode writes them again or finds the fault.
	DecodeRun(run *Run, into *Builder, first int) (isTaken bool)
}
