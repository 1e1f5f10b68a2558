package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/batch"
)

// usualDelimiters ends with Hive's.
const usualDelimiters = ",\t;|\x01"

func (s *sniffer) chooseDelimiter(from sample) (table, error) {
	var tables []table
	try := func(delimiters ...string) table {
		return s.findTable(read(from, newDialect(s.Options, delimiters...), !s.keepsEmptyCells, sampleRows, sampleCells))
	}
	if len(s.Delimiters) > 0 {
		tables = append(tables, try(s.Delimiters...))
	} else {
		for _, delimiter := range usualDelimiters {
			if delimiter == ',' || bytes.ContainsRune(from.text[from.start:], delimiter) && !strings.ContainsRune(s.quote()+s.Escape, delimiter) {
				tables = append(tables, try(string(delimiter)))
			}
		}
	}
	// A wrong delimiter can see an open quote where the right one sees none, so one is enough.
	enough := func(t table) bool {
		return len(t.rows) >= minSampleRows || len(t.rows) > 2 && len(from.text) > 16*SampleBytes
	}
	mayGrow := func(t table) bool { return t.err == nil }
	if !from.final && len(from.text) <= MaxRowBytes && !slices.ContainsFunc(tables, enough) && slices.ContainsFunc(tables, mayGrow) {
		return table{}, ErrShortSample
	}
	if len(s.Delimiters) > 0 {
		return tables[0], nil
	}
	for _, candidate := range tables {
		if candidate.delimiter == '|' {
			if isList, err := s.isLabelledList(candidate); isList || err != nil {
				return try("|", ","), err
			}
		}
	}
	// One column with decimal commas has no delimiter to show for it.
	if s.decimal == ',' || tables[0].width == 1 && s.goesByName() && s.features[0].DType.IsFloat() {
		if single := try(";"); single.width == 1 && s.ownsEveryComma(single) {
			return single, nil
		}
	}
	chosen, err := s.narrow(tables)
	if err == nil && chosen.hasSpacedDelimiters() {
		return try(string(chosen.delimiter)+" ", string(chosen.delimiter)), nil
	}
	return chosen, err
}

// hasSpacedDelimiters spots text typed as "a, b, c" throughout, whose spaces are no part of the cells.
func (t table) hasSpacedDelimiters() bool {
	if t.width < 2 || len(t.rows) < 2 || t.delimiter == '\t' {
		return false
	}
	spaced := 0
	for i, row := range t.rows {
		for _, cell := range row.cells[min(1, len(row.cells)):] {
			mayBeQuoted := i > 0 && (cell == "" || strings.ContainsAny(cell, "\"\r\n"+string(t.delimiter)))
			if !strings.HasPrefix(cell, " ") && !mayBeQuoted {
				return false
			}
			if i > 0 && strings.HasPrefix(cell, " ") {
				spaced++
			}
		}
	}
	return spaced > 0
}

func (s *sniffer) narrow(tables []table) (table, error) {
	left := slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return t.width < 2 })
	// Each test narrows the field, unless none would be left: bad rows are reported where they are.
	for _, fits := range []func(table) bool{
		s.hasWantedColumns,
		func(t table) bool { return !t.rows[0].hasStrayQuote && t.rows[0].err == nil },
		table.isMostlyRectangular,
		s.hasWantedNumbers,
		s.ownsEveryComma,
		func(t table) bool { return t.hasHeader && t.doubt == nil && t.isRectangular() },
	} {
		if slices.ContainsFunc(left, fits) {
			left = slices.DeleteFunc(left, func(t table) bool { return !fits(t) })
		}
	}
	// One column, which the header names, needs no delimiter.
	if len(left) == 0 || tables[0].width == 1 && s.goesByName() && s.hasWantedColumns(tables[0]) && !s.hasWantedColumns(left[0]) {
		return tables[0], nil
	}
	// A reading that bends the rules of quoting is no likelier than one that breaks them.
	breaks := func(t table) bool { return len(t.rows) > 0 && t.rows[0].err != nil && t.delimiter != left[0].delimiter }
	if broken := slices.IndexFunc(tables, breaks); broken >= 0 && left[0].rows[0].hasStrayQuote {
		left = append(left, tables[broken])
	}
	if len(left) > 1 {
		return table{}, fmt.Errorf("the cells could be separated by %q or by %q; say which with delimiter=",
			string(left[0].delimiter), string(left[1].delimiter))
	}
	return left[0], nil
}

func (s *sniffer) hasWantedColumns(t table) bool {
	_, err := s.targetsIn(t)
	return err == nil
}

func (s *sniffer) targetsIn(t table) ([]target, error) {
	return findTargets(s.features, s.namesIn(t.rows[0]), t.width)
}

// isMostlyRectangular lets a few bad rows pass, or they would hand the file to a wrong delimiter.
func (t table) isMostlyRectangular() bool { return 2*len(cellsOf(t.rows, t.width)) >= len(t.rows) }

func (t table) isRectangular() bool { return len(cellsOf(t.rows, t.width)) == len(t.rows) }

func (s *sniffer) hasWantedNumbers(t table) bool {
	targets, _ := s.targetsIn(t)
	return slices.ContainsFunc(cellsOf(t.rows, t.width), func(row []string) bool {
		return !slices.ContainsFunc(targets, func(at target) bool {
			return s.features[at.feature].DType != batch.String && s.kindOf(row[at.column]) == wordCell
		})
	})
}

// ownsEveryComma says that the rows have commas, and that each is part of a number, as in "1,5;2".
func (s *sniffer) ownsEveryComma(t table) (found bool) {
	for _, row := range t.body() {
		for _, cell := range row.cells {
			if strings.Contains(cell, ",") {
				if found = s.kindOf(cell) == numberCell; !found {
					return false
				}
			}
		}
	}
	return found && t.delimiter != ',' && t.isRectangular()
}

// isLabelledList spots TensorFlowOnSpark's lines of label|pixel,pixel,….
func (s *sniffer) isLabelledList(t table) (bool, error) {
	lists, thousands := 0, 0
	for _, row := range cellsOf(t.rows, 2) {
		list := strings.Split(row[1], ",")
		if len(list) > 2 && !slices.ContainsFunc(append(list, row[0]), func(cell string) bool { return s.kindOf(cell) != numberCell }) {
			if lists++; len(list) < 7 && s.kindOf(row[1]) == numberCell {
				thousands++
			}
		}
	}
	switch {
	case t.hasHeader || 2*lists <= len(t.rows):
		return false, nil
	case len(s.features) == 0 && thousands == lists:
		return false, errors.New(`the commas could separate cells or thousands; say which with delimiter=["|", ","] or delimiter="|"`)
	default: // features that fit two columns mean the list as a whole
		return len(s.features) == 0 || !s.hasWantedColumns(t) || !s.hasWantedNumbers(t), nil
	}
}
