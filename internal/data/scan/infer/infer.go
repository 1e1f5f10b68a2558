// Package infer works out the features of files from a sample of their rows.
//
// Start reading at [Features]. It checks for side files, samples the starts of some files into an [Inference] for
// each input, and adds the columns of key=value folders.
package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// SampledFiles is how many files features are inferred from. Their starts give sampledBytes in all.
	SampledFiles = 16
	sampledBytes = 8 << 20
	// If the files are small, up to maxSampledFiles are sampled.
	maxSampledFiles = 128
)

// An Inference gathers what the rows of one input show about their features.
type Inference struct {
	// First is the first file that was not empty.
	First *scan.File
	// found is the inference of its format.
	found format.Inference
	// Rows counts the rows that were added without an error.
	Rows  int
	bytes int
	// Fault is the first data error in the sample. It fails the inference only if there are no good rows to go by.
	Fault error
	// partitions come from the paths of all files, and not only from the sample.
	partitions []partition.Column
}

// A Result is the inferred features, with the inference of the last input.
type Result struct {
	Features []batch.Feature
	Sample   *Inference
}

// A Lister returns the files of an input that features are inferred from.
type Lister func(context.Context, *scan.Input) (unit.Sequence, error)

// AllFiles returns the lister of all the files that an input's paths match, and its filter does not rule out.
func AllFiles(store *storage.Store) Lister {
	return func(ctx context.Context, from *scan.Input) (unit.Sequence, error) {
		files, err := from.Table.List(ctx, store)
		if err != nil {
			return nil, err
		}
		return unit.NewListing(files), nil
	}
}

// RawFeatures returns the features of raw TFRecords. It opens no file, so it also serves for a pipe and for empty
// files.
func RawFeatures(ctx context.Context, r *scan.Reader, list Lister) ([]batch.Feature, error) {
	files, err := list(ctx, r.Inputs[0])
	if err != nil {
		return nil, err
	}
	columns, err := r.Inputs[0].Table.Columns(scan.PathsOf(files))
	return withPartitions([]batch.Feature{{Name: scan.RawFeature, DType: batch.String}}, columns, false), err
}

// Features infers the features of each of the reader's inputs.
func Features(ctx context.Context, r *scan.Reader, list Lister) (found Result, _ error) {
	for i, from := range r.Inputs {
		files, err := list(ctx, from)
		if err != nil {
			return Result{}, err
		}
		found.Sample = &Inference{}
		found.Sample.partitions, err = from.Table.Columns(scan.PathsOf(files))
		if err != nil {
			return Result{}, err
		}
		typical, unusual := unit.PickUnusual(files)
		if err := r.CheckUnusual(ctx, from.WithFeatures(nil), typical, unusual); err != nil {
			return Result{}, err
		}
		if err := sample(ctx, r, from, files, found.Sample); err != nil {
			return Result{}, err
		}
		var features []batch.Feature
		if len(r.Config.Joined) > 0 {
			features, err = found.Sample.joinedFeature(r.Config.Joined[i])
		} else {
			features, err = found.Sample.Features(r.Notices)
		}
		if err != nil {
			return Result{}, err
		}
		// It takes features to tell a file that cannot be read from one whose header is merely in doubt.
		if len(r.Config.Joined) == 0 && found.Sample.Fault != nil {
			if err := r.CheckUnusual(ctx, from.WithFeatures(features), typical, unusual); err != nil {
				return Result{}, err
			}
		}
		found.Features = append(found.Features, features...)
	}
	return found, nil
}

// sample takes files at even distances in the listing. While they are small, it goes on to the files between them.
func sample(ctx context.Context, r *scan.Reader, from *scan.Input, files unit.Sequence, into *Inference) error {
	budget := sampledBytes / max(min(files.Len(), SampledFiles), 1)
	take := func(index int) error {
		err := sampleFile(ctx, r, from, files.At(index), budget, into)
		if err != nil && !scan.IsDataError(err) || scan.IsSideFile(err) {
			return err
		}
		into.Fault = cmp.Or(into.Fault, err)
		return nil
	}
	stride, opened, last := (files.Len()+SampledFiles-1)/SampledFiles, 0, files.Len()-1
	for first := range stride {
		for i := first; i <= last; i += stride {
			opened++
			if (into.Rows > 0 || into.Fault != nil) && first > 0 &&
				(opened > maxSampledFiles || into.bytes >= sampledBytes) {
				if into.First != nil && into.First.IsTable() && last%stride >= first {
					return take(last) // the newest file has any column that a table has gained
				}
				return nil
			}
			if opened == 2 { // the first file has shown the format, and how much of the sample a file gives
				var stop func()
				ctx, stop = r.PrefetchStarts(ctx, from, likelySampled(files, stride, into)[1:], storedFor(budget))
				defer stop()
			}
			if err := take(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// likelySampled returns the files that sample takes, in its order, if they are like the first, which it has taken.
func likelySampled(files unit.Sequence, stride int, sofar *Inference) (likely []unit.Unit) {
	count := min(sampledBytes/max(sofar.bytes, 1)+1, maxSampledFiles)
	for first := range stride {
		for i := first; i < files.Len(); i += stride {
			if first > 0 && len(likely) >= count {
				return likely
			}
			likely = append(likely, files.At(i))
		}
	}
	return likely
}

// storedFor is how much of a file is read for records of so many bytes, since it is read in whole blocks.
func storedFor(budget int) int64 { return int64(budget + scan.DefaultBlockBytes) }

func sampleFile(
	ctx context.Context, r *scan.Reader, of *scan.Input, from unit.Unit, budget int, into *Inference,
) error {
	target := scan.Target{Path: from.Path, Size: from.Size, Expected: storedFor(budget)}
	if !r.Config.IsStream { // a stream takes a changed file for a new one
		target.Pin = from.SamplingPin(from.Path)
	}
	opened, err := r.Open(ctx, of.ForSampling(), target)
	if scan.IsDataError(err) && !scan.IsSideFile(err) && into.First != nil && !into.First.IsTable() {
		// The first file's names may settle what this one alone leaves in doubt.
		if named := into.First.Layout.ByName(); len(named) > 0 {
			opened, err = r.Open(ctx, of.WithFeatures(named), target)
		}
	}
	if err != nil {
		return err
	}
	defer opened.Close()
	if opened.IsEmpty() {
		return nil
	}
	if from.Size == 0 {
		return fmt.Errorf("%s is a pipe, which can be read only once, "+
			"and inferring features takes a reading of its own; save it to a file, or give features", from.Path)
	}
	if err := into.Start(ctx, opened.File); err != nil {
		return err
	}
	if table, isTable := opened.Layout.(format.Table); isTable { // its layout has told all
		into.Rows += int(table.Rows())
		into.bytes += budget
		return nil
	}
	rows := r.Scan(ctx, opened)
	for budget > 0 {
		next, err := rows.Next()
		if next == nil {
			return err
		}
		for _, span := range next.Spans {
			if budget > 0 {
				budget -= len(next.Record(span)) + 1
				into.Add(next, span)
			}
		}
		next.Recycle()
	}
	return nil
}

// Start says that the rows of a file follow.
func (in *Inference) Start(ctx context.Context, from *scan.File) error {
	if from.Layout.Traits().IsEmpty {
		return nil
	}
	if in.First == nil {
		in.First, in.found = from, from.Layout.NewInference()
	}
	if from.Format != in.First.Format {
		return fmt.Errorf("of %s and %s, %s; give paths that match one kind",
			in.First.Path, from.Path, format.Mixed(in.First.Format, from.Format))
	}
	if err := in.found.Start(ctx, from.Layout); err != nil {
		return from.Blame(ctx, err)
	}
	return nil
}

// Add takes one record of the file that was started last.
func (in *Inference) Add(from *scan.Block, span batch.Span) {
	err := in.found.Add(from.Record(span))
	in.bytes += len(from.Record(span))
	if err == nil {
		in.Rows++
	} else if in.Fault == nil {
		in.Fault = from.File.ErrorAt(span.Position, err)
	}
}

func (in *Inference) requireRows() error {
	switch {
	case in.Rows == 0 && in.Fault != nil:
		return in.Fault
	case in.First == nil:
		return ErrNoContent
	default:
		return nil
	}
}

// ErrNoContent says that no file has anything in it.
var ErrNoContent = errors.New("the files are empty, so their features cannot be inferred")

// Features returns the features that fit all the rows so far, followed by the partition columns.
func (in *Inference) Features(notices *notice.Limiter) (features []batch.Feature, err error) {
	if err := in.requireRows(); err != nil {
		return nil, err
	}
	features, remarks, err := in.found.Features()
	if err != nil {
		return nil, &scan.DataError{Where: in.First.Path, Cause: err}
	}
	for _, remark := range remarks {
		notices.Warn("inference", 10, in.First.Path+": "+remark)
	}
	features = withPartitions(features, in.partitions, in.First.Layout.Traits().IgnoresCase)
	for _, column := range in.partitions {
		if column.Lacking != "" && slices.Contains(scan.PartitionKeys(features), column.Key) {
			notices.Warn("partitions", 10,
				fmt.Sprintf("%s is in no %s=… folder, as other files are, so its rows have no value for %q",
					column.Lacking, column.Key, column.Key))
		}
	}
	return features, nil
}

// joinedFeature returns the input's feature of that name. If the files have no such column, their format may let it
// be the whole row.
func (in *Inference) joinedFeature(name string) ([]batch.Feature, error) {
	features, err := in.Features(notice.Silent())
	if err != nil {
		return nil, err
	}
	for _, feature := range features {
		if feature.Name == name || in.First.Layout.Traits().IgnoresCase && strings.EqualFold(feature.Name, name) {
			feature.Name = name
			return []batch.Feature{feature}, nil
		}
	}
	whole, err := in.found.Whole(name)
	whole.Name = name
	if err != nil {
		return nil, &scan.DataError{Where: in.First.Path, Cause: err}
	}
	return []batch.Feature{whole}, nil
}

// withPartitions appends the columns that the file does not have itself.
func withPartitions(features []batch.Feature, columns []partition.Column, ignoresCase bool) []batch.Feature {
	own := len(features)
	for _, column := range columns {
		isTaken := slices.ContainsFunc(features[:own], func(feature batch.Feature) bool {
			return feature.Name == column.Key || ignoresCase && strings.EqualFold(feature.Name, column.Key)
		})
		if !isTaken {
			features = append(features, column.Feature())
		}
	}
	return features
}
