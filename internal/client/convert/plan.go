package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A plan says what to read and what to write. It is complete before the first row is written.
type plan struct {
	sets []set
	// features are those to decode from each of a set's inputs.
	features [][]batch.Feature
	// outputs are written side by side, each with every row.
	outputs  []output
	isImages bool
	// isTable says that the features are decoded as the rows are read, so that none can be left out.
	isTable bool
}

// A set is rows that go into one folder, such as those for training. It has no name if it is alone.
type set struct {
	name string
	rows int
	// bytes is their size in the source, without compression.
	bytes int64
	// inputs are one, or images and then labels, whose rows pair up.
	inputs []input
	// files has the files of each input, unless they are IDX. rowsByFile counts the rows in each file of
	// the first input.
	files      [][]storage.Info
	rowsByFile map[string]int
}

// An input opens a stream of its rows. It can be read any number of times.
type input func(context.Context) (stream, error)

// A stream gives the rows of an input in order.
type stream interface {
	// ready says how many rows take can give at once, which is 0 only at the end.
	ready(ctx context.Context) (rows int, _ error)
	take(rows int) (rowSlice, error)
	close()
}

// A rowSlice is neighbouring rows that are not decoded yet.
type rowSlice interface {
	// decode returns a finished batch, which lasts until the decoder's next use.
	decode(with *decoder) ([]byte, error)
	errorAt(row int, cause error) error
}

// An output is one series of parts.
type output struct {
	// path is relative to the destination.
	path func(of set, part int) string
	// open starts a part, which then takes what encode gives.
	open func(of set, file io.Writer) (io.WriteCloser, error)
	// schema has the columns that features would be in Parquet.
	schema []encode.Column
	// twinned and quotesEmpty are options of the encoder.
	twinned     []string
	quotesEmpty bool
	// fill builds one row of features from the decoded ones. Without it, those are encoded as they are.
	features []batch.Feature
	fill     func(into *batch.Builder, from []batch.Values, row int) error
	encode   func(dst, finished []byte, from, to int) ([]byte, error)
	// check, if it is set, looks for values that encode would change.
	check func(from []batch.Values, row int) error
}

func (c *conversion) findFiles(ctx context.Context) ([]storage.Info, error) {
	listed, err := partition.NewFilteredTable(c.Sources, c.Reading.Filters).List(ctx, c.store)
	files := listed.All()
	for _, file := range files {
		if file.Size > 0 || !storage.IsLocal(file.Path) {
			continue
		}
		if info, err := os.Stat(file.Path); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is a pipe or a device, which can be read only once, "+
				"and counting rows takes a reading of its own; save it to a file", file.Path)
		}
	}
	return files, err
}

func (c *conversion) makePlan(ctx context.Context, files []storage.Info) (*plan, error) {
	arrays, err := c.findArrays(ctx, files)
	if err != nil {
		return nil, err
	}
	if len(arrays) > 0 && len(c.Reading.Filters) > 0 {
		return nil, fmt.Errorf("%s is an IDX file, which cannot be filtered; leave --filters out", arrays[0].path)
	}
	if len(arrays) > 0 {
		return c.planArrays(ctx, arrays)
	}
	return c.planRecords(ctx, files)
}

func (c *conversion) shardsOf(work *plan, rows set) int {
	switch {
	case c.Format == IDX:
		return 1
	case work.isImages:
		return cmp.Or(c.Shards, imageShards)
	default:
		return cmp.Or(c.Shards, min(int(rows.bytes/shardBytes)+1, MaxShards))
	}
}

func (p *plan) rows() (total int) {
	for _, each := range p.sets {
		total += each.rows
	}
	return total
}

// sliceRows is how many rows are converted at a time. It keeps their decoded values in the CPU's cache.
func (p *plan) sliceRows() int {
	const sliceBytes, mostRows = 1 << 20, 4096
	features, rowBytes := slices.Concat(p.features...), 0
	for _, each := range p.outputs {
		features = append(features, each.features...)
	}
	for _, feature := range features {
		rowBytes += feature.Width() * feature.DType.Size()
	}
	return min(sliceBytes/rowBytes+1, mostRows)
}
