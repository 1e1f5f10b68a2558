package scan

import (
	"errors"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
)

// These values of [Options.Format] are for the commands that write files, or choose how to read them.
const (
	CSV = detect.Option
	// TFRecord is records that hold Examples.
	TFRecord = example.Option
	// RawTFRecord is records whose payloads are delivered as they are, in the feature RawFeature.
	RawTFRecord = example.RawOption
)

// RawFeature names the feature that holds a whole payload.
const RawFeature = format.RawFeature

// DefaultBlockBytes is small enough that a block is still in the CPU's cache when it is decoded.
const DefaultBlockBytes = 512 << 10

// Options say how files are to be read. The zero value lets their content tell. Their JSON goes into
// digests that are stored with results, so it must not change.
type Options struct {
	// Format is an option of one of the listed formats.
	Format string `json:"format"`
	detect.Options
	MaxBadRows int `json:"max_bad_rows"`
	// Filters says which rows are wanted.
	Filters filter.Filter `json:"filters,omitempty"`
}

// Validate refuses options that no file could have.
func (o Options) Validate() error {
	if err := formats.Validate(o.Format); err != nil {
		return err
	}
	if o.MaxBadRows < 0 {
		return errors.New("max_bad_rows cannot be negative")
	}
	if err := o.Filters.Validate(); err != nil {
		return err
	}
	return o.Options.Validate()
}

// Config says which files to read, and into which features.
type Config struct {
	// Inputs is one list of paths or, in a join, one list for each of the features that Joined names.
	Inputs [][]string
	Joined []string
	// Features is empty while they are being inferred, and Inferred says that the user has not given them.
	Features []batch.Feature
	Inferred bool
	Options
	// SplitFiles is the user's promise that no record holds what looks like the start of another.
	SplitFiles bool
	// NeverSearches says that the user wants each range's start proven by a prescan, even if it could be on the spot.
	NeverSearches bool
	// Shuffle says that the rows will be shuffled, so a range is not followed by the next one of its file.
	Shuffle bool
	// Watch says that files may still be arriving. IsStream is true of a watch, and also of a feed with a ledger.
	Watch, IsStream bool
	// OnlyCounts says that no row will be decoded, so the columns of a table need not be read.
	OnlyCounts bool
	// BlockBytes is how much of a file is read at a time. It changes how fast rows come, and never which.
	BlockBytes int
	// Threads is how many decode the blocks, or 0 if that is not known.
	Threads int
}
