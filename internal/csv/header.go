package csv

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/batch"
)

type cellKind int

const (
	missingCell cellKind = iota
	numberCell
	wordCell
)

func kindOf(cell string) cellKind {
	text := trimSpace([]byte(cell))
	if isNull(text) {
		return missingCell
	}
	if _, isBool := parseBool(text); isBool {
		return numberCell
	}
	if _, err := parseFloat(text, 64); errors.Is(err, errNotNumber) {
		return wordCell
	}
	return numberCell
}

var errHeaderInDoubt = errors.New("the first row could be a header or data; say which with header=True or header=False")

// startsWithHeader guesses only where all the evidence points one way, since a wrong guess loses a
// row or adds one without a sign.
func startsWithHeader(rows [][]string, features []batch.Feature) (bool, error) {
	wantsNumber := map[int]bool{}
	for i := range features {
		for _, source := range sourcesOf(&features[i]) {
			if source.Name != "" {
				return true, nil
			}
			wantsNumber[source.Index] = wantsNumber[source.Index] || features[i].DType != batch.String
		}
	}
	var hasWord, hasNumber, wordAmongNumbers bool
	for column, cell := range rows[0] {
		switch kindOf(cell) {
		case wordCell:
			hasWord = true
			wordAmongNumbers = wordAmongNumbers || wantsNumber[column] || holdsNumbers(rows[1:], column)
		case numberCell:
			hasNumber = true
		}
	}
	switch {
	case wordAmongNumbers && !hasNumber:
		return true, nil
	case wordAmongNumbers, hasWord && !hasNumber, numbersColumns(rows):
		return false, errHeaderInDoubt
	default:
		return false, nil
	}
}

// holdsNumbers wants several, since one number under a word may be chance.
func holdsNumbers(rows [][]string, column int) bool {
	numbers := 0
	for _, row := range rows {
		if column >= len(row) || kindOf(row[column]) == wordCell {
			return false
		}
		if kindOf(row[column]) == numberCell {
			numbers++
		}
	}
	return numbers > 1
}

// numbersColumns spots a header such as "0,1,2,3" or "country,2019,2020": numbers that count up in
// the first row alone, and are too many or too unlike the rest to be chance.
func numbersColumns(rows [][]string) bool {
	length := countingLength(rows[0])
	if length < 2 || len(rows) == 1 || slices.ContainsFunc(rows[1:], func(row []string) bool { return countingLength(row) == length }) {
		return false
	}
	return length > 4 || slices.ContainsFunc(rows[1], func(cell string) bool { return kindOf(cell) == numberCell && strings.Contains(cell, ".") })
}

// countingLength is how many numbers a row has, if each is an integer one more than the last.
func countingLength(row []string) (length int) {
	previous := 0
	for _, cell := range row {
		if kindOf(cell) != numberCell {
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
