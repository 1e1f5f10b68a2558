package scan

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// Sample looks at the start of a typical file, for the planning of units. It leaves any error for the worker that
// reads the file to report.
func (r *Reader) Sample(ctx context.Context, typical unit.Unit) (sample unit.Sample) {
	if typical.Size == 0 { // it may be a pipe, which can be read only once
		return sample
	}
	target := Target{Path: typical.Path, Size: typical.Size, Pin: typical.SamplingPin(typical.Path), Expected: HeadOnly}
	opened, err := r.Open(ctx, r.Inputs[0], target)
	if err != nil {
		return sample
	}
	defer opened.Close()
	if opened.isCompressed {
		sample.IsCompressed, sample.StreamBytes = true, streamBytesOf(ctx, opened)
	}
	if table, isTable := opened.Layout.(format.Table); isTable {
		sample.RowBytes = float64(typical.Size) / float64(max(table.Rows(), 1))
		sample.IsSeekable = len(typical.Joined) == 0
		sample.IsSearchable = sample.IsSeekable
		if sample.IsSeekable {
			sample.Table = table.Cost(opened.marked(opened.features))
			// This file's folders may settle one alternative of a filter, while other files have their rows tested.
			sample.Table.IsFiltered = opened.hasRowFilter || r.Inputs[0].Table.LooksBeyond(opened.folders)
			sample.Table.IsPruned = sample.Table.IsPruned || sample.Table.IsFiltered && !opened.hasRowFilter
		}
		return sample
	}
	// The size of the blocks is fixed, since the plan must not depend on tuning.
	sampler := &Reader{Config: r.Config, Notices: r.Notices}
	sampler.Config.BlockBytes = HeadBytes - 1
	source := sampler.newScanner(opened)
	first, _ := source.Next()
	for first != nil && len(first.Spans) == 0 {
		first, _ = source.Next()
	}
	if first == nil {
		return sample
	}
	last := first.Spans[len(first.Spans)-1]
	sample.RowBytes = max(float64(last.End-first.Spans[0].Start)/float64(len(first.Spans)), 1)
	if file := r.asSeekable(opened); file != nil && len(typical.Joined) == 0 {
		sample.IsSeekable, sample.IsSearchable = true, file.isSearchable
	}
	return sample
}

func streamBytesOf(ctx context.Context, compressed *OpenFile) int {
	stored, err := compressed.stored.OpenAt(ctx, 0, codec.StreamHeadBytes)
	if err != nil {
		return codec.UsualStreamBytes
	}
	defer stored.Close() //nolint:errcheck // it was only read
	head := make([]byte, codec.StreamHeadBytes)
	filled, _ := codec.Fill(stored, head)
	return codec.StreamBytes(compressed.Path, head[:filled])
}
