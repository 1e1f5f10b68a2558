package csv

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// usualDelimiters ends with Hive's.
const usualDelimiters = ",\t;|" + hiveDelimiter

func (s *sniffer) try(from sample, delimiters ...string) table {
	return s.findTable(read(from, newDialect(s.Options, delimiters...), !s.keepsEmptyCells, sampleRows, sampleCells))
}

func (s *sniffer) occurs(delimiter string, in sample) bool {
	return bytes.Contains(in.text[in.start:], []byte(delimiter)) && !strings.ContainsAny(delimiter, s.quote()+s.Escape)
}

func (s *sniffer) chooseDelimiter(from sample) (table, error) {
	// The first is for the dialect's own delimiter, which also stands for a file of one column.
	var tables []table
	if len(s.Delimiters) > 0 {
		tables = append(tables, s.try(from, s.Delimiters...))
	} else {
		own := ","
		if s.Dialect == Hive {
			own = hiveDelimiter
		}
		tables = append(tables, s.try(from, own))
		for delimiter := range strings.SplitSeq(usualDelimiters, "") {
			if delimiter != own && s.occurs(delimiter, from) {
				tables = append(tables, s.try(from, delimiter))
			}
		}
	}
	// A wrong delimiter can see an open quote where the right one sees none, so one is enough.
	enough := func(t table) bool {
		return len(t.rows) >= minSampleRows || len(t.rows) > 2 && len(from.text) > 16*SampleBytes
	}
	mayGrow := func(t table) bool { return t.err == nil }
	if !from.final && len(from.text) <= MaxRowBytes && !slices.ContainsFunc(tables, enough) &&
		slices.ContainsFunc(tables, mayGrow) {
		return table{}, ErrShortSample
	}
	if len(s.Delimiters) > 0 {
		return tables[0], nil
	}
	chosen, err := s.chooseAmong(from, tables)
	if err == nil && chosen.width < 2 {
		return s.chooseUnusual(from, chosen)
	}
	if err == nil && chosen.family == rfcFamily && s.isBracketed(chosen) {
		return table{}, errBracketedRows
	}
	if err == nil && s.mayHaveDoubleColons(from, chosen) {
		return table{}, fmt.Errorf(`the cells could be separated by %q or by "::"; say which with delimiter=`,
			string(chosen.delimiter))
	}
	return chosen, err
}

func (s *sniffer) chooseAmong(from sample, tables []table) (table, error) {
	if s.family() != rfcFamily {
		return s.preferOwn(tables)
	}
	switch last := tables[len(tables)-1]; {
	case last.delimiter != hiveDelimiter[0]:
	case tables[0].quotesCtrlA(from):
		tables = tables[:len(tables)-1]
	case last.showsHive():
		return last, nil
	}
	for _, candidate := range tables {
		if candidate.delimiter == '|' {
			if isList, err := s.isLabelledList(candidate); isList || err != nil {
				return s.try(from, "|", ","), err
			}
		}
	}
	// One column with decimal commas has no delimiter to show for it.
	if s.decimal == ',' || tables[0].width == 1 && s.goesByName() && s.features[0].DType.IsFloat() {
		if single := s.try(from, ";"); single.width == 1 && s.ownsEveryComma(single) {
			return single, nil
		}
	}
	chosen, err := s.narrow(tables)
	if err == nil && s.hasSpacedDelimiters(chosen) {
		return s.try(from, string(chosen.delimiter)+" ", string(chosen.delimiter)), nil
	}
	return chosen, err
}

// preferOwn is for Spark's and Hive's files. A program wrote them, so the right reading has no flaw, and
// it takes more than some other delimiter in each row to set the writer's default aside.
func (s *sniffer) preferOwn(tables []table) (table, error) {
	own := tables[0]
	if own.family == hiveFamily && own.width > 1 {
		return own, nil
	}
	left := slices.DeleteFunc(slices.Clone(tables), func(t table) bool {
		return !t.isFlawless() || t.width < 2 && t.delimiter != own.delimiter
	})
	if len(left) == 0 {
		if chosen, err := s.narrow(tables); err != nil || chosen.width != 1 ||
			!slices.ContainsFunc(chosen.rows, sampleRow.isFlawed) {
			return chosen, err
		}
		return table{},
			errors.New("the quotes do not enclose whole cells, so the file was written with another separator; say which with delimiter=")
	}
	hasNumbers := func(t table) bool { return len(s.numbersBelow(cellsOf(t.body(), t.width), 1)) > 0 }
	left = keepAny(left, s.hasWantedColumns, s.hasWantedNumbers, func(t table) bool {
		return t.hasHeader && t.doubt == nil && hasNumbers(t)
	})
	// Text rarely has a control character in each row, and the numbers between commas may be one cell's list.
	mayBeMeant := func(t table) bool { return hasNumbers(t) || t.delimiter < ' ' || t.hasListOfNumbers() }
	switch {
	case own.width > 1 && hasNumbers(own):
		left = keepAny(left, mayBeMeant)
	case own.width == 1 && len(left) == 2 && left[1].delimiter < ' ':
		left = keepAny(left, hasNumbers)
	}
	if len(left) > 1 {
		return table{}, delimiterInDoubt(left[0], left[1])
	}
	return left[0], nil
}

// listOfNumbers is a cell such as "0.5,2" or "[0.5, 2]".
var listOfNumbers = regexp.MustCompile(`^\[?[-+.\deE]+(, ?[-+.\deE]+)+\]?$`)

func (t table) hasListOfNumbers() bool {
	return slices.ContainsFunc(t.rows, func(row sampleRow) bool {
		return slices.ContainsFunc(row.cells, listOfNumbers.MatchString)
	})
}

func (t table) isFlawless() bool {
	return t.err == nil && t.isRectangular() && !slices.ContainsFunc(t.rows, sampleRow.isFlawed)
}

// hasSpacedDelimiters spots rows typed as "a, b, c" throughout, whose spaces are no part of the cells.
// A header may be typed in either way.
func (s *sniffer) hasSpacedDelimiters(t table) bool {
	if t.width < 2 || t.delimiter < ' ' {
		return false
	}
	spaced := false
	for _, row := range t.body() {
		for _, cell := range row.cells[min(1, len(row.cells)):] {
			mayBeQuoted := cell == "" || strings.ContainsAny(cell, "\"\r\n"+string(t.delimiter))
			if !strings.HasPrefix(cell, " ") && !mayBeQuoted {
				return false
			}
			// In a lone row of words, the spaces may be chance.
			spaced = spaced || strings.HasPrefix(cell, " ") && (len(t.rows) > 1 || s.kindOf(cell) == numberCell)
		}
	}
	return spaced
}

// keepAny narrows the field by each test, unless none would be left.
func keepAny(tables []table, tests ...func(table) bool) []table {
	for _, fits := range tests {
		if slices.ContainsFunc(tables, fits) {
			tables = slices.DeleteFunc(tables, func(t table) bool { return !fits(t) })
		}
	}
	return tables
}

func delimiterInDoubt(one, other table) error {
	return fmt.Errorf("the cells could be separated by %q or by %q; say which with delimiter=",
		string(one.delimiter), string(other.delimiter))
}

func (s *sniffer) narrow(tables []table) (table, error) {
	left := slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return t.width < 2 })
	// A test that all fail is passed over: bad rows are reported where they are.
	left = keepAny(left,
		s.hasWantedColumns,
		func(t table) bool { return !t.rows[0].isFlawed() },
		table.isMostlyRectangular,
		s.hasWantedNumbers,
		s.ownsEveryComma,
		func(t table) bool { return t.hasHeader && t.doubt == nil && t.isRectangular() },
	)
	// One column, which the header names, needs no delimiter.
	if len(left) == 0 || tables[0].width == 1 && s.goesByName() && s.hasWantedColumns(tables[0]) &&
		!s.hasWantedColumns(left[0]) {
		return tables[0], nil
	}
	// A reading that bends the rules of quoting is no likelier than one that breaks them.
	breaks := func(t table) bool { return len(t.rows) > 0 && t.rows[0].err != nil && t.delimiter != left[0].delimiter }
	if broken := slices.IndexFunc(tables, breaks); broken >= 0 && left[0].rows[0].hasStrayQuote {
		left = append(left, tables[broken])
	}
	if len(left) > 1 {
		return table{}, delimiterInDoubt(left[0], left[1])
	}
	return left[0], nil
}

func (s *sniffer) hasWantedColumns(t table) bool {
	_, err := s.targetsIn(t)
	return err == nil
}

func (s *sniffer) targetsIn(t table) ([]target, error) {
	if len(t.rows) == 0 {
		return nil, nil
	}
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
				found = s.kindOf(cell) == numberCell
				if !found {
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
		if len(list) > 2 && !slices.ContainsFunc(append(list, row[0]), func(cell string) bool {
			return s.kindOf(cell) != numberCell
		}) {
			lists++
			if len(list) < 7 && s.kindOf(row[1]) == numberCell {
				thousands++
			}
		}
	}
	switch {
	case t.hasHeader || 2*lists <= len(t.rows):
		return false, nil
	case len(s.features) == 0 && thousands == lists:
		return false, errors.New(
			`the commas could separate cells or thousands; say which with delimiter=["|", ","] or delimiter="|"`)
	default: // features that fit two columns mean the list as a whole
		return len(s.features) == 0 || !s.hasWantedColumns(t) || !s.hasWantedNumbers(t), nil
	}
}
