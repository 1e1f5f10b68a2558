package convert

import (
	"cmp"
	"context"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A recordReader reads files in order, a block at a time. Each reading of the same files gives the same records,
// since neither their format nor which of them are bad depends on any features. Those of a table fit all its rows.
type recordReader struct {
	reader *scan.Reader
	budget scan.Budget
	from   *scan.Input
	// files have not been opened yet.
	files []storage.Info
	// first is the first file that was not empty. If it is CSV, named has its columns, whose names may show
	// whether another file has a header.
	first *scan.File
	named []batch.Feature
	// features are set if the files are tables, whose rows are decoded as they are read.
	features []batch.Feature

	// source is nil between files, and filter is nil unless bad rows may be skipped.
	source scan.BlockSource
	filter *scan.BadRowFilter
}

// A recordSlice is neighbouring records of one file.
type recordSlice struct {
	block *scan.Block
	spans []batch.Span
}

// newRecordReader returns a reader of some of the sources' files, which must be closed.
func (c *conversion) newRecordReader(
	files []storage.Info, options scan.Options, notices *notice.Limiter, features []batch.Feature,
) *recordReader {
	config := scan.Config{
		Inputs: [][]string{c.Sources}, Options: options, BlockBytes: scan.DefaultBlockBytes, Inferred: features != nil,
	}
	reader := scan.NewReader(c.store, config, notices, nil)
	return &recordReader{
		reader:   reader,
		budget:   reader.NewLocalBudget(),
		from:     scan.NewInput(c.Sources, options.Filters, c.partitions.keys),
		files:    files,
		features: features,
	}
}

// Next returns an empty slice only at the end.
func (r *recordReader) Next(ctx context.Context) (recordSlice, error) {
	for r.source != nil || len(r.files) > 0 {
		if r.source == nil {
			if err := r.openNext(ctx); err != nil {
				return recordSlice{}, err
			}
		}
		next, err := r.source.Next()
		if next == nil {
			r.Close()
		} else if r.filter != nil {
			err = r.filter.Filter(next)
		}
		if err == nil && next != nil && next.Bad.Count > 0 {
			err = r.budget(ctx, next.Bad)
		}
		if err != nil {
			return recordSlice{}, err
		}
		if next != nil && len(next.Spans) > 0 {
			return recordSlice{next, next.Spans}, nil
		}
	}
	return recordSlice{}, nil
}

func (r *recordReader) openNext(ctx context.Context) error {
	stored := r.files[0]
	target := scan.Target{Path: stored.Path, Size: stored.Size}
	if r.features != nil {
		return r.openTable(ctx, target)
	}
	opened, err := r.reader.Open(ctx, r.from.WithFeatures(nil), target)
	if scan.IsSideFile(err) {
		return err
	}
	isData := scan.IsDataError(err)
	if isData && r.first == nil {
		r.named = r.namesAhead(ctx)
	}
	if len(r.named) > 0 && (isData || err == nil && lacksHeader(opened.File)) {
		if byName, failure := r.reader.Open(ctx, r.from.WithFeatures(r.named), target); failure == nil {
			if err == nil {
				opened.Close()
			}
			opened, err = byName, nil
		}
	}
	if err != nil { // a side file may be why, and that error suggests a glob
		return cmp.Or(r.reader.RefuseSideFile(ctx, r.from.WithFeatures(r.named), unit.Whole(stored.Path, stored.Size)),
			err)
	}
	r.files = r.files[1:]
	r.source = r.reader.Scan(ctx, opened)
	r.filter = nil

	if opened.Layout.Traits().IsEmpty {
		return nil
	}
	if r.first == nil {
		r.first, r.named = opened.File, opened.Layout.ByName()
	}
	if opened.Format != r.first.Format && opened.HasBytes() {
		return mixedError(r.first, opened.File)
	}
	records, hasRecords := opened.Layout.(format.Records)
	if !hasRecords { // it was no table when the files were surveyed
		return errChanged
	}
	if r.reader.Config.MaxBadRows > 0 {
		r.filter, err = scan.NewMalformedRowFilter(records)
	}
	return err
}

func (r *recordReader) openTable(ctx context.Context, target scan.Target) error {
	opened, err := r.reader.Open(ctx, r.from.WithFeatures(r.features), target)
	if err != nil {
		return err
	}
	r.files = r.files[1:]
	r.source = r.reader.Scan(ctx, opened)
	if !opened.IsTable() && !opened.Layout.Traits().IsEmpty {
		return errChanged
	}
	if r.reader.Config.MaxBadRows > 0 && r.filter == nil {
		r.filter, err = scan.NewBadRowFilter(scan.Config{Features: r.features})
	}
	return err
}

func mixedError(first, other *scan.File) error {
	return fmt.Errorf("of %s and %s, %s; give paths that match one kind",
		first.Path, other.Path, format.Mixed(first.Format, other.Format))
}

// namesAhead returns the column names of a later file. They help with a first file that has a header and no rows,
// as Spark often writes.
func (r *recordReader) namesAhead(ctx context.Context) []batch.Feature {
	for _, stored := range r.files[1:min(len(r.files), infer.SampledFiles)] {
		target := scan.Target{Path: stored.Path, Size: stored.Size, Expected: scan.HeadOnly}
		if opened, err := r.reader.Open(ctx, r.from.WithFeatures(nil), target); err == nil {
			opened.Close()
			if text, isText := textOf(opened.File); isText && !text.Empty() {
				return text.ByName()
			}
		}
	}
	return nil
}

func textOf(file *scan.File) (_ csv.Format, isText bool) {
	text, isText := file.Layout.(detect.Layout)
	return text.Format, isText
}

func lacksHeader(opened *scan.File) bool {
	text, isText := textOf(opened)
	return isText && !text.Empty() && len(text.ByName()) == 0
}

// Close closes the file that is being read.
func (r *recordReader) Close() {
	if r.source != nil {
		r.source.Close()
		r.source = nil
	}
}

// Len is the number of records.
func (s recordSlice) Len() int { return len(s.spans) }

// Cut divides the slice after so many records.
func (s recordSlice) Cut(records int) (head, rest recordSlice) {
	return recordSlice{s.block, s.spans[:records]}, recordSlice{s.block, s.spans[records:]}
}

// Record is a row of CSV without its line end, or a whole TFRecord whose payload is not checked yet.
func (s recordSlice) Record(index int) []byte { return s.block.Record(s.spans[index]) }

// Bytes is the size of the records or, in a table, of the decoded rows.
func (s recordSlice) Bytes() (size int64) {
	for _, span := range s.spans {
		size += int64(span.End - span.Start)
	}
	return size
}

// Path is the path of the records' file.
func (s recordSlice) Path() string { return s.block.File.Path }

// Text returns the dialect and the header of the file, if it is CSV.
func (s recordSlice) Text() (_ csv.Format, isText bool) { return textOf(s.block.File) }

// ErrorAt puts a record's file and place before cause.
func (s recordSlice) ErrorAt(index int, cause error) error {
	return s.block.File.ErrorAt(s.spans[index].Position, cause)
}

// appendRows appends a reference to each record.
func (s recordSlice) appendRows(rows []scan.Row) []scan.Row {
	for _, span := range s.spans {
		rows = append(rows, s.block.Row(span))
	}
	return rows
}
