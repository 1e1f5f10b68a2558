package detect

import (
	"errors"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// A table is a parsedSample from its header or first row on, without any title.
type table struct {
	parsedSample
	width               int
	hasHeader, hasTitle bool
	// ambiguity, if it is set, is why it cannot be told where the rows start.
	ambiguity error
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

var errAmbiguousTitle = errors.New("this looks like the header, but the lines above could be a title or data; " +
	"give skip_rows= the number of lines to skip, which may be 0")

var errPaddedTitle = errors.New("this could be a title, which a spreadsheet has padded with empty cells; " +
	"give skip_rows= the number of lines to skip, which may be 0")

// findTable finds the width, the title and the header of a parsed sample.
func (s *sniffer) findTable(rows parsedSample) table {
	found := table{parsedSample: rows}
	found.width, _ = usualWidth(rows.rows)
	if found.width == 0 {
		return found
	}
	if wide, _ := usualWidth(slices.DeleteFunc(slices.Clone(rows.rows), s.isTooShort)); wide > 0 {
		found.width = wide
	}
	if !s.saysHeader(false) && s.hasRowNames(rows) {
		found.rows[0].cells = slices.Insert(found.rows[0].cells, 0, "")
		found.width, found.hasHeader = len(found.rows[0].cells), true
		return found
	}
	top := 0
	mayHaveTitle := s.SkipRows == nil && !s.saysHeader(false) && rows.Family == csv.RFCFamily
	if mayHaveTitle {
		top, found.ambiguity = s.findHeaderBelowTitle(rows.rows)
		if found.ambiguity != nil {
			found.ambiguity = &LineError{rows.rows[top].line, found.ambiguity}
		}
		found.rows, found.hasTitle = rows.rows[top:], top > 0
	}
	switch {
	case s.Header != nil:
		found.hasHeader = *s.Header
	case top > 0 || s.picksColumnsByName():
		found.hasHeader = true
	case rows.Family == csv.SparkFamily && slices.Contains(found.rows[0].cells, ""):
		// This is data, since Spark's headers name every column.
	case rows.Family == csv.HiveFamily && slices.Contains(found.rows[0].cells, csv.HiveNull):
		// This is data too.
	case len(found.rows[0].cells) == found.width || len(found.rows[0].cells) > 1 && s.isAllWords(found.rows[0].cells):
		found.hasHeader, found.ambiguity = s.startsWithHeader(found.rows)
	}
	if mayHaveTitle && top == 0 && s.isPaddedTitle(found) {
		found.ambiguity = &LineError{found.rows[0].line, errPaddedTitle}
	}
	if found.hasHeader {
		found.width = len(found.rows[0].cells)
	}
	return found
}

// isPaddedTitle spots a first row with one cell of text, above rows that fill more columns.
func (s *sniffer) isPaddedTitle(t table) bool {
	first := t.rows[0]
	if len(t.rows) < 2 || len(first.cells) < 2 || first.filledCells() != 1 ||
		s.KindOf(first.cells[0]) != csv.WordCell ||
		s.picksColumnsByName() {
		return false
	}
	below := cellsOf(t.rows[1:], len(first.cells))
	fillsMore := slices.ContainsFunc(t.rows[1:], func(row sampleRow) bool {
		return len(row.cells) == len(first.cells) && row.filledCells() > 1
	})
	recurs := slices.ContainsFunc(t.rows[1:], func(row sampleRow) bool { return row.filledCells() == 1 })
	return fillsMore && (t.hasHeader || t.rows[1].afterBlank || s.numbersBelow(below, 1)[0] ||
		len(first.cells) > 2 && !recurs)
}

// isTooShort says that a row lacks a column that is wanted by index.
func (s *sniffer) isTooShort(row sampleRow) bool {
	return slices.ContainsFunc(s.features, func(feature batch.Feature) bool {
		return slices.ContainsFunc(feature.Columns, func(source batch.Source) bool {
			return source.Index >= len(row.cells)
		})
	})
}

// findHeaderBelowTitle returns the index of the header, or 0 if there is no title. A title counts as one only above a
// header that the rows below confirm: above data it could as well be a bad row.
func (s *sniffer) findHeaderBelowTitle(rows []sampleRow) (int, error) {
	if s.picksColumnsByName() {
		return s.findNamedHeader(rows)
	}
	for top := 1; top < len(rows)-1 && !s.holdsData(rows[:top]); top++ {
		header := rows[top]
		mayBeHeader := func(row sampleRow) bool { return !mayBeTitleOf(row, header) }
		if len(header.cells) < 2 || slices.ContainsFunc(rows[:top], mayBeHeader) || !s.isAllWords(header.cells) {
			continue
		}
		below := cellsOf(rows[top+1:], len(header.cells))
		if 2*len(below) < len(rows)-top {
			continue
		}
		if numbers := s.numbersBelow(below, 1); s.namesNumbers(header.cells, numbers) {
			if slices.ContainsFunc(rows[:top], func(row sampleRow) bool {
				return s.couldBeData(row, header, numbers)
			}) {
				break
			}
			return top, nil
		}
		if s.saysHeader(true) && rows[0].filledCells() == 1 {
			return top, errAmbiguousTitle
		}
	}
	return 0, nil
}

// mayBeTitleOf says whether a row could be a title above this header, rather than the real header with a name or two
// left out.
func mayBeTitleOf(row, header sampleRow) bool {
	filled := row.filledCells()
	switch {
	case row.cells == nil:
		return true
	case header.afterBlank:
		return filled <= header.filledCells()
	case len(row.cells) != len(header.cells):
		return filled < header.filledCells()-1 || filled == 1 || strings.HasPrefix(row.cells[0], "#")
	default:
		return 2*filled <= header.filledCells() && (filled > 1 || row.cells[0] != "")
	}
}

// holdsData says whether rows have too many numbers to be a title. A title may have a date or a count, but no row of
// only numbers, nor many rows with one.
func (s *sniffer) holdsData(title []sampleRow) bool {
	withNumbers := 0
	for _, row := range title {
		if !s.isAllWords(row.cells) {
			withNumbers++
			if !s.hasWord(row.cells) || withNumbers > 3 {
				return true
			}
		}
	}
	return false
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
	if s.holdsData(rows[:top]) || slices.ContainsFunc(rows[:top], func(row sampleRow) bool {
		return s.couldBeData(row, header, numbers)
	}) {
		return top, errAmbiguousTitle
	}
	return top, nil
}

func (s *sniffer) couldBeData(row, header sampleRow, numbers map[int]bool) bool {
	if len(row.cells) != len(header.cells) {
		return false
	}
	hasNumber := false
	for column := range numbers {
		kind := s.KindOf(row.cells[column])
		hasNumber = hasNumber || kind == csv.NumberCell
		if kind == csv.WordCell {
			return false
		}
	}
	return hasNumber || row.filledCells() >= header.filledCells()
}
