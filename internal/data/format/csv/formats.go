package csv

import (
	"strings"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

const (
	// maxFormattedColumns bounds the memory of a row's formats.
	maxFormattedColumns = 4 << 10
	// A row that has the formats earns one credit, and another costs more, since its time is wasted. Without credit,
	// they are learnt again after a pause.
	firstCredit, mostCredit, missCost = 4, 64, 2
	formatsPause                      = 4 << 10
)

// A formattedReader reads rows of floats that were all printed in the same way, as numpy.savetxt does.
type formattedReader struct {
	formats       kernel.RowFormats
	credit, pause int
}

// mayBeFormatted says whether a formattedReader would be right and worth trying.
func (d *decoder) mayBeFormatted() bool {
	marks := d.index.marks
	special := string([]byte{marks.Delimiter, marks.OtherDelimiter, marks.Quote, d.Escape})
	return d.floats != nil && minSmallColumns <= d.Columns && d.Columns <= maxFormattedColumns &&
		marks.Delimiter != 0 && !strings.ContainsAny(special, "+-.eE")
}

// read indexes a row and reads all its cells into floats, unless it declines the row.
func (r *formattedReader) read(record []byte, index *cellIndex, floats []float32) (hasDeclined, isTaken bool) {
	if r.credit <= 0 {
		return false, false
	}
	hasDeclined, isTaken = r.formats.Read(record, index.places[1:], floats)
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
func (r *formattedReader) learn(record []byte, index *cellIndex, point byte) {
	if r.credit > 0 {
		return
	}
	if r.pause--; r.pause > 0 {
		return
	}
	r.pause = formatsPause
	if index.liesPlainly() && r.formats.Learn(record, index.Cells, point) {
		r.credit = firstCredit
	}
}
