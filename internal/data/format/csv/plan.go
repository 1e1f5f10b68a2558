package csv

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// A target is the element of a feature that a column fills.
type target struct{ column, feature, element int }

// A step reads a run of neighbouring columns into neighbouring elements of one feature.
type step struct {
	target
	count, width int
}

// A plan is the steps of a row, grouped by their dtype.
type plan struct{ groups []group }

type group struct {
	// dtype is 0 for steps of any type whose every cell needs a closer look.
	dtype batch.DType
	steps []step
	// Each integer or string has a route, and beside it its place among the steps.
	routes []kernel.Route
	cells  []stepCell
	// runs are the neighbouring columns of floats, whichever features read them.
	runs []run
	// With inferred features, isDoubtful picks the cells that a kernel may have changed. Unless the group
	// holds bools, they are only in text for which kernel.MayHoldCode is true.
	isDoubtful func(cell []byte) bool
	holdsBools bool
}

type stepCell struct{ step, offset int }

type run struct{ first, end int }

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
				column, err = names.find(source.Name)
			} else if column < 0 || column >= columns {
				err = fmt.Errorf(
					"there is no column %d: the rows have %d, counted from 0; if that is wrong, give delimiter=",
					column, columns)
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
			if source.Name == "" || source.IsPartition {
				continue
			}
			wanted++
			if len(names.loose[loosen(source.Name)]) > 0 {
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

func (e *MissingColumnError) Error() string {
	if e.header == nil {
		return fmt.Sprintf("column %q is asked for by name, but header=False; give columns=INDEX", e.Name)
	}
	if meant := spelling.Nearest(e.Name, e.header); meant != "" {
		return fmt.Sprintf("the first row names no column %q; did you mean %q?", e.Name, meant)
	}
	return fmt.Sprintf("the first row names no column %q (it starts %.40q); give columns= a name from the header or an index, or check delimiter= and skip_rows=",
		e.Name, e.header[:min(len(e.header), 8)])
}

// minSmallColumns keeps narrow tables from trying for rows of small integers, which gains them little.
const minSmallColumns = 8

// NewDecoder compiles features into a decoder for files of this form.
func (f Form) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	d := &decoder{Form: f, header: f.names(), index: newCellIndex(&f.dialect, f.columns), point: cmp.Or(f.decimal, '.')}
	targets, err := findTargets(features, d.header, f.columns)
	err = cmp.Or(err, f.checkLists(targets, features))
	if err != nil {
		return nil, err
	}
	distrustsNumbers, isAllPlainNumbers := f.hasNumberForNull(), true
	for _, wanted := range targets {
		feature := &features[wanted.feature]
		dtype := feature.DType
		if dtype == batch.String && f.hasNulls || distrustsNumbers || feature.Ragged {
			dtype = 0
		}
		d.add(wanted, feature, dtype)
		isAllPlainNumbers = isAllPlainNumbers && dtype != 0 && dtype != batch.String
	}
	for i := range d.groups {
		each := &d.groups[i]
		if f.isInferred {
			each.doubtCells()
			isAllPlainNumbers = isAllPlainNumbers && !each.holdsBools
		}
		switch each.dtype {
		case batch.Float32:
			d.floats = make([]float32, f.columns+kernel.Slack)
		case batch.Float64:
			d.doubles = make([]float64, f.columns+kernel.Slack)
		}
	}
	if isAllPlainNumbers && f.columns >= minSmallColumns && d.index.marks.Delimiter != 0 {
		d.small = make([]uint16, f.columns+kernel.Slack)
	}
	if d.isTable() {
		return &tableDecoder{decoder: d}, nil
	}
	return d, nil
}

// add takes targets in the order of their columns.
func (p *plan) add(wanted target, feature *batch.Feature, dtype batch.DType) {
	at := slices.IndexFunc(p.groups, func(g group) bool { return g.dtype == dtype })
	if at < 0 {
		at, p.groups = len(p.groups), append(p.groups, group{dtype: dtype})
	}
	p.groups[at].add(wanted, feature)
}

func (g *group) add(wanted target, feature *batch.Feature) {
	last := len(g.steps) - 1
	if last < 0 || wanted != (target{
		g.steps[last].column + g.steps[last].count, g.steps[last].feature, g.steps[last].element + g.steps[last].count,
	}) {
		g.steps, last = append(g.steps, step{target: wanted, width: feature.Width()}), last+1
	}
	switch end := len(g.runs) - 1; {
	case g.dtype.IsFloat() && end >= 0 && g.runs[end].end >= wanted.column:
		g.runs[end].end = wanted.column + 1
	case g.dtype.IsFloat():
		g.runs = append(g.runs, run{wanted.column, wanted.column + 1})
	case g.dtype != 0:
		g.routes, g.cells = append(g.routes, newRoute(wanted, feature)),
			append(g.cells, stepCell{last, g.steps[last].count})
	}
	g.steps[last].count++
}

func newRoute(wanted target, feature *batch.Feature) kernel.Route {
	route := kernel.Route{Column: uint32(wanted.column)}
	var fallback []byte
	if len(feature.Default) > 0 {
		fallback = feature.Default[wanted.element%len(feature.Default)]
	}
	if feature.DType == batch.String {
		route.Size = uint32(min(len(fallback), 1))
		return route
	}
	var gap *int64
	if word := append(slices.Clip(fallback), make([]byte, 8)...); feature.DType == batch.Int32 && fallback != nil {
		gap = new(int64(int32(binary.LittleEndian.Uint32(word))))
	} else if fallback != nil {
		gap = new(int64(binary.LittleEndian.Uint64(word)))
	}
	least, greatest := feature.DType.Range()
	route.Size = uint32(feature.DType.Size())
	route.Accept(least, greatest, gap)
	return route
}
