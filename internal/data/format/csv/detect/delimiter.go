package detect

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// usualDelimiters are tried on every file. Hive's is the last, on which chooseAmong relies.
const usualDelimiters = ",\t;|" + csv.HiveDelimiter

// try reads the sample as if these delimiters separated its cells.
func (s *sniffer) try(from sample, delimiters ...string) table {
	return s.findTable(parseSample(from, newDialect(s.Options, delimiters...), !s.keepsEmptyCells, sampleRows,
		sampleCells))
}

func (s *sniffer) occurs(delimiter string, in sample) bool {
	return bytes.Contains(in.text[in.start:], []byte(delimiter)) && !strings.ContainsAny(delimiter, s.quote()+s.Escape)
}

// chooseDelimiter reads the sample with each likely delimiter, and returns the reading that fits best.
func (s *sniffer) chooseDelimiter(from sample) (table, error) {
	// The first table has the dialect's own delimiter, which is also the one for a file of one column.
	var tables []table
	if len(s.Delimiters) > 0 {
		tables = append(tables, s.try(from, s.Delimiters...))
	} else {
		own := ","
		if s.Dialect == Hive {
			own = csv.HiveDelimiter
		}
		tables = append(tables, s.try(from, own))
		for delimiter := range strings.SplitSeq(usualDelimiters, "") {
			if delimiter != own && s.occurs(delimiter, from) {
				tables = append(tables, s.try(from, delimiter))
			}
		}
	}
	// A wrong delimiter can see an open quote where the right one sees none, so one table with enough rows will do.
	enough := func(t table) bool {
		return len(t.rows) >= minSampleRows || len(t.rows) > 2 && len(from.text) > 16*SampleBytes
	}
	mayGrow := func(t table) bool { return t.err == nil }
	if !from.final && len(from.text) <= csv.MaxRowBytes && !slices.ContainsFunc(tables, enough) &&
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
	if err == nil && chosen.Family == csv.RFCFamily && s.isBracketed(chosen) {
		return table{}, errBracketedRows
	}
	if err == nil && s.mayHaveDoubleColons(from, chosen) {
		return table{}, fmt.Errorf(`the cells could be separated by %q or by "::"; say which with delimiter=`,
			string(chosen.Delimiter))
	}
	return chosen, err
}

func (s *sniffer) chooseAmong(from sample, tables []table) (table, error) {
	if s.family() != csv.RFCFamily {
		return s.preferDefault(tables)
	}
	switch last := tables[len(tables)-1]; {
	case last.Delimiter != csv.HiveDelimiter[0]:
	case tables[0].quotesCtrlA(from):
		tables = tables[:len(tables)-1]
	case last.looksLikeHive():
		return last, nil
	}
	for _, candidate := range tables {
		if candidate.Delimiter == '|' {
			if isList, err := s.isLabelledList(candidate); isList || err != nil {
				return s.try(from, "|", ","), err
			}
		}
	}
	// A file of one column with decimal commas has no delimiter by which to recognise that.
	if s.DecimalMark == ',' || tables[0].width == 1 && s.picksColumnsByName() && s.features[0].DType.IsFloat() {
		if single := s.try(from, ";"); single.width == 1 && s.hasCommasOnlyInNumbers(single) {
			return single, nil
		}
	}
	chosen, err := s.narrow(tables)
	if err == nil && s.hasSpacedDelimiters(chosen) {
		return s.try(from, string(chosen.Delimiter)+" ", string(chosen.Delimiter)), nil
	}
	return chosen, err
}

// preferDefault chooses the delimiter of Spark's and Hive's files. A program wrote them, so the right reading has no
// flaw. Another delimiter in each row is not enough to overrule the writer's default, which tables[0] has.
func (s *sniffer) preferDefault(tables []table) (table, error) {
	own := tables[0]
	if own.Family == csv.HiveFamily && own.width > 1 {
		return own, nil
	}
	left := slices.DeleteFunc(slices.Clone(tables), func(t table) bool {
		return !t.isFlawless() || t.width < 2 && t.Delimiter != own.Delimiter
	})
	if len(left) == 0 {
		if chosen, err := s.narrow(tables); err != nil || chosen.width != 1 ||
			!slices.ContainsFunc(chosen.rows, sampleRow.isFlawed) {
			return chosen, err
		}
		return table{}, errors.New("the quotes do not enclose whole cells, " +
			"so the file was written with another separator; say which with delimiter=")
	}
	hasNumbers := func(t table) bool { return len(s.numbersBelow(cellsOf(t.body(), t.width), 1)) > 0 }
	left = filterUnlessEmpty(left, s.hasWantedColumns, s.hasWantedNumbers, func(t table) bool {
		return t.hasHeader && t.ambiguity == nil && hasNumbers(t)
	})
	// Text rarely has a control character in each row, and the numbers between commas may be one cell's list.
	mayBeMeant := func(t table) bool { return hasNumbers(t) || t.Delimiter < ' ' || t.hasListOfNumbers() }
	switch {
	case own.width > 1 && hasNumbers(own):
		left = filterUnlessEmpty(left, mayBeMeant)
	case own.width == 1 && len(left) == 2 && left[1].Delimiter < ' ':
		left = filterUnlessEmpty(left, hasNumbers)
	}
	if len(left) > 1 {
		return table{}, ambiguousDelimiterError(left[0], left[1])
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
	if t.width < 2 || t.Delimiter < ' ' {
		return false
	}
	spaced := false
	for _, row := range t.body() {
		for _, cell := range row.cells[min(1, len(row.cells)):] {
			mayBeQuoted := cell == "" || strings.ContainsAny(cell, "\"\r\n"+string(t.Delimiter))
			if !strings.HasPrefix(cell, " ") && !mayBeQuoted {
				return false
			}
			// In a lone row of words, the spaces may be chance.
			spaced = spaced || strings.HasPrefix(cell, " ") && (len(t.rows) > 1 || s.KindOf(cell) == csv.NumberCell)
		}
	}
	return spaced
}

// filterUnlessEmpty keeps the tables that pass each test in turn, but ignores a test that all would fail.
func filterUnlessEmpty(tables []table, tests ...func(table) bool) []table {
	for _, fits := range tests {
		if slices.ContainsFunc(tables, fits) {
			tables = slices.DeleteFunc(tables, func(t table) bool { return !fits(t) })
		}
	}
	return tables
}

func ambiguousDelimiterError(one, other table) error {
	return fmt.Errorf("the cells could be separated by %q or by %q; say which with delimiter=",
		string(one.Delimiter), string(other.Delimiter))
}

// narrow picks the one table that passes the most important tests, or reports that two are equally good.
func (s *sniffer) narrow(tables []table) (table, error) {
	left := slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return t.width < 2 })
	// A test that all tables fail is ignored, so that bad rows are reported later, each at its own line.
	left = filterUnlessEmpty(left,
		s.hasWantedColumns,
		func(t table) bool { return !t.rows[0].isFlawed() },
		table.isMostlyRectangular,
		s.hasWantedNumbers,
		s.hasCommasOnlyInNumbers,
		func(t table) bool { return t.hasHeader && t.ambiguity == nil && t.isRectangular() },
	)
	// One column, which the header names, needs no delimiter.
	if len(left) == 0 || tables[0].width == 1 && s.picksColumnsByName() && s.hasWantedColumns(tables[0]) &&
		!s.hasWantedColumns(left[0]) {
		return tables[0], nil
	}
	// A reading with a stray quote is no likelier than one whose quotes are broken.
	breaks := func(t table) bool { return len(t.rows) > 0 && t.rows[0].err != nil && t.Delimiter != left[0].Delimiter }
	if broken := slices.IndexFunc(tables, breaks); broken >= 0 && left[0].rows[0].hasStrayQuote {
		left = append(left, tables[broken])
	}
	if len(left) > 1 {
		return table{}, ambiguousDelimiterError(left[0], left[1])
	}
	return left[0], nil
}

func (s *sniffer) hasWantedColumns(t table) bool {
	_, err := s.targetsIn(t)
	return err == nil
}

func (s *sniffer) targetsIn(t table) ([]csv.Target, error) {
	if len(t.rows) == 0 {
		return nil, nil
	}
	return csv.FindTargets(s.features, s.namesIn(t.rows[0]), t.width)
}

// isMostlyRectangular allows a few bad rows, which would otherwise make a wrong delimiter win.
func (t table) isMostlyRectangular() bool { return 2*len(cellsOf(t.rows, t.width)) >= len(t.rows) }

func (t table) isRectangular() bool { return len(cellsOf(t.rows, t.width)) == len(t.rows) }

func (s *sniffer) hasWantedNumbers(t table) bool {
	targets, _ := s.targetsIn(t)
	return slices.ContainsFunc(cellsOf(t.rows, t.width), func(row []string) bool {
		return !slices.ContainsFunc(targets, func(at csv.Target) bool {
			return s.features[at.Feature].DType != batch.String && s.KindOf(row[at.Column]) == csv.WordCell
		})
	})
}

// hasCommasOnlyInNumbers says that the rows have commas, and that each is part of a number, as in "1,5;2".
func (s *sniffer) hasCommasOnlyInNumbers(t table) (found bool) {
	for _, row := range t.body() {
		for _, cell := range row.cells {
			if strings.Contains(cell, ",") {
				found = s.KindOf(cell) == csv.NumberCell
				if !found {
					return false
				}
			}
		}
	}
	return found && t.Delimiter != ',' && t.isRectangular()
}

// isLabelledList spots TensorFlowOnSpark's lines of label|pixel,pixel,….
func (s *sniffer) isLabelledList(t table) (bool, error) {
	lists, thousands := 0, 0
	for _, row := range cellsOf(t.rows, 2) {
		list := strings.Split(row[1], ",")
		if len(list) > 2 && !slices.ContainsFunc(append(list, row[0]), func(cell string) bool {
			return s.KindOf(cell) != csv.NumberCell
		}) {
			lists++
			if len(list) < 7 && s.KindOf(row[1]) == csv.NumberCell {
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

// looksLikeHive says that Ctrl-A separates the cells, whatever other delimiters the text has.
func (t table) looksLikeHive() bool {
	return t.width > 1 && len(t.rows[0].cells) > 1 && t.isMostlyRectangular()
}

// quotesCtrlA says that some rows have Ctrl-A, and that each of those is well quoted and has its first in quotes.
func (t table) quotesCtrlA(from sample) (found bool) {
	for _, row := range t.rows {
		before, _, hasCtrlA := bytes.Cut(from.text[row.start:row.textEnd], []byte(csv.HiveDelimiter))
		if hasCtrlA && (row.isFlawed() || bytes.Count(before, []byte{t.Quote})%2 == 0) {
			return false
		}
		found = found || hasCtrlA
	}
	return found
}
