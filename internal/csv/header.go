package csv

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var errHeaderInDoubt = errors.New("the first row could be a header or data; say which with header=True or header=False, after skip_rows= for any title")

func (s *sniffer) goesByName() bool {
	_, wanted := countNames(s.features, nil)
	return wanted > 0
}

func (s *sniffer) isAllWords(row []string) bool {
	return !slices.ContainsFunc(row, func(cell string) bool { return s.kindOf(cell) == numberCell })
}

// startsWithHeader guesses only where all the evidence points one way, since a wrong guess loses a
// row or adds one without a sign.
func (s *sniffer) startsWithHeader(rows []sampleRow) (bool, error) {
	first := rows[0].cells
	hasWord := slices.ContainsFunc(first, func(cell string) bool { return s.kindOf(cell) == wordCell })
	below := cellsOf(rows[1:], len(first))
	wordAmongNumbers, allWords := hasWord && s.namesNumbers(first, s.numberColumnsOf(first, below)), hasWord && s.isAllWords(first)
	switch {
	case allWords && (wordAmongNumbers || namesDates(first, below)):
		return true, nil
	case allWords, wordAmongNumbers && (len(below) > 1 || len(s.features) > 0), s.numbersColumns(first, below):
		return false, errHeaderInDoubt
	default:
		return false, nil
	}
}

// numberColumnsOf gives the columns that are read as numbers, or that hold them below the first row.
func (s *sniffer) numberColumnsOf(first []string, below [][]string) map[int]bool {
	targets, _ := findTargets(s.features, first, len(first))
	columns := numberColumns(targets, s.features)
	for column := range first {
		var kinds [wordCell + 1]int
		for _, row := range below {
			kinds[s.kindOf(row[column])]++
		}
		// One number under a word may be chance, unless it is all that there is to go by.
		if kinds[numberCell] > 4*kinds[wordCell] && (kinds[numberCell] > 1 || len(s.features) == 0) {
			columns[column] = true
		}
	}
	return columns
}

func (s *sniffer) namesNumbers(first []string, numbers map[int]bool) bool {
	for column := range numbers {
		if s.kindOf(first[column]) == wordCell {
			return true
		}
	}
	return false
}

// namesDates spots a name without digits above dates, times, prices and the like.
func namesDates(first []string, below [][]string) bool {
	for column, name := range first {
		dates := 0
		for _, row := range below {
			if leadingDigits(trimSpace([]byte(row[column]))) > 0 {
				dates++
			}
		}
		if dates > 1 && 4*dates >= 3*len(below) && strings.ContainsFunc(name, unicode.IsLetter) && !strings.ContainsFunc(name, unicode.IsDigit) {
			return true
		}
	}
	return false
}

// numbersColumns spots a header such as "0,1,2,3" or "country,2019,2020": numbers that count up in
// the first row alone, and are too many or too unlike the rest to be chance.
func (s *sniffer) numbersColumns(first []string, below [][]string) bool {
	length := s.countingLength(first)
	if length < 2 || len(below) == 0 || slices.ContainsFunc(below, func(row []string) bool { return s.countingLength(row) == length }) {
		return false
	}
	return length > 4 || slices.ContainsFunc(below[0], func(cell string) bool { return s.kindOf(cell) == numberCell && strings.Contains(cell, ".") })
}

// countingLength is how many numbers a row has, if each is an integer one more than the last.
func (s *sniffer) countingLength(row []string) (length int) {
	previous := 0
	for _, cell := range row {
		if s.kindOf(cell) != numberCell {
			continue
		}
		value, err := strconv.Atoi(strings.TrimSpace(cell))
		if err != nil || length > 0 && value != previous+1 {
			return 0
		}
		previous, length = value, length+1
	}
	return length
}
