package csv

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// A Target is the element of a feature that a column fills.
type Target struct{ Column, Feature, Element int }

// SourcesOf returns the columns that a feature reads. By default that is the one of its own name.
func SourcesOf(feature *batch.Feature) []batch.Source {
	if len(feature.Columns) == 0 {
		return []batch.Source{{Name: feature.Name}}
	}
	return feature.Columns
}

// FindTargets returns what each wanted column fills, in the order of the columns.
func FindTargets(features []batch.Feature, header []string, columns int) ([]Target, error) {
	names := IndexNames(header)
	var targets []Target
	for i := range features {
		feature := &features[i]
		sources := SourcesOf(feature)
		if len(sources) == 1 && sources[0].IsPartition {
			continue
		}
		if feature.Nested || feature.Ragged && len(feature.Shape) > 0 {
			return nil, fmt.Errorf("feature %q has a variable length, but CSV rows have a fixed one; give it a shape",
				feature.Name)
		}
		if len(sources) != feature.Width() {
			return nil, fmt.Errorf("feature %q has shape %v, so it needs %d columns, but columns= names %d",
				feature.Name, feature.Shape, feature.Width(), len(sources))
		}
		for element, source := range sources {
			if source.IsPartition {
				continue
			}
			column, err := source.Index, error(nil)
			if source.Name != "" {
				column, err = names.Find(source.Name)
			} else if column < 0 || column >= columns {
				err = fmt.Errorf(
					"there is no column %d: the rows have %d, counted from 0; if that is wrong, give delimiter=",
					column, columns)
			}
			if err != nil {
				return nil, fmt.Errorf("feature %q: %w", feature.Name, err)
			}
			targets = append(targets, Target{column, i, element})
		}
	}
	slices.SortStableFunc(targets, func(a, b Target) int { return cmp.Compare(a.Column, b.Column) })
	return targets, nil
}

// NumberColumns returns the set of columns that are read as anything but strings.
func NumberColumns(targets []Target, features []batch.Feature) map[int]bool {
	columns := map[int]bool{}
	for _, wanted := range targets {
		if features[wanted.Feature].DType != batch.String {
			columns[wanted.Column] = true
		}
	}
	return columns
}

// A NameIndex finds a header's columns by name.
type NameIndex struct {
	format.NameIndex
	header []string
}

// IndexNames indexes a header, which may be nil.
func IndexNames(header []string) NameIndex { return NameIndex{format.IndexNames(header), header} }

// Find returns the one column of this name.
func (n NameIndex) Find(name string) (int, error) {
	columns := n.Matches(name)
	switch {
	case len(columns) == 1:
		return columns[0], nil
	case len(columns) > 1:
		return 0, fmt.Errorf("columns %d and %d are both named %q; pick one with columns=INDEX",
			columns[0], columns[1], name)
	default:
		return 0, &MissingColumnError{Name: name, header: n.header}
	}
}

// A MissingColumnError is a name that the header lacks.
type MissingColumnError struct {
	Name   string
	header []string
}

// Missing returns the column's name.
func (e *MissingColumnError) Missing() string { return e.Name }

func (e *MissingColumnError) Error() string {
	if e.header == nil {
		return fmt.Sprintf("column %q is asked for by name, but header=False; give columns=INDEX", e.Name)
	}
	if meant := spelling.Nearest(e.Name, e.header); meant != "" {
		return fmt.Sprintf("the first row names no column %q; did you mean %q?", e.Name, meant)
	}
	return fmt.Sprintf("the first row names no column %q (it starts %.40q); "+
		"give columns= a name from the header or an index, or check delimiter= and skip_rows=",
		e.Name, e.header[:min(len(e.header), 8)])
}

// DescribeColumn names a column in a message.
func DescribeColumn(header []string, column int) string {
	if column < len(header) {
		return fmt.Sprintf("column %d (%.40q)", column, header[column])
	}
	return fmt.Sprintf("column %d", column)
}
