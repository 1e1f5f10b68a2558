package plan

import (
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A line is files laid end to end, and divided into cells of equal length: one for each lane of each split.
//
//	files   │ a │     b     │c│d│        e        │
//	cells   ├───────┼───────┼───────┼───────┼─────┤
//	edges   │   │           │   │   ╎       ╎     │     e is seekable, and b is not
//
// A cell's edge moves to the nearest place where a cut is cheap: between files, or anywhere in a large seekable file.
// Any other file is cut only where one share ends and the next begins.
type line struct {
	files  *unit.Listing
	layout Layout
	// order has the numbers of the files, and starts has where each begins and where the last ends.
	order  []uint32
	starts []int64
	lanes  int
	cell   int64
}

// scatteredFileBytes lengthens each file of a scattered layout, since opening one costs about as much as reading that.
const scatteredFileBytes = 4 << 10

func newLine(files *unit.Listing, layout Layout, order []uint32, lanes int) *line {
	l := &line{files: files, layout: layout, order: order, starts: make([]int64, 1, len(order)+1), lanes: lanes}
	for _, number := range order {
		length := max(files.Size(int(number)), 1)
		switch {
		case files.Codec(int(number)) != 0:
			length *= unit.Inflation
		case layout.Method == Scattered:
			length += scatteredFileBytes
		}
		l.starts = append(l.starts, l.length()+length)
	}
	cells := int64(layout.Splits * lanes)
	l.cell = (l.length() + cells - 1) / cells
	return l
}

func (l *line) length() int64 { return l.starts[len(l.starts)-1] }

// fileAt returns the index of the file that a point of the line lies in.
func (l *line) fileAt(point int64) int {
	next, _ := slices.BinarySearch(l.starts, point+1)
	return next - 1
}

func (l *line) isSeekable(index int) bool {
	return l.layout.IsSeekable && l.files.Codec(int(l.order[index])) == 0
}

// isCutEverywhere says that every edge in a file stays where it is.
func (l *line) isCutEverywhere(index int) bool {
	return l.isSeekable(index) && l.starts[index+1]-l.starts[index] > l.cell+l.cell/4
}

// edge returns where a cell begins.
func (l *line) edge(cell int) int64 {
	point := int64(cell) * l.cell
	if point >= l.length() {
		return l.length()
	}
	index := l.fileAt(point)
	if l.isCutEverywhere(index) {
		return point
	}
	start, end := l.starts[index], l.starts[index+1]
	before, after := start, end
	share := l.cell * int64(l.layout.Splits*l.lanes/l.layout.Shares)
	if l.layout.Method == Dealt && (l.layout.IsExact || end-start > share+share/4) {
		sliver := share / 200 // that is not worth reading all of a file for
		isCut := func(at int64) bool { return start+sliver < at && at < end-sliver }
		if cut := point / share * share; isCut(cut) {
			before = cut
		}
		if cut := (point/share + 1) * share; isCut(cut) {
			after = cut
		}
	}
	if point-before <= after-point {
		return before
	}
	return after
}

// unitsOf returns a cell's units, and the numbers of their files.
func (l *line) unitsOf(cell int) (units []unit.Unit, numbers []uint32) {
	from, to := l.edge(cell), l.edge(cell+1)
	for index := l.fileAt(from); from < to && l.starts[index] < to; index++ {
		start, end := l.starts[index], l.starts[index+1]
		if part, hasRows := l.partOf(index, max(from, start)-start, min(to, end)-start); hasRows {
			units, numbers = append(units, part), append(numbers, l.order[index])
		}
	}
	return units, numbers
}

// partOf returns the unit of what lies between two points of a file.
func (l *line) partOf(index int, from, to int64) (part unit.Unit, hasRows bool) {
	part = l.files.At(int(l.order[index]))
	length := l.starts[index+1] - l.starts[index]
	switch {
	case from == 0 && to == length:
		return part, true
	case !l.isSeekable(index):
		part.Phase = phaseOf(int(l.order[index]))
		part.Stripe, hasRows = unit.Stripe{}.Part(float64(from)/float64(length), float64(to)/float64(length))
		return part, hasRows
	}
	part.Range = unit.Range{From: from}
	if to < part.Size {
		part.Range.To = to
	}
	if l.isCutEverywhere(index) {
		part.Range.Stride = l.cell
	}
	return part, from < part.Size
}
