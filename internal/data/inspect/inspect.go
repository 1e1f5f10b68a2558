package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// An Inspector shows what a feed with inferred features would make of some files.
type Inspector struct {
	Store *storage.Store
	// Paths are absolute, and Options valid.
	Paths   []string
	Options Options
	Warn    func(message string)
}

func (i Inspector) reader(features []batch.Feature, notices *notices) Reader {
	return newReader(i.Store, &spec{
		Inputs: [][]string{i.Paths}, Options: i.Options, Features: features, sizes: defaultSizes,
	}, notices)
}

// WriteSchema writes the files' format and features as Python.
func (i Inspector) WriteSchema(ctx context.Context, out io.Writer) error {
	found, err := i.reader(nil, newNotices(i.Warn)).infer(ctx)
	if err != nil {
		return err
	}
	if found.Fault != nil {
		i.Warn(found.Fault.Error())
	}
	format, about := TFRecord, ""
	if text, isText := found.First.form.(csv.Form); isText {
		format, about = CSV, ", with "+text.Describe()
	} else if i.Options.Format == RawTFRecord {
		format = RawTFRecord
	}
	var python strings.Builder
	fmt.Fprintf(&python, "# Inferred from %d rows%s.\nformat = %q\nfeatures = {\n", found.Rows, about, format)
	for _, feature := range found.features {
		fmt.Fprintf(&python, "    %s: %s,\n", batch.PythonString(feature.Name), feature.Python())
	}
	_, err = io.WriteString(out, python.String()+"}\n")
	return err
}

// WriteRows writes up to limit rows in file order, each as a line of JSON. Where a row does not fit
// the features that the first ones suggested, they are widened, so nothing is left out or rounded.
func (i Inspector) WriteRows(ctx context.Context, out io.Writer, limit int) error {
	notices := newNotices(i.Warn)
	found, err := i.reader(nil, notices).infer(ctx)
	if errors.Is(err, ErrNoContent) {
		return nil
	} else if err != nil {
		return err
	}
	rows := i.reader(found.features, notices)
	files, err := split.ListFrom(i.Store)(ctx, rows.spec.Inputs)
	if err != nil {
		return err
	}
	printer := rowPrinter{Inference: found.Inference, notices: notices, out: out, left: limit, spec: *rows.spec}
	rows = rows.excusingAlone()
	for index := range files.Len() {
		if err := printer.printFile(ctx, rows, files.At(index)); err != nil || printer.left == 0 {
			return err
		}
	}
	return nil
}

type rowPrinter struct {
	*Inference
	notices *notices
	spec    spec
	out     io.Writer
	left    int
	memory  batch.Heap
	lines   []byte
}

func (p *rowPrinter) printFile(ctx context.Context, rows Reader, from split.Split) error {
	source, _, err := rows.openSplit(ctx, from)
	if err != nil {
		return err
	}
	defer source.Close()
	for p.left > 0 {
		next, err := source.Next()
		if next == nil {
			return err
		}
		if err := p.widen(next); err != nil {
			return err
		}
		if err := p.printBlock(ctx, rows, next); err != nil {
			return err
		}
		next.Recycle()
	}
	return nil
}

func (p *rowPrinter) widen(rows *Block) (err error) {
	if len(rows.Spans) == 0 {
		return nil
	}
	if err := p.Start(rows.File); err != nil {
		return err
	}
	for _, span := range rows.Spans {
		p.Add(rows, span)
	}
	p.spec.Features, err = p.Features(p.notices)
	return err
}

// printBlock takes a row at a time, so that every row before a bad one is printed.
func (p *rowPrinter) printBlock(ctx context.Context, from Reader, rows *Block) error {
	single, err := newSieve(&p.spec)
	if err == nil && p.spec.MaxBadRows > 0 {
		err = single.Filter(rows)
	}
	if err == nil && rows.Bad.Count > 0 {
		err = from.onBad(ctx, rows.Bad)
	}
	p.lines = p.lines[:0]
	for i := 0; i < len(rows.Spans) && p.left > 0 && err == nil; i++ {
		err = single.thread.decode([]Row{{rows, rows.Spans[i].Start, rows.Spans[i].End}}, 0, &p.memory)
		if err == nil {
			finished, _ := p.memory.Reserve(0) // a heap never fails
			p.lines, p.left = batch.AppendJSON(p.lines, p.spec.Features, finished), p.left-1
		}
	}
	if _, failure := p.out.Write(p.lines); err == nil {
		err = failure
	}
	return err
}
