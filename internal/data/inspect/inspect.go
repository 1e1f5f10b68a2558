// Package inspect is the back end of the commands that look at data files.
//
// Start reading at [Inspector]. Its WriteSchema is `treadle schema`, its WriteRows is `treadle cat`, its Statistics is
// `treadle stats`, and its Examine describes the files for `treadle bench`.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// An Inspector shows what a feed with inferred features would make of some files.
type Inspector struct {
	Store *storage.Store
	// The Paths are absolute, and the Options have been validated.
	Paths   []string
	Options scan.Options
	Warn    func(message string)
}

func (i Inspector) newReader(features []batch.Feature, notices *notice.Limiter) *scan.Reader {
	config := scan.Config{
		Inputs: [][]string{i.Paths}, Features: features, Options: i.Options, BlockBytes: scan.DefaultBlockBytes,
	}
	return scan.NewReader(i.Store, config, notices, nil)
}

func (i Inspector) inferFeatures(ctx context.Context, notices *notice.Limiter) (infer.Result, error) {
	return infer.Features(ctx, i.newReader(nil, notices), infer.AllFiles(i.Store))
}

// WriteSchema writes the files' format and features as Python.
func (i Inspector) WriteSchema(ctx context.Context, out io.Writer) error {
	found, err := i.inferFeatures(ctx, notice.NewLimiter(i.Warn))
	if err != nil {
		return err
	}
	if found.Sample.Fault != nil {
		i.Warn(found.Sample.Fault.Error())
	}
	layout := found.Sample.First.Layout
	format, about := layout.Traits().Option, layout.Describe()
	if about != "" {
		about = ", with " + about
	}
	var python strings.Builder
	sample := fmt.Sprint(found.Sample.Rows, " rows")
	if found.Sample.Rows == 1 {
		sample = "1 row"
	}
	fmt.Fprintf(&python, "# Inferred from %s%s.\nformat = %q\nfeatures = {\n", sample, about, format)
	for _, feature := range found.Features {
		fmt.Fprintf(&python, "    %s: %s,\n", batch.PythonString(feature.Name), feature.Python())
	}
	_, err = io.WriteString(out, python.String()+"}\n")
	return err
}

// WriteRows writes up to limit rows in file order, each as a line of JSON. Where a row does not fit
// the features that the first ones suggested, they are widened, so nothing is left out or rounded.
func (i Inspector) WriteRows(ctx context.Context, out io.Writer, limit int) error {
	notices := notice.NewLimiter(i.Warn)
	found, err := i.inferFeatures(ctx, notices)
	if errors.Is(err, infer.ErrNoContent) {
		return nil
	} else if err != nil {
		return err
	}
	reader := i.newReader(found.Features, notices)
	files, err := reader.List(ctx)
	if err != nil {
		return err
	}
	printer := rowPrinter{
		widener: widener{reader: reader, inference: found.Sample, widened: reader.Config},
		budget:  reader.NewLocalBudget(),
		out:     out,
		left:    limit,
	}
	for index := range files.Len() {
		if err := printer.printFile(ctx, files.At(index)); err != nil || printer.left == 0 {
			return err
		}
	}
	return nil
}

// A widener changes inferred features to fit the rows that come after their sample.
type widener struct {
	reader    *scan.Reader
	inference *infer.Inference
	// widened is the reader's config, with features that fit every row so far.
	widened scan.Config
}

type rowPrinter struct {
	widener
	budget scan.Budget
	out    io.Writer
	// left is how many more rows may be printed.
	left  int
	lines []byte
}

func (p *rowPrinter) printFile(ctx context.Context, from unit.Unit) error {
	if p.inference.First.IsTable() {
		if err := p.widenForTable(ctx, from); err != nil {
			return err
		}
	}
	source, err := p.reader.OpenWhole(ctx, from)
	if err != nil {
		return err
	}
	defer source.Close()
	for p.left > 0 {
		next, err := source.Next()
		if next == nil {
			return err
		}
		if err := p.widen(ctx, next); err != nil {
			return err
		}
		if err := p.skipBadRows(ctx, next); err != nil {
			return err
		}
		if err := p.printBlock(next); err != nil {
			return err
		}
		next.Recycle()
	}
	return nil
}

// widenForTable makes the features fit a file before it is read, since its rows are decoded as they are read.
func (w *widener) widenForTable(ctx context.Context, from unit.Unit) error {
	input := w.reader.Inputs[0].WithFeatures(nil)
	opened, err := w.reader.Open(ctx, input, scan.Target{Path: from.Path, Size: from.Size, Expected: scan.HeadOnly})
	if err == nil { // an error is for the reading to report, and may not arise with features
		opened.Close()
		err = w.inference.Start(ctx, opened.File)
		if err == nil {
			w.widened.Features, err = w.inference.Features(w.reader.Notices)
		}
		if err != nil {
			return err
		}
	}
	w.widened.Inferred = true
	w.reader = w.reader.WithConfig(w.widened)
	return nil
}

// widen makes the features fit a block's rows too. A table's have been decoded for the features as they were.
func (w *widener) widen(ctx context.Context, rows *scan.Block) (err error) {
	if len(rows.Spans) == 0 || rows.File.IsTable() {
		return nil
	}
	if err := w.inference.Start(ctx, rows.File); err != nil {
		return err
	}
	for _, span := range rows.Spans {
		w.inference.Add(rows, span)
	}
	w.widened.Features, err = w.inference.Features(w.reader.Notices)
	return err
}

func (p *rowPrinter) skipBadRows(ctx context.Context, rows *scan.Block) error {
	if p.widened.MaxBadRows == 0 {
		return nil
	}
	filter, err := scan.NewBadRowFilter(p.widened)
	if err != nil {
		return err
	}
	if err := filter.Filter(rows); err != nil {
		return err
	}
	return p.budget(ctx, rows.Bad)
}

// printBlock decodes a row at a time, so that every row before a bad one is printed.
func (p *rowPrinter) printBlock(rows *scan.Block) error {
	decoder, err := scan.NewHeapDecoder(p.widened, 1)
	p.lines = p.lines[:0]
	for i := 0; i < len(rows.Spans) && p.left > 0 && err == nil; i++ {
		var finished []byte
		finished, err = decoder.Decode([]scan.Row{rows.Row(rows.Spans[i])})
		if err == nil {
			p.lines = batch.AppendJSON(p.lines, p.widened.Features, finished)
			p.left--
		}
	}
	_, failure := p.out.Write(p.lines)
	return cmp.Or(err, failure)
}
