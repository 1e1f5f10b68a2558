package detect

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

var errAmbiguousHeader = errors.New("the first row could be a header or data; " +
	"say which with header=True or header=False, after skip_rows= for any title")

func ambiguousHeader(first []string) error {
	if strings.HasPrefix(first[0], "#") { // as numpy.savetxt writes a header
		return fmt.Errorf(`%w, or give comment="#" if it is a comment`, errAmbiguousHeader)
	}
	return errAmbiguousHeader
}

func (s *sniffer) picksColumnsByName() bool {
	_, wanted := countNames(s.features, nil)
	return wanted > 0
}

func (s *sniffer) isAllWords(row []string) bool {
	return !slices.ContainsFunc(row, func(cell string) bool { return s.KindOf(cell) == csv.NumberCell })
}

func (s *sniffer) hasWord(row []string) bool {
	return slices.ContainsFunc(row, func(cell string) bool { return s.KindOf(cell) == csv.WordCell })
}

// startsWithHeader guesses only where all the evidence points one way, since a wrong guess silently loses a row or adds
// one.
func (s *sniffer) startsWithHeader(rows []sampleRow) (bool, error) {
	first := rows[0].cells
	below := cellsOf(rows[1:], len(first))
	if s.hasWord(first) {
		numbers := s.numberColumnsOf(first, below)
		namesNumbers, allWords := s.namesNumbers(first, numbers), s.isAllWords(first)
		switch {
		case allWords && (namesNumbers || s.namesDates(first, below)):
			return true, nil
		case allWords && len(below) == 0 && len(rows) > 1:
			// Either answer fails, so the next row's fault is the one to report.
			return true, nil
		case allWords && !s.lacksNumber(first, numbers), namesNumbers && (len(below) > 1 || len(s.features) > 0):
			return false, ambiguousHeader(first)
		}
	}
	if s.hasNumbersForNames(first, below) {
		return false, ambiguousHeader(first)
	}
	return false, nil
}

// numberColumnsOf gives the columns that are read as numbers, or that hold them below the first row.
func (s *sniffer) numberColumnsOf(first []string, below [][]string) map[int]bool {
	// One number under a word may be chance, so two are needed, unless there are no features to go by.
	columns := s.numbersBelow(below, min(1+len(s.features), 2))
	targets, _ := csv.FindTargets(s.features, first, len(first))
	maps.Copy(columns, csv.NumberColumns(targets, s.features))
	return columns
}

// numbersBelow gives the columns that have at least so many numbers, and hardly a word.
func (s *sniffer) numbersBelow(rows [][]string, least int) map[int]bool {
	columns := map[int]bool{}
	for column := 0; len(rows) > 0 && column < len(rows[0]); column++ {
		var kinds [csv.WordCell + 1]int
		for _, row := range rows {
			kinds[s.KindOf(row[column])]++
		}
		if kinds[csv.NumberCell] >= least && kinds[csv.NumberCell] > 4*kinds[csv.WordCell] {
			columns[column] = true
		}
	}
	return columns
}

// lacksNumber spots a missing value where a header would have a name. Only pandas' index has none.
func (s *sniffer) lacksNumber(first []string, numbers map[int]bool) bool {
	for column := range numbers {
		if s.KindOf(first[column]) == csv.MissingCell && (column > 0 || first[0] != "") {
			return true
		}
	}
	return false
}

func (s *sniffer) namesNumbers(first []string, numbers map[int]bool) bool {
	for column := range numbers {
		if s.KindOf(first[column]) == csv.WordCell {
			return true
		}
	}
	return false
}

var dateOrTime = regexp.MustCompile(`^\s*\d{1,4}([-/.]\d{1,2}[-/.]|:)\d`)

// namesDates spots a name without digits above dates or times.
func (s *sniffer) namesDates(first []string, below [][]string) bool {
	for column, name := range first {
		dates := 0
		for _, row := range below {
			if dateOrTime.MatchString(row[column]) {
				dates++
			}
		}
		if dates > 1 && 4*dates >= 3*len(below) && s.KindOf(name) == csv.WordCell &&
			strings.ContainsFunc(name, unicode.IsLetter) && !strings.ContainsFunc(name, unicode.IsDigit) {
			return true
		}
	}
	return false
}

// hasNumbersForNames spots a header such as "country,2010,2015" or pandas' ",0,1,2". Its numbers are years or count up,
// as in no other row, and are too many or too unlike the rest to be chance.
func (s *sniffer) hasNumbersForNames(first []string, below [][]string) bool {
	if len(below) > 1 && s.hasOnlyYears(first) && !slices.ContainsFunc(below, s.hasOnlyYears) && s.hasWord(first) {
		return true
	}
	length := s.countingLength(first)
	if length == 0 || len(below) == 0 {
		return false
	}
	if len(first) > 1 && first[0] == "" && first[1] == "0" && below[0][0] != "" && length == len(first)-1 {
		return true
	}
	isFraction := func(cell string) bool { return s.KindOf(cell) == csv.NumberCell && strings.Contains(cell, ".") }
	if length == 1 { // pandas' name for a Series
		isInteger := func(row []string) bool { return s.KindOf(row[0]) == csv.NumberCell && !isFraction(row[0]) }
		return len(first) == 1 && first[0] == "0" && !slices.ContainsFunc(below, isInteger)
	}
	alike := 0
	for _, row := range below {
		if s.countingLength(row) == length {
			alike++
		}
	}
	// pandas counts from 0. Three numbers rarely do so by chance, but "0,1" may be an id or a flag, and a label.
	switch {
	case length > 2 && slices.Contains(first, "0") && !slices.Contains(first, "-1"):
		return 2*alike < len(below)
	case first[0] == "0" && first[1] == "1" && 2*alike < len(below) && chanceOfZeroOne(below) < 0.05:
		return true
	default:
		return alike == 0 && (length > 4 || slices.ContainsFunc(below[0], isFraction))
	}
}

// chanceOfZeroOne is how likely a row like these is to start with "0,1". If the first column goes on from 1, it is
// taken for ids that start at 0.
func chanceOfZeroOne(below [][]string) float64 {
	var zeros, ones float64
	for _, row := range below {
		if row[0] == "0" {
			zeros++
		}
		if row[1] == "1" {
			ones++
		}
	}
	rows := float64(len(below))
	if zeros == 0 && below[0][0] == "1" {
		return ones / rows
	}
	return zeros / rows * ones / rows
}

// hasRowNames spots the header of R's write.table, which has no name for the first column. With commas,
// only R's quotes tell that from a comma too many in each row.
func (s *sniffer) hasRowNames(rows parsedSample) bool {
	header, below := rows.rows[0], rows.rows[1:]
	if rows.Family != csv.RFCFamily || len(below) == 0 || !s.hasWord(header.cells) ||
		header.filledCells() < len(header.cells) ||
		below[0].afterBlank {
		return false
	}
	needsQuotes := rows.SplitsAtCommas() || len(header.cells) == 1
	names, endsEmpty := map[string]bool{}, true
	for _, row := range below {
		if len(row.cells) != len(header.cells)+1 || names[row.cells[0]] || row.cells[0] == "" ||
			needsQuotes && !row.startsQuoted {
			return false
		}
		names[row.cells[0]], endsEmpty = true, endsEmpty && row.cells[len(header.cells)] == ""
	}
	return !endsEmpty && (header.startsQuoted || !needsQuotes && s.isAllWords(header.cells))
}

func (s *sniffer) hasOnlyYears(row []string) bool {
	return !s.isAllWords(row) && !slices.ContainsFunc(row, func(cell string) bool {
		year, _ := strconv.Atoi(strings.TrimSpace(cell))
		return s.KindOf(cell) == csv.NumberCell && (year < 1900 || year > 2100)
	})
}

// countingLength is how many numbers a row has, if each is an integer one more than the last.
func (s *sniffer) countingLength(row []string) (length int) {
	previous := 0
	for _, cell := range row {
		if s.KindOf(cell) != csv.NumberCell {
			continue
		}
		value, err := strconv.Atoi(strings.TrimSpace(cell))
		if err != nil || length > 0 && value != previous+1 {
			return 0
		}
		previous = value
		length++
	}
	return length
}

// countNames says how many columns the features ask for by name, and how many of them header has.
func countNames(features []batch.Feature, header []string) (found, wanted int) {
	names := csv.IndexNames(header)
	for i := range features {
		for _, source := range csv.SourcesOf(&features[i]) {
			if source.Name == "" || source.IsPartition {
				continue
			}
			wanted++
			if names.Has(source.Name) {
				found++
			}
		}
	}
	return found, wanted
}
