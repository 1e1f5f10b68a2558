package inspect

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
)

// A Dataset is the files of a benchmark, with what tf.data needs to know to read them too.
type Dataset struct {
	Paths    []string        `json:"paths"`
	Bytes    int64           `json:"bytes"`
	Format   string          `json:"format"`
	Features []batch.Feature `json:"features"`
	// TableFormat names the format if it is stored by column, as none is that tf.data reads.
	TableFormat string `json:"-"`
	// VectorColumns is how many CSV columns were joined into vector features.
	VectorColumns int `json:"vector_columns"`
	// IsAsStored is false for files that are compressed, or text that is not read as it is.
	IsAsStored bool `json:"is_as_stored"`
	// Delimiter is empty unless the files are CSV of the plainest kind.
	Delimiter    string `json:"delimiter"`
	SkippedLines int    `json:"skipped_lines"`
}

// A delimited layout is one that tf.data's CSV reader may be able to read.
type delimited interface {
	Simple() (delimiter byte, skippedLines int, isSimple bool)
}

// Examine lists the files, and infers the features that a user would be likely to give.
func (i Inspector) Examine(ctx context.Context) (Dataset, error) {
	sampler := i.newReader(nil, notice.NewLimiter(i.Warn))
	found, err := infer.Features(ctx, sampler, infer.AllFiles(i.Store))
	if err != nil {
		return Dataset{}, err
	}
	files, err := sampler.List(ctx)
	if err != nil {
		return Dataset{}, err
	}
	dataset := Dataset{Format: found.Sample.First.Layout.Traits().Option, Features: found.Features}
	for index := range files.Len() {
		each := files.At(index)
		dataset.Paths = append(dataset.Paths, each.Path)
		dataset.Bytes += each.Size
	}
	if found.Sample.First.IsTable() {
		dataset.TableFormat = found.Sample.First.Format.Naming().Title
		return dataset, nil
	}
	target := scan.Target{Path: found.Sample.First.Path, Size: scan.HeadBytes, Expected: scan.HeadOnly}
	first, err := sampler.Open(ctx, sampler.Inputs[0].WithFeatures(nil), target)
	if err != nil {
		return Dataset{}, err
	}
	first.Close()
	dataset.IsAsStored = first.IsAsStored
	if text, isText := first.Layout.(delimited); isText {
		if delimiter, skipped, isSimple := text.Simple(); isSimple {
			dataset.Delimiter = string(rune(delimiter))
			dataset.SkippedLines = skipped
		}
		dataset.Features = asVectors(found.Features)
		for _, each := range dataset.Features {
			if len(each.Columns) > 1 {
				dataset.VectorColumns += len(each.Columns)
			}
		}
	}
	return dataset, nil
}
