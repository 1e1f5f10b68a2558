package csv

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A step reads a run of neighbouring columns into neighbouring elements of one feature.
type step struct {
	Target
	count, width int
}

// stepGroups are the steps that decode a row, grouped by their dtype.
type stepGroups struct{ groups []group }

// A group is the steps of one dtype, which one loop decodes.
type group struct {
	// dtype is 0 for steps of any dtype whose cells must all go through the general code.
	dtype batch.DType
	steps []step
	// Each integer or string cell has a route for the kernel. cells[i] is the place among the steps of routes[i].
	routes []kernel.Route
	cells  []stepCell
	// runs are the neighbouring columns of floats, whichever features read them.
	runs []run
	// With inferred features, needsRecheck picks the cells that a kernel may have changed. Unless the group holds
	// bools, such cells occur only in text for which kernel.MayHoldCode is true.
	needsRecheck func(cell []byte) bool
	holdsBools   bool
}

type stepCell struct{ step, offset int }

type run struct{ first, end int }

// minSmallColumns is the narrowest table for which decodeSmall is tried. It gains little on fewer columns.
const minSmallColumns = 8

// NewDecoder compiles features into a decoder for files of this format.
func (f Format) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	d := &decoder{
		Format: f,
		header: f.Names(),
		index:  newCellIndex(&f.Dialect, f.Columns),
		point:  cmp.Or(f.DecimalMark, '.'),
	}
	targets, err := FindTargets(features, d.header, f.Columns)
	err = cmp.Or(err, f.CheckLists(targets, features))
	if err != nil {
		return nil, err
	}
	d.grammar = f.newGrammar(targets, features)
	distrustsNumbers := f.hasNumberForNull()
	isAllPlainNumbers := true
	for _, wanted := range targets {
		feature := &features[wanted.Feature]
		dtype := feature.DType
		if dtype == batch.String && f.HasNulls || distrustsNumbers || feature.Ragged {
			dtype = 0
		}
		d.add(wanted, feature, dtype)
		isAllPlainNumbers = isAllPlainNumbers && dtype != 0 && dtype != batch.String
	}
	for i := range d.groups {
		each := &d.groups[i]
		if f.IsInferred {
			each.setRecheck()
			isAllPlainNumbers = isAllPlainNumbers && !each.holdsBools
		}
		switch each.dtype {
		case batch.Float32:
			d.floats = make([]float32, f.Columns+kernel.Slack)
		case batch.Float64:
			d.doubles = make([]float64, f.Columns+kernel.Slack)
		}
	}
	if isAllPlainNumbers && f.Columns >= minSmallColumns && d.index.marks.Delimiter != 0 {
		d.small = make([]uint16, f.Columns+kernel.Slack)
	}
	if d.mayHavePattern() {
		d.patterned = &patternReader{}
	}
	if d.isTable() {
		return newTableDecoder(d, features), nil
	}
	return d, nil
}

// add must be given the targets in the order of their columns.
func (p *stepGroups) add(wanted Target, feature *batch.Feature, dtype batch.DType) {
	at := slices.IndexFunc(p.groups, func(g group) bool { return g.dtype == dtype })
	if at < 0 {
		at = len(p.groups)
		p.groups = append(p.groups, group{dtype: dtype})
	}
	p.groups[at].add(wanted, feature)
}

// isFollowedBy says whether a target is the next column, and the next element, after the step's last.
func (s *step) isFollowedBy(next Target) bool {
	return next == Target{Column: s.Column + s.count, Feature: s.Feature, Element: s.Element + s.count}
}

func (g *group) add(wanted Target, feature *batch.Feature) {
	last := len(g.steps) - 1
	if last < 0 || !g.steps[last].isFollowedBy(wanted) {
		g.steps = append(g.steps, step{Target: wanted, width: feature.Width()})
		last++
	}
	switch end := len(g.runs) - 1; {
	case g.dtype.IsFloat() && end >= 0 && g.runs[end].end >= wanted.Column:
		g.runs[end].end = wanted.Column + 1
	case g.dtype.IsFloat():
		g.runs = append(g.runs, run{wanted.Column, wanted.Column + 1})
	case g.dtype != 0:
		g.routes = append(g.routes, newRoute(wanted, feature))
		g.cells = append(g.cells, stepCell{last, g.steps[last].count})
	}
	g.steps[last].count++
}

func newRoute(wanted Target, feature *batch.Feature) kernel.Route {
	route := kernel.Route{Column: uint32(wanted.Column)}
	var fallback []byte
	if len(feature.Default) > 0 {
		fallback = feature.Default[wanted.Element%len(feature.Default)]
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
