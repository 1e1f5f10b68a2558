package scan

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// A boundFile is what a file's key=value folders give to one list of features.
type boundFile struct {
	partition.Binding
	features []batch.Feature
}

// findFolders sets a file's key=value folders. It adds the inferred keys that the file lacks, whose values are then
// missing.
func (in *Input) findFolders(f *File) (err error) {
	f.folders, err = in.Table.Folders(f.Path)
	if err != nil {
		return &DataError{f.Path, err}
	}
	f.folders = partition.WithKeys(f.folders, in.keys)
	return nil
}

// PartitionKeys returns the names of the features that were inferred from key=value folders.
func PartitionKeys(features []batch.Feature) (keys []string) {
	for i := range features {
		if features[i].Partition {
			keys = append(keys, features[i].Name)
		}
	}
	return keys
}

// described tells a binding which columns the file has itself.
func (f *File) described() partition.File {
	traits := f.Layout.Traits()
	described := partition.File{Folders: f.folders, IgnoresCase: traits.IgnoresCase}
	for _, named := range f.Layout.ByName() {
		described.Columns = append(described.Columns, named.Name)
	}
	if traits.IsRaw {
		described.Folders = slices.DeleteFunc(slices.Clone(f.folders), func(folder partition.Folder) bool {
			return folder.Key == RawFeature
		})
	}
	return described
}

func bind(features []batch.Feature, described partition.File) (binding partition.Binding) {
	for i := range features {
		binding.Add(i, &features[i], described)
	}
	return binding
}

// binding returns what the file's folders give to these features, or nil if they give nothing. The result is
// cached, since a shuffled batch has rows of many files.
func (f *File) binding(features []batch.Feature) *partition.Binding {
	if len(f.folders) == 0 && f.joined == nil {
		return nil
	}
	bound := f.bound.Load()
	if bound == nil || &bound.features[0] != &features[0] {
		bound = &boundFile{features: features}
		if f.joined == nil {
			bound.Binding = bind(features, f.described())
		}
		for i, input := range f.joined {
			if len(input.folders) > 0 {
				bound.Add(i, &features[i], input.described())
			}
		}
		f.bound.Store(bound)
	}
	if bound.IsEmpty() {
		return nil
	}
	return &bound.Binding
}

// marked returns the features with the columns marked that the file's folders give.
func (f *File) marked(features []batch.Feature) []batch.Feature {
	if len(f.folders) == 0 {
		return features
	}
	binding := bind(features, f.described())
	return binding.Mark(features)
}

// withoutFolders drops the features that come wholly from folders, so that a partition column has no say in which
// rows are blank.
func withoutFolders(features []batch.Feature, described partition.File) []batch.Feature {
	binding := bind(features, described)
	return slices.DeleteFunc(slices.Clone(binding.Mark(features)), func(feature batch.Feature) bool {
		return len(feature.Columns) > 0 && !slices.ContainsFunc(feature.Columns, func(column batch.Source) bool {
			return !column.IsPartition
		})
	})
}

// openPartition finds the layout of a file that may lack the columns which its folders give.
func openPartition(
	f *File, features []batch.Feature, open func([]batch.Feature) (format.Layout, error),
) (format.Layout, error) {
	described := partition.File{Folders: f.folders, IgnoresCase: true}
	if len(f.folders) == 0 {
		return open(features)
	}
	if binding := bind(features, described); binding.IsEmpty() {
		return open(features)
	}
	found, err := open(withoutFolders(features, described))
	if errors.Is(err, format.ErrShortHead) {
		return found, err
	}
	if err == nil && len(found.ByName()) > 0 {
		return found, nil
	}
	// The first row may name the partition keys too, and that alone may show it to be a header.
	withKeys, failure := open(features)
	if failure == nil && !withKeys.Traits().IsWholeRow || errors.Is(failure, format.ErrShortHead) {
		return withKeys, failure
	}
	return found, err
}

// adoptMissingKey handles a column that a file lacks. If other files get it from their folders, it becomes a
// missing value of this file, and the result is true. That takes a listing, which only the first such file pays
// for.
func (r *Reader) adoptMissingKey(ctx context.Context, f *OpenFile, from *Input, cause error) bool {
	missing, isMissing := errors.AsType[format.MissingError](cause)
	if !isMissing {
		return false
	}
	key := r.findKey(ctx, from, missing.Missing())
	if key == "" || slices.Contains(f.nullKeys, key) {
		return false
	}
	f.folders = partition.WithKeys(f.folders, []string{key})
	f.nullKeys = append(f.nullKeys, key)
	return true
}

// findKey returns the partition key of any file that a name stands for, or "".
func (r *Reader) findKey(ctx context.Context, from *Input, name string) string {
	isWanted := func(key string) bool { return strings.EqualFold(key, name) }
	if at := slices.IndexFunc(from.keys, isWanted); at >= 0 {
		return from.keys[at]
	}
	from.mu.Lock()
	defer from.mu.Unlock()
	if !from.isListed || r.Config.Watch && !slices.ContainsFunc(from.listedKeys, isWanted) {
		from.listedKeys = r.listKeys(ctx, from)
		from.isListed = true
	}
	if at := slices.IndexFunc(from.listedKeys, isWanted); at >= 0 {
		return from.listedKeys[at]
	}
	return ""
}

// listKeys returns the partition keys of all files. It returns none if it fails, since its caller has an error of
// its own to report.
func (r *Reader) listKeys(ctx context.Context, from *Input) (keys []string) {
	files, _ := r.listPresent(ctx, from)
	columns, _ := from.Table.Columns(PathsOf(files))
	for _, column := range columns {
		keys = append(keys, column.Key)
	}
	return keys
}

// PathsOf yields the path of each file.
func PathsOf(files unit.Sequence) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range files.Len() {
			if !yield(files.At(i).Path) {
				return
			}
		}
	}
}

// withNearestKey suggests a partition key, in the error for a name that the file lacks.
func (f *File) withNearestKey(cause error) error {
	var name string
	if missing, isMissing := errors.AsType[format.MissingError](cause); isMissing {
		name = missing.Missing()
	}
	var keys []string
	for _, folder := range f.folders {
		keys = append(keys, folder.Key)
	}
	if meant := spelling.Nearest(name, keys); meant != "" && meant != name {
		return fmt.Errorf("%w (did you mean %q, of the %s=… folders?)", cause, meant, meant)
	}
	return cause
}
