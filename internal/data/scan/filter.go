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
	source.Filter, f.hasRowFilter = left, len(left) > 0
	if !keepsAny {
		f.head, f.end, f.IsAsStored = nil, io.EOF, false
		source.Untranscoded, source.Stated = nil, ""
		f.Format, err = formats.Recognise(f.withHead(source))
	}
	return err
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
	columns := append(newFileStart(f).Keys(), f.described().Columns...)
	f.Layout = nil
	refuse := func(column string) error {
		return fmt.Errorf("filters names %q, but this file is in no %s=… folder, "+
			"and only partition columns can be filtered %s", column, column, where)
	}
	for _, condition := range slices.Concat(source.Filter...) {
		if !slices.ContainsFunc(columns, func(own string) bool { return strings.EqualFold(own, condition.Column) }) {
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
