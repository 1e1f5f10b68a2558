// Package format is the interface between package scan and the formats of files. Package formats lists them.
//
//	Format ─► Open ─► Layout ─┬─► Records ─► Framer ─► spans of bytes ─► batch.Decoder ─┬─► batch
//	                          └─► Table   ─► Chunks ─► decoded columns ─► Gatherer ─────┘
//
// Start reading at [Format]. A file's rows are either runs of its bytes (records.go) or stored by column (table.go).
// Package scan does the rest for both: storage, ranges, pieces, joins, partition columns, bad rows and side files.
package format

import (
	"context"
	"errors"
	"io"

	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
)

// A Format recognises and opens files. It must be comparable.
type Format interface {
	Naming() Naming
	// Claims says that the file's head shows it to be in this format.
	Claims(file *Source) bool
	// Open returns a [Records] or a [Table]. It may be called again for the same file, with other features, or with a
	// longer head after [ErrShortHead].
	Open(ctx context.Context, file *Source) (Layout, error)
}

// A Naming is how options and messages speak of a format.
type Naming struct {
	// Options are the values of format= that ask for it.
	Options []string
	// Title is its name in a sentence, and Predicate completes the words "this file".
	Title, Predicate string
}

// A Transcoded format may need a file's bytes converted before it is opened.
type Transcoded interface {
	// Transcoder returns nil if the file can be read as it is.
	Transcoder(file *Source) transform.Transformer
}

// A Source is a file that is being opened, with what the user wants of it.
type Source struct {
	Path string
	// Head is the start of the content, after any decompression. Untranscoded is the same before any transcoding.
	Head, Untranscoded []byte
	// IsWhole says that nothing follows the head, and IsCutShort that this is because a compressed stream breaks off.
	IsWhole, IsCutShort bool
	// Stored is the file's pinned version. It stays valid after Open.
	Stored Stored

	// Stated is the user's format=, or "". Options are the user's other options, for the format whose type they have.
	Stated  string
	Options any
	// Features is empty while they are being inferred, and IsInferred says that the user has not given them.
	Features   []batch.Feature
	IsInferred bool
	// Filter is what is left of the user's once the file's key=value folders have had their say. A [Table] applies it.
	Filter filter.Filter
	// IsJoined says that the file is one input of a join, and so has at most one feature.
	IsJoined bool
}

// Stored is one version of a file, which can be read at any offset and from any goroutine. A format returns its errors
// as they are or wrapped, so that they are not taken for damage.
type Stored interface {
	Size(ctx context.Context) (int64, error)
	// IsRemote says that each OpenAt takes a round trip.
	IsRemote() bool
	// OpenAt reads from an offset on. Expected is how many bytes the caller will probably take, or 0 for all.
	OpenAt(ctx context.Context, offset, expected int64) (io.ReadCloser, error)
}

// A Mover is a stream from [Stored.OpenAt] that may be able to go to another offset. It says whether it has.
type Mover interface {
	MoveTo(offset int64) (hasMoved bool)
}

// A Layout is how one file is written.
type Layout interface {
	Traits() Traits
	// ByName returns a feature for each column that the file names before its rows. Its dtype may be string for any.
	ByName() []batch.Feature
	// Describe gives what was found from the content, as a Feed's arguments. It may be "".
	Describe() string
	// NewInference returns an inference for this file and others of its format.
	NewInference() Inference
}

// Traits are the plain facts of a layout. They are cheap to ask for.
type Traits struct {
	// Option is the value of format= that reads the file so.
	Option string
	// IsEmpty says that the file has not even a header.
	IsEmpty bool
	// IgnoresCase says that names match in any case.
	IgnoresCase bool
	// IsRaw says that each record is delivered as it is, in the feature [RawFeature].
	IsRaw bool
	// IsWholeRow says that the one feature of a joined input has all of a row's columns.
	IsWholeRow bool
	// Remark is for the user, once the file has been opened to be read.
	Remark Remark
}

// RawFeature names the feature that holds a whole payload.
const RawFeature = "record"

// A Remark is a warning that a feed gives once for each topic. The zero Remark says nothing.
type Remark struct {
	Topic string
	// Text goes directly after the file's path.
	Text string
}

// An Inference finds the features that fit some files.
type Inference interface {
	// Start says that a file follows. It has the inference's own format.
	Start(ctx context.Context, file Layout) error
	// Add takes a record of that file, unless the file is a [Table].
	Add(record []byte) error
	// Features also gives remarks on the choices that may surprise.
	Features() (_ []batch.Feature, remarks []string, _ error)
	// Whole gives the feature of a joined input whose files have no column of its name.
	Whole(name string) (batch.Feature, error)
}

// A TableInference is the inference of a [Table]. In place of Start and Features, it can find all that a copy of the
// files must keep.
type TableInference interface {
	// Survey takes a file. It reads the columns of which the file's description leaves something open.
	Survey(ctx context.Context, file Layout) error
	// Columns has a remark on each column that is left out, or that loses its type.
	Columns() (_ []Column, remarks []string)
}

// A Column is what all the files of a table have under one name.
type Column struct {
	Name string
	// DType holds each value exactly. It is 0 if no file gives the column a type.
	DType batch.DType
	batch.Meaning
	// Lists is how many lists are around each value.
	Lists int
	// HasNullLists and HasNullItems are about those lists. A feature has an empty list for a null one.
	HasNullLists, HasNullItems bool
	// ExceedsInt says that some whole number does not fit an int64.
	ExceedsInt bool
	// HasNanoseconds says that some time is finer than the microseconds that a feature has.
	HasNanoseconds bool
	// IsFlattened says that the column is a part of a struct or a map, or a vector that is read as a list.
	IsFlattened bool
}

// ErrShortHead asks for more of the file.
var ErrShortHead = errors.New("the head of the file is too short")

// A NoTableError says that a file cannot be read whatever the features are.
type NoTableError struct{ Cause error }

func (e NoTableError) Error() string { return e.Cause.Error() }

func (e NoTableError) Unwrap() error { return e.Cause }

// A PositionError is a fault at a line or a row of a file that is being opened.
type PositionError struct {
	Position int64
	Cause    error
}

func (e *PositionError) Error() string { return e.Cause.Error() }

// A MissingError says that a file lacks a column, which key=value folders may have.
type MissingError interface {
	error
	Missing() (name string)
}
