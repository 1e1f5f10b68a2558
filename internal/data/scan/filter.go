package scan

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
	"github.com/treadle-ml/treadle/internal/data/partition"
)

// narrowFilter gives the source what the file's folders leave of its input's filter. A listing has no file that its
// folders rule out, but a null key can do so too. Such a file is opened as an empty one.
func (f *OpenFile) narrowFilter(from *Input, source *format.Source) (err error) {
	// The stand-in for a key says nothing yet, since the file may have that column itself.
	own := slices.DeleteFunc(slices.Clone(f.folders), func(folder partition.Folder) bool { return folder.Name == "" })
	left, keepsAny, err := from.Table.Narrow(partition.WithKeys(own, f.nullKeys))
	if err != nil {
		return &DataError{f.Path, err}
	}
	if from.isSampled && formats.IsColumnar(f.Format) {
		left = nil
	}
	source.Filter, f.hasRowFilter = left, len(left) > 0
	if !keepsAny {
		f.head, f.end, f.IsAsStored = nil, io.EOF, false
		source.Untranscoded, source.Stated = nil, ""
		f.Format, err = formats.Recognise(f.withHead(source))
	}
	return err
}

// checkNamedFolders refuses a filter that has gone by a folder whose value the file's own column takes the place of.
func (f *OpenFile) checkNamedFolders(from *Input) error {
	for _, folder := range f.folders {
		if folder.IsNamed && from.Table.Tests(folder.Key) && f.hasColumn(folder.Key) {
			return fmt.Errorf("filters names %q, which is both a column of this file and the key of a folder that "+
				"the path spells out, and the two may differ; to go by the folders, give the folder above %s as the "+
				"path, and to go by the rows, select them in your script", folder.Key, folder.Name)
		}
	}
	return nil
}

func (f *OpenFile) hasColumn(name string) bool {
	isWanted := func(own string) bool { return strings.EqualFold(own, name) }
	return f.HasBytes() && slices.ContainsFunc(append(newFileStart(f).Keys(), f.described().Columns...), isWanted)
}

// checkRowFilter refuses conditions that are left for a file which cannot apply them. It then drops the file's layout.
func (f *OpenFile) checkRowFilter(source *format.Source) error {
	if !f.hasRowFilter || f.IsTable() && !source.IsJoined {
		return nil
	}
	if !f.HasBytes() || f.Layout.Traits().IsEmpty {
		f.hasRowFilter = false
		return nil
	}
	where := "in " + f.Format.Naming().Title
	if source.IsJoined {
		where = "in joined inputs, whose rows must stay paired"
	}
	defer func() { f.Layout = nil }()
	refuse := func(column string) error {
		return fmt.Errorf("filters names %q, but this file is in no %s=… folder, "+
			"and only partition columns can be filtered %s", column, column, where)
	}
	for _, condition := range slices.Concat(source.Filter...) {
		if !f.hasColumn(condition.Column) {
			return missingKeyError{refuse(condition.Column), condition.Column}
		}
	}
	return fmt.Errorf("%w; select these rows in your script", refuse(source.Filter[0][0].Column))
}

// A missingKeyError is the [format.MissingError] for a column of a filter.
type missingKeyError struct {
	error
	column string
}

func (e missingKeyError) Missing() string { return e.column }
