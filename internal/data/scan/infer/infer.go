package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	// Features are inferred from sampledBytes, at the starts of sampledFiles files or of more small ones.
	sampledBytes                  = 8 << 20
	sampledFiles, maxSampledFiles = 16, 128

	RawFeature = "record"
)

// An Inference gathers what the rows of one input show.
type Inference struct {
	// First is the first file that had a form.
	First       *File
	text        csv.Inference
	records     example.Inference
	Rows, bytes int
	// Fault is the first in the sample. It matters here only if there is nothing else to go by.
	Fault error
	// partitions come from the paths of all files, and not only from the sample.
	partitions []partition.Column
}

type inferred struct {
	*Inference
	features []batch.Feature
}

// infer waits for the first files of a watch. It gives no features if the job stops before they come.
func (s *Service) infer(ctx context.Context, request *spec, state *feedState) ([]batch.Feature, error) {
	from := newReader(s.config.Store, request, state.notices)
	isRaw, list := request.Format == RawTFRecord && len(request.Joined) == 0, from.list
	if request.Watch {
		state.watching.Add(1)
		files, err := backlog.FirstFiles(ctx, s.config.Store, request.Inputs[0], s.own.Stop())
		state.watching.Add(-1)
		if len(files) == 0 && (err != nil || !isRaw) {
			return nil, err
		}
		list = func(context.Context, *Input) (split.Sequence, error) { return split.Slice(files), nil }
	}
	if isRaw {
		return from.inferRaw(ctx, list)
	}
	found, err := from.inferFrom(ctx, list)
	return found.features, err
}

type lister func(context.Context, *Input) (split.Sequence, error)

func (r Reader) list(ctx context.Context, from *Input) (split.Sequence, error) {
	return split.ListFrom(r.Store)(ctx, [][]string{from.Paths})
}

// inferRaw opens no file, so it also serves for a pipe and for files that are empty.
func (r Reader) inferRaw(ctx context.Context, list lister) ([]batch.Feature, error) {
	files, err := list(ctx, r.Inputs[0])
	if err != nil {
		return nil, err
	}
	columns, err := r.Inputs[0].Table.Columns(PathsOf(files))
	return withPartitions([]batch.Feature{{Name: RawFeature, DType: batch.String}}, columns, false), err
}

func (r Reader) infer(ctx context.Context) (inferred, error) { return r.inferFrom(ctx, r.list) }

func (r Reader) inferFrom(ctx context.Context, list lister) (found inferred, _ error) {
	for i, from := range r.Inputs {
		files, err := list(ctx, from)
		if err != nil {
			return inferred{}, err
		}
		found.Inference = &Inference{}
		found.partitions, err = from.Table.Columns(PathsOf(files))
		if err != nil {
			return inferred{}, err
		}
		typical, unusual := split.PickUnusual(files)
		if err := r.CheckUnusual(ctx, from.WithFeatures(nil), typical, unusual); err != nil {
			return inferred{}, err
		}
		if err := r.sample(ctx, from, files, found.Inference); err != nil {
			return inferred{}, err
		}
		var features []batch.Feature
		if len(r.spec.Joined) > 0 {
			features, err = found.joinedFeature(r.spec.Joined[i])
		} else {
			features, err = found.Inference.Features(r.Notices)
		}
		if err != nil {
			return inferred{}, err
		}
		// Only with features can a file that fails to open be told from one that is merely in doubt.
		if len(r.spec.Joined) == 0 && found.Fault != nil {
			if err := r.CheckUnusual(ctx, from.WithFeatures(features), typical, unusual); err != nil {
				return inferred{}, err
			}
		}
		found.features = append(found.features, features...)
	}
	return found, nil
}

// sample spreads over the files, and goes on to those between them while they are small.
func (r Reader) sample(ctx context.Context, from *Input, files split.Sequence, into *Inference) error {
	stride, opened := (files.Len()+sampledFiles-1)/sampledFiles, 0
	for first := range stride {
		for i := first; i < files.Len(); i += stride {
			opened++
			if (into.Rows > 0 || into.Fault != nil) && first > 0 &&
				(opened > maxSampledFiles || into.bytes >= sampledBytes) {
				return nil
			}
			err := r.sampleFile(ctx, from, files.At(i), sampledBytes/min(files.Len(), sampledFiles), into)
			if _, isData := errors.AsType[*DataError](err); err != nil && !isData || IsSideFile(err) {
				return err
			}
			if into.Fault == nil {
				into.Fault = err
			}
		}
	}
	return nil
}

func (r Reader) sampleFile(ctx context.Context, of *Input, from split.Split, budget int, into *Inference) error {
	opened, err := r.Open(ctx, of.WithFeatures(nil), from.Path, from.Size, int64(2*budget))
	if _, isData := errors.AsType[*DataError](err); isData && !IsSideFile(err) && into.First != nil {
		// The first file's names may settle what this one alone leaves in doubt.
		if text, _ := textOf(into.First.form); len(text.ByName()) > 0 {
			opened, err = r.Open(ctx, of.WithFeatures(text.ByName()), from.Path, from.Size, int64(2*budget))
		}
	}
	if err != nil {
		return err
	}
	defer opened.Close()
	if len(opened.head) == 0 && !isTruncation(opened.end) {
		return nil
	}
	if from.Size == 0 {
		return fmt.Errorf("%s is a pipe, which can be read only once, and inferring features takes a reading of its own; save it to a file, or give features", from.Path)
	}
	if err := into.Start(opened.File); err != nil {
		return err
	}
	rows := opened.scan(r, from.Size)
	rows.skipsDamage = r.spec.MaxBadRows > 0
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

// Start says that rows of this file follow.
func (in *Inference) Start(from *File) error {
	text, isText := textOf(from.form)
	if isText && text.Empty() {
		return nil
	}
	if in.First == nil {
		in.First = from
	}
	if _, firstIsText := textOf(in.First.form); isText != firstIsText {
		return fmt.Errorf("of %s and %s, one is text and the other holds TFRecords; give paths that match one kind",
			in.First.Path, from.Path)
	}
	if isText {
		if err := in.text.Start(text); err != nil {
			return &DataError{from.Path, err}
		}
	}
	return nil
}

func (in *Inference) Add(from *Block, span batch.Span) {
	var err error
	switch from.File.form {
	case recordForm{raw: true}:
	case recordForm{}:
		err = in.records.Add(from.Record(span))
	default:
		in.text.Add(from.Record(span))
	}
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

var ErrNoContent = errors.New("the files are empty, so their features cannot be inferred")

func (in *Inference) Features(notices *notices) (features []batch.Feature, err error) {
	if err := in.requireRows(); err != nil {
		return nil, err
	}
	var remarks []string
	switch in.First.form {
	case recordForm{raw: true}:
		features = []batch.Feature{{Name: RawFeature, DType: batch.String}}
	case recordForm{}:
		features, err = in.records.Features()
	default:
		features, remarks, err = in.text.Features()
	}
	if err != nil {
		return nil, &DataError{in.First.Path, err}
	}
	for _, remark := range remarks {
		notices.Warn("inference", 10, in.First.Path+": "+remark)
	}
	_, isText := textOf(in.First.form)
	features = withPartitions(features, in.partitions, isText)
	for _, column := range in.partitions {
		if column.Lacking != "" && slices.Contains(PartitionKeys(features), column.Key) {
			notices.Warn("partitions", 10,
				fmt.Sprintf("%s is in no %s=… folder, as other files are, so its rows have no value for %q",
					column.Lacking, column.Key, column.Key))
		}
	}
	return features, nil
}

// joinedFeature is the input's feature of that name or, in CSV without one, its whole row.
func (in *Inference) joinedFeature(name string) ([]batch.Feature, error) {
	features, err := in.Features(newNotices(func(string) {}))
	if err != nil {
		return nil, err
	}
	_, isText := textOf(in.First.form)
	isRaw := in.First.form == (recordForm{raw: true})
	isKey := slices.Contains(PartitionKeys(features), name)
	for _, feature := range features {
		if feature.Name == name || isText && strings.EqualFold(feature.Name, name) || isRaw && !isKey {
			feature.Name = name
			return []batch.Feature{feature}, nil
		}
	}
	if !isText {
		return nil, &DataError{in.First.Path, fmt.Errorf("its records have no feature %q", name)}
	}
	whole, err := in.text.Whole()
	whole.Name = name
	if err != nil {
		return nil, &DataError{in.First.Path, err}
	}
	return []batch.Feature{whole}, nil
}
