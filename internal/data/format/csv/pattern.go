package csv

import "github.com/treadle-ml/treadle/internal/data/kernel"

const (
	// maxPatternColumns bounds the memory of a pattern.
	maxPatternColumns = 4 << 10
	// A row that has the pattern earns one credit, and another costs more, since its time is wasted. Without credit,
	// a pattern is learnt anew after a pause.
	firstCredit, mostCredit, missCost = 4, 64, 2
	patternPause                      = 4 << 10
)

// A patternReader reads rows of floats that were all printed in the same way, as numpy.savetxt does.
type patternReader struct {
	pattern       kernel.RowPattern
	credit, pause int
}

// mayHavePattern says whether a patternReader is worth trying.
func (d *decoder) mayHavePattern() bool {
	return d.floats != nil && minSmallColumns <= d.Columns && d.Columns <= maxPatternColumns &&
		d.index.marks.Delimiter != 0
}

// read indexes a row and reads all its cells into floats, unless it declines the row.
func (r *patternReader) read(record []byte, index *cellIndex, floats []float32) (hasDeclined, isTaken bool) {
	if r.credit <= 0 {
		return false, false
	}
	hasDeclined, isTaken = r.pattern.Read(record, index.places[1:], floats)
	if !isTaken {
		r.credit -= missCost
		return false, false
	}
	r.credit = min(r.credit+1, mostCredit)
	columns := len(index.separate.Ends)
	index.Before, index.Ends = index.places[:columns], index.places[1:columns+1]
	index.isASCII, index.isVerbatim = true, true
	return hasDeclined, true
}

// learn is given each row that has been indexed in the usual way.
func (r *patternReader) learn(record []byte, index *cellIndex, point byte) {
	if r.credit > 0 {
		return
	}
	r.pause--
	if r.pause > 0 {
		return
	}
	r.pause = patternPause
	if index.liesPlainly() && r.pattern.Learn(record, index.Cells, point) {
		r.credit = firstCredit
	}
}
