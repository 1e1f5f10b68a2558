package detect

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// unusualDelimiters are either rare or common in ordinary text, so they are tried only where no usual one splits the
// rows.
var unusualDelimiters = []string{"::", " ", csv.AnySpaces, "\x02", "\x1f", "~", "^", ":"}

var libsvmRow = regexp.MustCompile(`^[-+.,\d]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#.*)?$`)

var errLibsvm = errors.New(`this is LIBSVM's sparse format, which Treadle does not read; ` +
	`convert it to CSV, Parquet or TFRecord, or give delimiter="\t" for whole lines`)

// chooseUnusual takes a table of one column or none, and looks for a sign that it has more.
func (s *sniffer) chooseUnusual(from sample, single table) (table, error) {
	if len(s.features) > 0 && single.width == 1 && s.hasWantedColumns(single) && s.hasWantedNumbers(single) {
		return single, nil
	}
	lines := cellsOf(single.rows, 1)
	sparse := slices.DeleteFunc(slices.Clone(lines), func(row []string) bool { return !libsvmRow.MatchString(row[0]) })
	if 2*len(sparse) > len(lines) && !slices.ContainsFunc(sparse, isDateAndTime) {
		return table{}, errLibsvm
	}
	for _, delimiter := range unusualDelimiters {
		if delimiter != csv.AnySpaces && !s.occurs(delimiter, from) || single.IsList([]byte(delimiter)) {
			continue
		}
		found := s.try(from, delimiter)
		rows := cellsOf(found.body(), found.width)
		isPadded := delimiter == " " && slices.ContainsFunc(rows, func(row []string) bool {
			return slices.Contains(row, "")
		})
		if found.width < 2 || !found.isFlawless() || isPadded || !s.hasWantedColumns(found) ||
			delimiter == ":" && slices.ContainsFunc(lines, isDateAndTime) {
			continue
		}
		numbers := len(s.numbersBelow(rows, 1))
		switch {
		case s.isUnambiguous(found, numbers):
			return found, nil
		case numbers > 0 || delimiter[0] < ' ' || len(s.features) > 0 || single.width == 0:
			return table{}, fmt.Errorf(`the rows could be one column or %d; `+
				`say which with delimiter=%s for one, or delimiter=%s`,
				found.width, batch.PythonString(string(single.Delimiter)), batch.PythonString(delimiter))
		}
	}
	return single, nil
}

// mayHaveDoubleColons spots rows such as "1::Heat::Action|Crime", which a usual delimiter splits into mere text.
func (s *sniffer) mayHaveDoubleColons(from sample, usual table) bool {
	if !s.occurs("::", from) || len(s.numbersBelow(cellsOf(usual.body(), usual.width), 1)) > 0 {
		return false
	}
	found := s.try(from, "::")
	return found.isFlawless() && s.isUnambiguous(found, len(s.numbersBelow(cellsOf(found.body(), found.width), 1)))
}

// isDateAndTime also takes "20260131 12:30", which is written like a sparse row.
func isDateAndTime(row []string) bool {
	return dateOrTime.MatchString(row[0]) || compactDate.MatchString(row[0])
}

var compactDate = regexp.MustCompile(`^\d{8} \d\d:\d\d`)

// isUnambiguous says whether a table cannot be one column of such things as "12 345", "Room 12" or "fe80::1". Numbers
// is how many of the table's columns hold numbers.
func (s *sniffer) isUnambiguous(t table, numbers int) bool {
	// Spaces between thousands come before any point, so only the last cell could have one.
	hasPoint := slices.ContainsFunc(t.body(), func(row sampleRow) bool {
		return strings.Contains(strings.Join(row.cells[:t.width-1], ""), ".")
	})
	switch {
	case t.Family != csv.RFCFamily:
		return false
	case t.AllDelimiters == "::":
		return t.width > 2 && numbers > 0
	case t.Delimiter == ' ' || t.AllDelimiters == csv.AnySpaces:
		return s.picksColumnsByName() || t.hasHeader && t.rows[0].startsQuoted || numbers == t.width && hasPoint
	default:
		return false
	}
}

var errBracketedRows = errors.New(`each row is in brackets, as saveAsTextFile writes tuples and lists; ` +
	`give delimiter=["(", ",", ")"] (or with "[" and "]"), after which column 0 is empty, ` +
	`or delimiter="," if the brackets are text`)

// isBracketed spots rows such as "(1, 0.5)", unless the features leave both ends alone.
func (s *sniffer) isBracketed(t table) bool {
	targets, err := s.targetsIn(t)
	readsEnd := func(wanted csv.Target) bool { return wanted.Column == 0 || wanted.Column == t.width-1 }
	if !t.SplitsAtCommas() || len(s.features) > 0 && (err != nil || !slices.ContainsFunc(targets, readsEnd)) {
		return false
	}
	return !slices.ContainsFunc(t.rows, func(row sampleRow) bool {
		if len(row.cells) < 2 || row.startsQuoted {
			return true
		}
		first, last := strings.TrimPrefix(row.cells[0], "Row"), row.cells[len(row.cells)-1]
		isTuple := strings.HasPrefix(first, "(") && !strings.HasSuffix(first, ")") && strings.HasSuffix(last, ")")
		isList := strings.HasPrefix(first, "[") && !strings.HasSuffix(first, "]") && strings.HasSuffix(last, "]")
		return !isTuple && !isList
	})
}
