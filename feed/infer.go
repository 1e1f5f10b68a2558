package feed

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

	rawFeature = "record"
)

// An inference gathers what the rows of one input show.
type inference struct {
	// first is the first file that had a form.
	first       *file
	text        csv.Inference
	records     example.Inference
	rows, bytes int
	// fault is the first in the sample. It matters here only if there is nothing else to go by.
	fault error
	// partitions come from the paths of all files, and not only from the sample.
	partitions []partition.Column
}

type inferred struct {
	*inference
	features []batch.Feature
}

// infer waits for the first files of a watch. It gives no features if the job stops before they come.
func (s *Service) infer(ctx context.Context, wanted *spec, state *feedState) ([]batch.Feature, error) {
	from := newReader(s.config.Store, wanted, state.notices)
	isRaw, list := wanted.Format == rawFormat && len(wanted.Joined) == 0, from.list
	if wanted.Watch {
		state.watching.Add(1)
		files, err := backlog.FirstFiles(ctx, s.config.Store, wanted.Inputs[0], s.own.Stop())
		state.watching.Add(-1)
		if len(files) == 0 && (err != nil || !isRaw) {
			return nil, err
		}
		list = func(context.Context, *input) (split.Sequence, error) { return split.Slice(files), nil }
	}
	if isRaw {
		return from.inferRaw(ctx, list)
	}
	found, err := from.inferFrom(ctx, list)
	return found.features, err
}

type lister func(context.Context, *input) (split.Sequence, error)

func (r reader) list(ctx context.Context, from *input) (split.Sequence, error) {
	return split.ListFrom(r.store)(ctx, [][]string{from.paths})
}

// inferRaw opens no file, so it also serves for a pipe and for files that are empty.
func (r reader) inferRaw(ctx context.Context, list lister) ([]batch.Feature, error) {
	files, err := list(ctx, r.inputs[0])
	if err != nil {
		return nil, err
	}
	columns, err := r.inputs[0].table.Columns(pathsOf(files))
	return withPartitions([]batch.Feature{{Name: rawFeature, DType: batch.String}}, columns, false), err
}

func (r reader) infer(ctx context.Context) (inferred, error) { return r.inferFrom(ctx, r.list) }

func (r reader) inferFrom(ctx context.Context, list lister) (found inferred, _ error) {
	for i, from := range r.inputs {
		files, err := list(ctx, from)
		if err != nil {
			return inferred{}, err
		}
		found.inference = &inference{}
		found.partitions, err = from.table.Columns(pathsOf(files))
		if err != nil {
			return inferred{}, err
		}
		typical, unusual := split.PickUnusual(files)
		if err := r.vet(ctx, from.reading(nil), typical, unusual); err != nil {
			return inferred{}, err
		}
		if err := r.sample(ctx, from, files, found.inference); err != nil {
			return inferred{}, err
		}
		var features []batch.Feature
		if len(r.spec.Joined) > 0 {
			features, err = found.joinedFeature(r.spec.Joined[i])
		} else {
			features, err = found.inference.features(r.notices)
		}
		if err != nil {
			return inferred{}, err
		}
		// Only with features can a file that fails to open be told from one that is merely in doubt.
		if len(r.spec.Joined) == 0 && found.fault != nil {
			if err := r.vet(ctx, from.reading(features), typical, unusual); err != nil {
				return inferred{}, err
			}
		}
		found.features = append(found.features, features...)
	}
	return found, nil
}

// sample spreads over the files, and goes on to those between them while they are small.
func (r reader) sample(ctx context.Context, from *input, files split.Sequence, into *inference) error {
	stride, opened := (files.Len()+sampledFiles-1)/sampledFiles, 0
	for first := range stride {
		for i := first; i < files.Len(); i += stride {
			opened++
			if (into.rows > 0 || into.fault != nil) && first > 0 &&
				(opened > maxSampledFiles || into.bytes >= sampledBytes) {
				return nil
			}
			err := r.sampleFile(ctx, from, files.At(i), sampledBytes/min(files.Len(), sampledFiles), into)
			if _, isData := errors.AsType[*dataError](err); err != nil && !isData || isSideFile(err) {
				return err
			}
			if into.fault == nil {
				into.fault = err
			}
		}
	}
	return nil
}

func (r reader) sampleFile(ctx context.Context, of *input, from split.Split, budget int, into *inference) error {
	opened, err := r.open(ctx, of.reading(nil), from.Path, from.Size, int64(2*budget))
	if _, isData := errors.AsType[*dataError](err); isData && !isSideFile(err) && into.first != nil {
		// The first file's names may settle what this one alone leaves in doubt.
		if text, _ := textOf(into.first.form); len(text.ByName()) > 0 {
			opened, err = r.open(ctx, of.reading(text.ByName()), from.Path, from.Size, int64(2*budget))
		}
	}
	if err != nil {
		return err
	}
	defer opened.close()
	if len(opened.head) == 0 && !isTruncation(opened.end) {
		return nil
	}
	if from.Size == 0 {
		return fmt.Errorf("%s is a pipe, which can be read only once, and inferring features takes a reading of its own; save it to a file, or give features", from.Path)
	}
	if err := into.start(opened.file); err != nil {
		return err
	}
	rows := opened.scan(r, from.Size)
	rows.skipsDamage = r.spec.MaxBadRows > 0
	for budget > 0 {
		next, err := rows.next()
		if next == nil {
			return err
		}
		for _, span := range next.spans {
			if budget > 0 {
				budget -= len(next.record(span)) + 1
				into.add(next, span)
			}
		}
		next.recycle()
	}
	return nil
}

// start says that rows of this file follow.
func (in *inference) start(from *file) error {
	text, isText := textOf(from.form)
	if isText && text.Empty() {
		return nil
	}
	if in.first == nil {
		in.first = from
	}
	if _, firstIsText := textOf(in.first.form); isText != firstIsText {
		return fmt.Errorf("of %s and %s, one is text and the other holds TFRecords; give paths that match one kind",
			in.first.path, from.path)
	}
	if isText {
		if err := in.text.Start(text); err != nil {
			return &dataError{from.path, err}
		}
	}
	return nil
}

func (in *inference) add(from *block, span batch.Span) {
	var err error
	switch from.file.form {
	case recordForm{raw: true}:
	case recordForm{}:
		err = in.records.Add(from.record(span))
	default:
		in.text.Add(from.record(span))
	}
	in.bytes += len(from.record(span))
	if err == nil {
		in.rows++
	} else if in.fault == nil {
		in.fault = from.file.errorAt(span.Position, err)
	}
}

func (in *inference) requireRows() error {
	switch {
	case in.rows == 0 && in.fault != nil:
		return in.fault
	case in.first == nil:
		return errNoContent
	default:
		return nil
	}
}

var errNoContent = errors.New("the files are empty, so their features cannot be inferred")

func (in *inference) features(notices *notices) (features []batch.Feature, err error) {
	if err := in.requireRows(); err != nil {
		return nil, err
	}
	var remarks []string
	switch in.first.form {
	case recordForm{raw: true}:
		features = []batch.Feature{{Name: rawFeature, DType: batch.String}}
	case recordForm{}:
		features, err = in.records.Features()
	default:
		features, remarks, err = in.text.Features()
	}
	if err != nil {
		return nil, &dataError{in.first.path, err}
	}
	for _, remark := range remarks {
		notices.tell("inference", 10, in.first.path+": "+remark)
	}
	_, isText := textOf(in.first.form)
	features = withPartitions(features, in.partitions, isText)
	for _, column := range in.partitions {
		if column.Lacking != "" && slices.Contains(partitionKeys(features), column.Key) {
			notices.tell("partitions", 10,
				fmt.Sprintf("%s is in no %s=… folder, as other files are, so its rows have no value for %q",
					column.Lacking, column.Key, column.Key))
		}
	}
	return features, nil
}

// joinedFeature is the input's feature of that name or, in CSV without one, its whole row.
func (in *inference) joinedFeature(name string) ([]batch.Feature, error) {
	features, err := in.features(newNotices(func(string) {}))
	if err != nil {
		return nil, err
	}
	_, isText := textOf(in.first.form)
	isRaw := in.first.form == (recordForm{raw: true})
	isKey := slices.Contains(partitionKeys(features), name)
	for _, feature := range features {
		if feature.Name == name || isText && strings.EqualFold(feature.Name, name) || isRaw && !isKey {
			feature.Name = name
			return []batch.Feature{feature}, nil
		}
	}
	if !isText {
		return nil, &dataError{in.first.path, fmt.Errorf("its records have no feature %q", name)}
	}
	whole, err := in.text.Whole()
	whole.Name = name
	if err != nil {
		return nil, &dataError{in.first.path, err}
	}
	return []batch.Feature{whole}, nil
}
