package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// An Input is one of a feed's lists of paths, with the features that are read from its files.
type Input struct {
	*inputPaths
	features []batch.Feature
	isJoined bool
	// isSampled says that the files are opened to infer features, in which a filter on rows has no say.
	isSampled bool
	// keys are the partition columns that have been inferred.
	keys []string
	// reference is the first text file that was opened. Where columns are picked by index, the other files must have
	// its schema.
	reference atomic.Pointer[File]
	// quantities has the first [quantity] that a table has shown for each column that is read.
	quantities sync.Map
}

func newInputs(config Config) (inputs []*Input) {
	for i, paths := range config.Inputs {
		features, isJoined := config.Features, len(config.Joined) > 0
		if isJoined && len(features) > 0 {
			features = features[i : i+1]
		}
		input := NewInput(paths, config.Filters, features)
		input.isJoined = isJoined
		inputs = append(inputs, input)
	}
	return inputs
}

// inputPaths are an input's paths, with what is known of their files whatever the features are.
type inputPaths struct {
	Paths []string
	Table *partition.Table
	// first is the first data file that was opened. A file with another kind of name is compared with it.
	first atomic.Pointer[fileStart]
	// alike has the kinds of names that have passed that comparison, and cleared has those that a listing has shown
	// not to be side files.
	alike, cleared kindSet

	mu sync.Mutex
	// listedKeys are the partition keys of all the files. They are listed once a file is found to lack a column.
	listedKeys []string
	isListed   bool
}

// NewInput returns an input that is not part of a join.
func NewInput(paths []string, wanted filter.Filter, features []batch.Feature) *Input {
	shared := &inputPaths{Paths: paths, Table: partition.NewFilteredTable(paths, wanted)}
	return &Input{inputPaths: shared, features: features, keys: PartitionKeys(features)}
}

// WithFeatures returns an input of the same paths that is read into other features, and has no reference file yet.
func (in *Input) WithFeatures(features []batch.Feature) *Input {
	return &Input{inputPaths: in.inputPaths, features: features, keys: in.keys}
}

// ForSampling returns an input of the same paths, whose files are opened only to infer features.
func (in *Input) ForSampling() *Input {
	sampled := in.WithFeatures(nil)
	sampled.isSampled = true
	return sampled
}

// A quantity is what the numbers of a file's column count.
type quantity struct{ what, path string }

// checkQuantities refuses a table whose column would give a feature other units than an earlier file's has.
func (in *Input) checkQuantities(opened *File, table format.Table) error {
	for column, what := range table.Quantities(in.features) {
		known, _ := in.quantities.LoadOrStore(column, quantity{what, opened.Path})
		if first := known.(quantity); first.what != what {
			return &DataError{
				opened.Path + " and " + first.path,
				fmt.Errorf("column %q holds %s in one and %s in the other, which are in different units; "+
					"read the files apart, or give features that leave it out", column, what, first.what),
			}
		}
	}
	return nil
}

// checkAgainstReference refuses a file in which an index would pick another column than in the reference file.
// The first file becomes the reference.
func (in *Input) checkAgainstReference(opened *File) error {
	if table, isTable := opened.Layout.(format.Table); isTable {
		return in.checkQuantities(opened, table)
	}
	own, hasRecords := opened.Layout.(format.Records)
	// Only lines have columns that an index can pick.
	if !hasRecords || !opened.CountsLines || own.Traits().IsEmpty || in.reference.CompareAndSwap(nil, opened) {
		return nil
	}
	first := in.reference.Load()
	if err := own.Mismatch(first.Layout, in.features); err != nil {
		return &DataError{
			opened.Path + " and " + first.Path,
			fmt.Errorf("%w, so an index cannot pick the same column in both; "+
				"pick columns by name, or read the files apart", err),
		}
	}
	return nil
}

// OpenReference makes the largest file the reference, so that all workers have the same one whichever files they
// go on to read.
func (r *Reader) OpenReference(ctx context.Context, files unit.Overview) {
	byIndex := len(r.Config.Joined) > 0 || slices.ContainsFunc(r.Config.Features, func(feature batch.Feature) bool {
		return slices.ContainsFunc(feature.Columns, func(column batch.Source) bool { return column.Name == "" })
	})
	if files.Largest.Size == 0 || !byIndex || files.Files == 1 {
		return
	}
	for i, path := range append([]string{files.Largest.Path}, files.Largest.Joined...) {
		target := Target{Path: path, Size: files.Largest.Size, Pin: files.Largest.SamplingPin(path), Expected: HeadOnly}
		opened, err := r.Open(ctx, r.Inputs[i], target)
		if err == nil { // an error is for the worker that reads the file to report
			opened.Close()
		}
	}
}
