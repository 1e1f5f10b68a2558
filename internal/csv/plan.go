package csv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/treadle-ml/treadle/internal/batch"
)

// A target is the element of a feature that a column fills.
type target struct{ column, feature, element int }

// A step reads a run of neighbouring columns into neighbouring elements of one feature.
type step struct {
	target
	count int
	width int
	// scanner is the dtype, or 0 where the scanners must not be used.
	scanner batch.DType
	// limit is the largest integer that the dtype holds.
	limit uint64
}

func sourcesOf(feature *batch.Feature) []batch.Source {
	if len(feature.Columns) == 0 {
		return []batch.Source{{Name: feature.Name}}
	}
	return feature.Columns
}

// findTargets returns what each wanted column fills, in the order of the columns.
func findTargets(features []batch.Feature, header []string, columns int) ([]target, error) {
	names := indexNames(header)
	var targets []target
	for i := range features {
		feature := &features[i]
		sources := sourcesOf(feature)
		if feature.Ragged {
			return nil, fmt.Errorf("feature %q has a variable length, but CSV rows have a fixed one; give it a shape", feature.Name)
		}
		if len(sources) != feature.Width() {
			return nil, fmt.Errorf("feature %q has shape %v, so it needs %d columns, but columns= names %d",
				feature.Name, feature.Shape, feature.Width(), len(sources))
		}
		for element, source := range sources {
			column, err := source.Index, error(nil)
			if source.Name != "" {
				column, err = names.find(source.Name)
			} else if column < 0 || column >= columns {
				err = fmt.Errorf("there is no column %d: the rows have %d, counted from 0; if that is wrong, give delimiter=", column, columns)
			}
			if err != nil {
				return nil, fmt.Errorf("feature %q: %w", feature.Name, err)
			}
			targets = append(targets, target{column, i, element})
		}
	}
	slices.SortStableFunc(targets, func(a, b target) int { return cmp.Compare(a.column, b.column) })
	return targets, nil
}

func numberColumns(targets []target, features []batch.Feature) map[int]bool {
	columns := map[int]bool{}
	for _, wanted := range targets {
		if features[wanted.feature].DType != batch.String {
			columns[wanted.column] = true
		}
	}
	return columns
}

// countNames says how many columns the features ask for by name, and how many of them header has.
func countNames(features []batch.Feature, header []string) (found, wanted int) {
	names := indexNames(header)
	for i := range features {
		for _, source := range sourcesOf(&features[i]) {
			if source.Name == "" {
				continue
			}
			if wanted++; len(names.loose[loosen(source.Name)]) > 0 {
				found++
			}
		}
	}
	return found, wanted
}

type nameIndex struct {
	header       []string
	exact, loose map[string][]int
}

func indexNames(header []string) nameIndex {
	index := nameIndex{header, map[string][]int{}, map[string][]int{}}
	for column, name := range header {
		index.exact[name] = append(index.exact[name], column)
		index.loose[loosen(name)] = append(index.loose[loosen(name)], column)
	}
	return index
}

// loosen also joins the accents that macOS stores apart.
func loosen(name string) string {
	return norm.NFC.String(strings.ToLower(strings.Join(strings.Fields(name), " ")))
}

func (n nameIndex) find(name string) (int, error) {
	columns := n.exact[name]
	if len(columns) == 0 {
		columns = n.loose[loosen(name)]
	}
	switch {
	case len(columns) == 1:
		return columns[0], nil
	case len(columns) > 1:
		return 0, fmt.Errorf("columns %d and %d are both named %q; pick one with columns=INDEX", columns[0], columns[1], name)
	case n.header == nil:
		return 0, fmt.Errorf("column %q is asked for by name, but header=False; give columns=INDEX", name)
	default:
		return 0, fmt.Errorf("the first row names no column %q (it starts %.40q); give columns= a name from the header or an index, or check delimiter= and skip_rows=",
			name, n.header[:min(len(n.header), 8)])
	}
}

// NewDecoder compiles features into a decoder for files of this form.
func (f Form) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	decoder := &decoder{Form: f, header: f.names(), point: cmp.Or(f.decimal, '.')}
	if f.decimal == ',' && f.splitsAtCommas() {
		decoder.point = none
	}
	scans := !f.hasNumberForNull()
	targets, err := findTargets(features, decoder.header, f.columns)
	if err != nil {
		return nil, err
	}
	for i, wanted := range targets {
		// A column that is read twice stands alone, so that the decoder can go back to its start.
		readAgain := i+1 < len(targets) && targets[i+1].column == wanted.column
		if i > 0 && !readAgain {
			last := &decoder.steps[len(decoder.steps)-1]
			if wanted == (target{last.column + last.count, last.feature, last.element + last.count}) {
				last.count++
				continue
			}
		}
		feature := &features[wanted.feature]
		_, limit := feature.DType.Range()
		next := step{target: wanted, count: 1, width: feature.Width(), limit: uint64(limit)}
		if scans {
			next.scanner = feature.DType
		}
		decoder.steps = append(decoder.steps, next)
		decoder.readsText = decoder.readsText || feature.DType == batch.String && f.charset != rawCharset
	}
	return decoder, nil
}
