package kernel

// A Grammar says which numbers the columns of a row must hold. Its masks have a bit for each column.
type Grammar struct {
	masks [][columnRules]uint64
	// end is the column after the last that has a rule.
	end, columns int
}

// A ColumnRule is one thing that a Grammar asks of a column.
type ColumnRule int

// A column with any rule holds a number, unless it is empty.
const (
	// HoldsNumber alone takes up to 18 digits, with any minus sign, any fraction, and any exponent from -19 to 19.
	HoldsNumber ColumnRule = iota
	// HoldsInteger takes neither a fraction nor an exponent.
	HoldsInteger
	// HoldsShort takes up to 9 digits before the point.
	HoldsShort
	// HoldsAlways takes no empty cell.
	HoldsAlways
	columnRules
)

// Each of a Grammar's masks overlaps the next, so that it has all the cells that can start in one vector. The assembly
// relies on there being a byte of masks for each column.
const maskColumns = 32

// NewGrammar returns a grammar without rules.
func NewGrammar(columns int) *Grammar {
	return &Grammar{masks: make([][columnRules]uint64, columns/maskColumns+1), columns: columns}
}

// Add adds a rule for a column.
func (g *Grammar) Add(column int, rule ColumnRule) {
	g.end = max(g.end, column+1)
	for at := max(column/maskColumns-1, 0); at <= column/maskColumns; at++ {
		bit := uint64(1) << (column - at*maskColumns)
		g.masks[at][HoldsNumber] |= bit
		g.masks[at][rule] |= bit
	}
}

// Accepts says that a row has no quote, has as many cells as the grammar, and keeps its rules. That is several times
// faster than reading the numbers. It may decline a number of more than 27 bytes, and without AVX2 it declines all.
func (g *Grammar) Accepts(row []byte, marks Marks) (isAccepted, isASCII bool) {
	RequirePadding(row)
	return best.accepts(g, row, marks)
}
