package format

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// A Table is the layout of a file that is stored by column, and knows its rows without reading them. They are numbered
// from 0. It is safe for concurrent use.
type Table interface {
	Layout
	Rows() int64
	// RowAt returns the first row of a byte range that starts at an offset. It may be any function of the file that
	// never falls and is at most Rows, but stored positions depend on it. The first row of the next row group keeps
	// groups whole, and a row in proportion to the offset shares a huge one.
	RowAt(offset int64) int64
	// Read returns the rows from one number on and before another. The features are empty if the rows are only counted,
	// and a column that is marked as a partition is not the file's.
	Read(ctx context.Context, features []batch.Feature, from, to int64) (Chunks, error)
	// NewGatherer returns a gatherer of the chunks that any file of this format has read for these features.
	NewGatherer(features []batch.Feature) (Gatherer, error)
}

// Chunks gives rows in order, a few hundred KiB at a time.
type Chunks interface {
	// Next returns nil at the end, and with an error.
	Next() (Chunk, error)
	Close()
}

// A Chunk is the decoded columns of some neighbouring rows. It never changes, and any goroutine may gather from it.
type Chunk interface {
	Rows() int
	// RowBytes is about the memory that one row takes. It decides which rows share a shuffle window or a piece, so it
	// must follow from the file and the features alone, and not from the sizes of Go's types or from tuning.
	RowBytes() int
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
