package csv

import (
	"errors"
	"slices"
)

// A table is a reading from its header or first row on, without any title.
type table struct {
	reading
	width     int
	hasHeader bool
	// doubt is why it cannot be told where the rows start.
	doubt error
}

func (t table) body() []sampleRow {
	if t.hasHeader {
		return t.rows[1:]
	}
	return t.rows
}

// firstError says why a table has no width. It is nil for an empty file.
func (t table) firstError() error {
	if len(t.rows) > 0 {
		return &LineError{t.rows[0].line, t.rows[0].err}
	}
	return t.err
}

var errTitleInDoubt = errors.New("this looks like the header, but the lines above could be a title or data; give skip_rows= the number of lines to skip")

func (s *sniffer) findTable(rows reading) table {
	found := table{reading: rows}
	if found.width, _ = usualWidth(rows.rows); found.width == 0 {
		return found
	}
	top := 0
	if s.SkipRows == nil && !s.saysHeader(false) {
		if top, found.doubt = s.findHeaderBelowTitle(rows.rows); found.doubt != nil {
			found.doubt = &LineError{rows.rows[top].line, found.doubt}
		}
		found.rows = rows.rows[top:]
	}
	switch {
	case s.Header != nil:
		found.hasHeader = *s.Header
	case top > 0 || s.goesByName():
		found.hasHeader = true
	case len(found.rows[0].cells) == found.width || len(found.rows[0].cells) > 1 && s.isAllWords(found.rows[0].cells):
		found.hasHeader, found.doubt = s.startsWithHeader(found.rows)
	}
	if found.hasHeader {
		found.width = len(found.rows[0].cells)
	}
	return found
}

// findHeaderBelowTitle returns 0 if there is no title. A title counts as one only above a header:
// above data it could as well be a bad row.
func (s *sniffer) findHeaderBelowTitle(rows []sampleRow) (int, error) {
	if s.goesByName() {
		return s.findNamedHeader(rows)
	}
	thickest := 0
	for top := 1; top < len(rows); top++ {
		above, header := rows[:top], rows[top]
		thickest = max(thickest, rows[top-1].filled())
		width := len(header.cells)
		below := cellsOf(rows[top+1:], width)
		if width < 2 || 2*len(below) < len(rows)-top-1 || header.filled() < thickest || header.filled() == thickest && !header.afterBlank ||
			!s.isAllWords(header.cells) {
			continue
		}
		numbers := s.numberColumnsOf(header.cells, below)
		if slices.ContainsFunc(above, func(row sampleRow) bool { return s.couldBeData(row, header, numbers) }) {
			break
		}
		isPadded := slices.ContainsFunc(above, func(row sampleRow) bool { return len(row.cells) == width })
		switch {
		case s.namesNumbers(header.cells, numbers), s.saysHeader(true) && !isPadded:
			return top, nil
		case s.saysHeader(true) && thickest == 1 && rows[0].filled() == 1 && rows[0].cells[0] != "":
			return top, errTitleInDoubt
		}
	}
	return 0, nil
}

// findNamedHeader picks the first row that has the most of the wanted names.
func (s *sniffer) findNamedHeader(rows []sampleRow) (top int, _ error) {
	most := 0
	for i, row := range rows {
		found, wanted := countNames(s.features, s.namesIn(row))
		if found > most {
			top, most = i, found
		}
		if found == wanted {
			break
		}
	}
	if top == 0 {
		return 0, nil
	}
	header := rows[top]
	numbers := s.numberColumnsOf(s.namesIn(header), cellsOf(rows[top+1:], len(header.cells)))
	if slices.ContainsFunc(rows[:top], func(row sampleRow) bool { return s.couldBeData(row, header, numbers) }) {
		return top, errTitleInDoubt
	}
	return top, nil
}

func (s *sniffer) couldBeData(row, header sampleRow, numbers map[int]bool) bool {
	if len(row.cells) != len(header.cells) {
		return false
	}
	hasNumber := false
	for column := range numbers {
		kind := s.kindOf(row.cells[column])
		if hasNumber = hasNumber || kind == numberCell; kind == wordCell {
			return false
		}
	}
	return hasNumber || row.filled() >= header.filled()
}
