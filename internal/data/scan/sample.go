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
	target := Target{Path: typical.Path, Size: typical.Size, Expected: HeadOnly}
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
		sample.CanGuess = sample.IsSeekable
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
	sampler.Config.BlockBytes = unit.MinProbe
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
		sample.IsSeekable = true
		// A stray quote joins lines into one bad row. A guess among them would fail a feed that may skip that row.
		mayJoinRows := r.Config.MaxBadRows > 0 && file.Framing().MayJoinRows
		sample.CanGuess = file.isTrusted || !mayJoinRows && canGuessIn(file, first)
	}
	return sample
}

// canGuessIn says that guesses would be sure in a file that goes on like its first block, and that they would be right.
func canGuessIn(file *seekableFile, first *Block) bool {
	const longRecord = 16 << 10
	for _, span := range first.Spans {
		if record := first.Record(span); len(record) >= longRecord {
			if _, found := file.FindBoundary(record); found {
				return false
			}
		}
	}
	records := first.data[first.Spans[0].Start:first.Spans[len(first.Spans)-1].End]
	_, isSure, _ := file.ConfirmBoundary(records, true, len(records)+1)
	return isSure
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
