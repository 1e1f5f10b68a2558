package csv

import "bytes"

// quotedRowsChecked is how many rows with quotes are split into cells to judge a boundary. A reading that has the
// quotes the wrong way round fails at the first, unless cells both start and end with delimiters.
const quotedRowsChecked = 8

// HasRecordBoundaries says that a line end can be inside a row only between quotes.
func (f Format) HasRecordBoundaries() bool { return f.Escape == NoByte && f.Blanks.SkipsEmptyLines }

// FindBoundary finds the first place after a line end in data. A row starts there, unless the line end is quoted.
func (f Format) FindBoundary(data []byte) (at int, found bool) {
	end := bytes.IndexAny(data, "\r\n")
	if end < 0 {
		return 0, false
	}
	return AfterLineEnd(data, end), true
}

// StartOf returns where a record's line starts, which is before any spaces that its span leaves out.
func (f Format) StartOf(data []byte, start int) int {
	for f.AllDelimiters == AnySpaces && start > 0 && !isLineEnd(data[start-1]) {
		start--
	}
	return start
}

// ConfirmBoundary judges the first probe bytes after a line end. It reads them twice: as rows, and as the rest of a
// quoted cell. If just one reading is well formed, it returns where the first row starts.
//
// Among well-formed rows, it can be wrong only inside a cell that outlasts the probe, and whose lines are like rows.
func (f Format) ConfirmBoundary(data []byte, final bool, probe int) (at int, isSure, needsMore bool) {
	switch {
	case f.Escape != NoByte:
		return 0, false, false
	case f.Quote == NoByte:
		return 0, true, false
	case f.Columns < 2: // any line of a quoted text would pass for a row
		return 0, false, false
	case len(data) < probe && !final:
		return 0, false, true
	}
	final = final && len(data) < probe
	data = data[:min(len(data), probe)]
	areRows := f.areRows(data, final)
	if bytes.IndexByte(data, f.Quote) < 0 {
		return 0, areRows, false
	}
	if end, isRestOfRow := f.endOfQuotedRow(data, final); isRestOfRow {
		// A stray quote looks like a closing one. So the lines that are passed over must not be rows themselves.
		return end, !areRows && f.areRows(data[end:], final) && !f.hasWholeLine(data[:end]), false
	}
	return 0, areRows, false
}

// areRows says that text is rows with the right number of cells, and with quotes only around cells.
func (f Format) areRows(text []byte, final bool) bool {
	spans, consumed, err := f.NewFramerAt(0).Frame(text, final, nil)
	if err != nil || !final && consumed < len(text)/2 {
		return false
	}
	quoted := 0
	for _, span := range spans {
		row := text[span.Start:span.End]
		if f.AllDelimiters == "" && bytes.IndexByte(row, f.Quote) < 0 {
			if bytes.Count(row, []byte{f.Delimiter}) != f.Columns-1 {
				return false
			}
			continue
		}
		if cells, hasStrayQuote, _ := f.SplitRow(row); hasStrayQuote || len(cells) != f.Columns {
			return false
		}
		if bytes.IndexByte(row, f.Quote) >= 0 {
			quoted++
		}
		if quoted == quotedRowsChecked {
			break
		}
	}
	return true
}

// endOfQuotedRow takes text for the rest of a quoted cell, and returns where the next row then starts.
func (f Format) endOfQuotedRow(text []byte, final bool) (next int, isWellFormed bool) {
	reopened := append([]byte{f.Quote}, text...)
	end, closed := f.scanRow(reopened, 0)
	if !closed || !final && end >= len(reopened)-1 {
		return 0, false
	}
	cells, hasStrayQuote, err := f.SplitRow(reopened[:end])
	return AfterLineEnd(reopened, end) - 1, err == nil && !hasStrayQuote && len(cells) <= f.Columns
}

// MayPassOver says that ConfirmBoundary could take a row at the start of its data for the rest of a quoted cell.
func (f Format) MayPassOver(row []byte) bool {
	return f.Quote != NoByte && (bytes.ContainsAny(row, "\r\n") || !f.hasWholeLine(row))
}

func (f Format) hasWholeLine(text []byte) bool {
	for line := range bytes.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' || c == '\r' }) {
		if f.AllDelimiters == AnySpaces {
			line = line[leadingSpaces(line):]
		}
		if cells, _, _ := f.SplitRow(line); len(cells) == f.Columns {
			return true
		}
	}
	return false
}
