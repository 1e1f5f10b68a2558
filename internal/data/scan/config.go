package scan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

// The values of [Options.Format].
const (
	CSV = "csv"
	// TFRecord is records that hold Examples.
	TFRecord = "tfrecord"
	// RawTFRecord is records whose payloads are delivered as they are, in the feature RawFeature.
	RawTFRecord = "tfrecord-raw"
)

// RawFeature names the feature that holds a whole payload.
const RawFeature = "record"

// DefaultBlockBytes is small enough that a block is still in the CPU's cache when it is decoded.
const DefaultBlockBytes = 512 << 10

// Options say how files are to be read. The zero value lets their content tell. Their JSON goes into
// digests that are stored with results, so it must not change.
type Options struct {
	// Format is "csv", "tfrecord" or "tfrecord-raw".
	Format string `json:"format"`
	detect.Options
	MaxBadRows int `json:"max_bad_rows"`
}

// Validate refuses options that no file could have.
func (o Options) Validate() error {
	if !slices.Contains([]string{"", CSV, TFRecord, RawTFRecord}, o.Format) {
		return fmt.Errorf("format must be %q, %q or %q, not %q", CSV, TFRecord, RawTFRecord, o.Format)
	}
	if o.MaxBadRows < 0 {
		return errors.New("max_bad_rows cannot be negative")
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
	// Shuffle says that the rows will be shuffled, so a range is not followed by the next one of its file.
	Shuffle bool
	// Watch says that files may still be arriving. IsStream is true of a watch, and also of a feed with a ledger.
	Watch, IsStream bool
	// BlockBytes is how much of a file is read at a time. It changes how fast rows come, and never which.
	BlockBytes int
}
