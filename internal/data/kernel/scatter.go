package kernel

import "unsafe"

// The kernels here take the cells of one row that each go to a column of their own. They have one version in assembly,
// for every CPU with AVX2. Gaps and signs come at random, so it does not branch on them.

// A Route says where one cell goes in each row of a batch.
type Route struct {
	// Out is the place in row 0, and Stride the bytes from one row to the next.
	Out    unsafe.Pointer
	Stride int64
	Column uint32
	// Size is the bytes of an integer. For a string it is the least length that is taken.
	Size uint32
	// gap is what an empty cell gives, and least and span bound what is taken.
	gap, least, span int64
}

// reach limits a route's range. It is far beyond any short integer, and far enough within int64 that noGap, which marks
// a route without a value for empty cells, is always out of range.
const reach, noGap = 1 << 60, 1 << 62

// Accept sets the integers that the route takes, and the one for an empty cell, if there is one.
func (r *Route) Accept(least, greatest int64, gap *int64) {
	r.gap, r.least = noGap, max(least, -reach)
	r.span = min(greatest, reach) - r.least
	if gap != nil && -reach <= *gap && *gap <= reach {
		r.gap = *gap
	}
}

// ShortGap is the integer for an empty cell, as IntegerColumn takes it.
func (r *Route) ShortGap() int32 {
	if int64(int32(r.gap)) != r.gap {
		return Declined
	}
	return int32(r.gap)
}

func (r *Route) place(row int) unsafe.Pointer { return unsafe.Add(r.Out, r.Stride*int64(row)) }

// Integers stores cells of up to eight digits, which may be negative. It returns how many routes it has served before
// the first whose cell it declines. The caller must have checked the columns and the row.
func Integers(text []byte, cells Cells, routes []Route, row int) int {
	return best.integers(text, &cells, routes, row)
}

// MaxShortString is the longest string that Strings takes.
const MaxShortString = 22

// Strings is like Integers, but stores TensorFlow's short strings. Each has 24 bytes: the size times four, the text, a
// zero, and then anything.
func Strings(text []byte, cells Cells, routes []Route, row int) int {
	return best.strings(text, &cells, routes, row)
}

func integersPortable(text []byte, cells *Cells, routes []Route, row int) int {
	for i := range routes {
		route := &routes[i]
		cell := text[cells.Before[route.Column]+1 : cells.Ends[route.Column]]
		value, ok := Integer(cell)
		if len(cell) == 0 {
			value, ok = route.gap, true
		}
		if !ok || len(cell)-signOf(cell) > 8 || uint64(value-route.least) > uint64(route.span) {
			return i
		}
		switch route.Size {
		case 8:
			*(*int64)(route.place(row)) = value
		case 4:
			*(*int32)(route.place(row)) = int32(value)
		default:
			*(*uint8)(route.place(row)) = uint8(value)
		}
	}
	return len(routes)
}

func stringsPortable(text []byte, cells *Cells, routes []Route, row int) int {
	for i := range routes {
		route := &routes[i]
		start := cells.Before[route.Column] + 1
		size := cells.Ends[route.Column] - start
		if size < route.Size || size > MaxShortString {
			return i
		}
		storeShortString((*[24]byte)(route.place(row)), text, start, size)
	}
	return len(routes)
}
