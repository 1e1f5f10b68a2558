package feed

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// sampleBytes is how much of a task's first results is held back to infer a schema from.
const sampleBytes = 4 << 20

// A schemaSample holds a task's first results, where the format needs a schema before any row. One write may have
// only empty lists, or only bytes that happen to be UTF-8.
type schemaSample struct {
	inference encode.Inference
	writes    []heldWrite
	bytes     int
}

// A heldWrite is the results that are numbered from from up to, but not including, to in a batch.
type heldWrite struct {
	columns  []batch.Feature
	finished []byte
	from, to int
}

// storeSampled adds results to the part. While there is no schema it holds them, until the sample is full or the part
// is complete.
func (w *resultWriter) storeSampled(ctx context.Context, write heldWrite, endsPart bool) error {
	if w.spec.Output.Format != encode.Parquet || w.schema != nil {
		return w.encode(ctx, write)
	}
	w.sample.inference.Add(write.columns, write.finished)
	w.sample.writes = append(w.sample.writes, write)
	w.sample.bytes += len(write.finished)
	if !endsPart && w.sample.bytes < sampleBytes {
		return nil
	}
	sample := w.sample
	w.sample = schemaSample{}
	err := w.agreeOnSchema(ctx, sample.inference.Columns)
	for i := 0; i < len(sample.writes) && err == nil; i++ {
		if err = w.useEncoder(sample.writes[i].columns); err == nil {
			err = w.encode(ctx, sample.writes[i])
		}
	}
	return err
}

// agreeOnSchema proposes a schema for the folder, and takes the one that any task has proposed first.
func (w *resultWriter) agreeOnSchema(ctx context.Context, proposed []encode.Column) error {
	for i, column := range proposed {
		if asked := w.dtypes[column.Name]; asked != "" {
			proposed[i].Type = asked
		}
	}
	response, err := w.session.call(ctx, core.Request{Schema: proposed})
	if err != nil {
		return err
	}
	for _, column := range response.Schema {
		if asked := w.dtypes[column.Name]; asked != "" && asked != column.Type {
			return fmt.Errorf(`dtypes gives column %q as %s, but the parts in %s have it as %s; `+
				`give every task the same dtypes, and write to another path or with mode="overwrite"`,
				column.Name, asked, w.spec.Output.Path, column.Type)
		}
	}
	w.schema = response.Schema
	return nil
}

// adviseOnMisfit adds a remedy to the error of a value that the folder's schema cannot hold.
func (w *resultWriter) adviseOnMisfit(err error) error {
	misfit, isMisfit := errors.AsType[*encode.MisfitError](err)
	if !isMisfit {
		return err
	}
	const again = `write the results again, to another path or with mode="overwrite"`
	stored, found := misfit.Column, misfit.Found
	if stored.Lists != found.Lists {
		return fmt.Errorf("%w; all parts have one schema, so give the column the same number of dimensions "+
			"in every write, even if its lists are empty, and %s", err, again)
	}
	wider := encode.WiderType(stored.Type, found.Type)
	if wider == stored.Type {
		wider = found.Type
	}
	return fmt.Errorf("%w; all parts have one schema, so give feed.results dtypes={%q: %q}, and %s",
		err, stored.Name, wider, again)
}
