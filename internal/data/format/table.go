package format

import (
	"context"
	"iter"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Columnar format opens every file as a [Table]. The first few bytes of a file are enough for it to claim it.
type Columnar interface {
	// IsUsualName says that a file is probably in this format, so that little of its head need be requested.
	IsUsualName(path string) bool
}

// A Table is the layout of a file that is stored by column, and knows its rows without reading them. They are numbered
// from 0. It is safe for concurrent use.
type Table interface {
	Layout
	// Rows counts all rows, whatever the filter is.
	Rows() int64
	// RowAt returns the first row of a byte range that starts at an offset. It may be any function of the file that
	// never falls and is at most Rows, but stored positions depend on it.
	RowAt(offset int64) int64
	// Read returns the selected rows that the source's filter keeps. The features are empty if the rows are only
	// counted, and a column that is marked as a partition is not the file's.
	Read(ctx context.Context, features []batch.Feature, rows Selection) (Chunks, error)
	// NewGatherer returns a gatherer of the chunks that any file of this format has read for these features.
	NewGatherer(features []batch.Feature) (Gatherer, error)

	// Quantities yields each of the features' columns of numbers, with a word for what they count, such as "dates".
	Quantities(features []batch.Feature) iter.Seq2[string, string]

	// Cost estimates what reading these features takes.
	Cost(features []batch.Feature) unit.TableCost
	// Footprint is about the memory that the layout takes.
	Footprint() int
}

// A Selection is some rows of a table.
type Selection struct {
	// It has the rows from one number on and before another.
	From, To int64
	// Keeps, if it is set, is called once for each of them that the filter keeps, in order.
	Keeps func() bool
	// IsShuffled says that many selections are being read side by side, so each should read little ahead. Their rows
	// will have left the CPU's cache before they are gathered.
	IsShuffled bool
}

// Chunks gives rows in order, a few hundred KiB at a time.
type Chunks interface {
	// Next appends a span for each row of the next chunk, which has at least one. The chunk is nil at the end, and with
	// an error.
	//
	// A span starts at the row's index in the chunk, and its position is the row's number in the file, plus 1. Its
	// length is about the memory that the row takes, and at least 1. That length decides which rows share a shuffle
	// window, so it must follow from the row and the features alone, and not from Go's types or from tuning.
	Next(spans []batch.Span) (Chunk, []batch.Span, error)
	Close()
}

// A Chunk is the decoded columns of some rows. It never changes, and any goroutine may gather from it.
type Chunk interface {
	// MayFail is false if every row is sure to be gathered without an error.
	MayFail() bool
	// Release lets the chunk's memory be used again. A chunk that is merely dropped does no harm.
	Release()
}

// A Ref is one row of a chunk.
type Ref struct {
	Chunk Chunk
	Index int
}

// A Gatherer copies rows of chunks into a batch. It is not safe for concurrent use.
type Gatherer interface {
	// Gather writes the batch's rows from first on. After an error it is given them singly, to find the bad one.
	Gather(rows []Ref, into *batch.Builder, first int) error
}
