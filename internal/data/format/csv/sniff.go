package csv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// ErrShortSample asks for more of the file.
var ErrShortSample = errors.New("the sample holds too few rows")

// A sample is the start of a file, of which the lines before start are to be skipped.
type sample struct {
	text  []byte
	final bool
	start int
	line  int64
}

// A sniffer holds what the user has said. Features is empty if they are to be inferred.
type sniffer struct {
	Options
	notation
	features []batch.Feature
	// keepsEmptyCells lets rows of nothing but delimiters show the form, where there are no others.
	keepsEmptyCells bool
}

// Sniff finds the form of the file that starts with head. Final says that it ends there too. The
// result does not depend on how much more than it needs it is given.
func Sniff(head []byte, final bool, options Options, features []batch.Feature) (Form, error) {
	options = options.unescaped()
	for size := SampleBytes; ; size *= 2 {
		if len(head) <= size && !final {
			return Form{}, ErrShortSample
		}
		s := sniffer{Options: options, notation: newNotation(options), features: features}
		form, err := s.sniff(sample{text: head[:min(size, len(head))], final: len(head) <= size, line: 1})
		if !errors.Is(err, ErrShortSample) {
			return form, err
		}
		if size > MaxRowBytes {
			return Form{}, fmt.Errorf("the first %d MiB hold no table", MaxRowBytes>>20)
		}
	}
}

func (s *sniffer) sniff(from sample) (Form, error) {
	if first := from.text[:min(len(from.text), 256)]; s.Encoding == "" && 3*bytes.Count(first, []byte{0}) > len(first) {
		return Form{},
			errors.New(`the text is full of zero bytes, as UTF-16 without a byte-order mark is; give encoding="utf-16-le", "utf-16-be" or "utf-8"`)
	}
	s.skipLines(&from)
	chosen, err := s.chooseDelimiter(from)
	s.keepsEmptyCells = err == nil && len(chosen.rows) == 0 && !s.blanksOf(2, rfcFamily).cells && !s.goesByName()
	if s.keepsEmptyCells {
		chosen, err = s.chooseDelimiter(from)
	}
	if err != nil {
		return Form{}, err
	}
	form := Form{
		dialect: chosen.dialect, notation: s.notation, charset: s.charset(), skip: blanks{true, true, true},
		columns: chosen.width, hasHeader: chosen.hasHeader, body: from.start, line: from.line,
	}
	if chosen.width == 0 {
		return form, chosen.firstError()
	}
	// A header in another encoding is the cause of whatever else seems wrong with it.
	if first := chosen.rows[0]; chosen.hasHeader || chosen.doubt != nil {
		for _, name := range first.cells {
			if err := form.charset.check([]byte(name)); err != nil {
				return Form{}, &LineError{first.line, fmt.Errorf("%.40q %w", name, err)}
			}
		}
	}
	for _, row := range chosen.rows {
		if err := form.checkSparkQuoting(from.text[row.start:row.textEnd]); err != nil {
			return Form{}, &LineError{row.line, err}
		}
	}
	if chosen.doubt != nil {
		return Form{}, chosen.doubt
	}
	if chosen.hasTitle {
		form.titleLines = int(chosen.rows[0].line - 1)
	}
	if header := chosen.rows[0]; form.hasHeader {
		form.header = unique.Make(strings.Join(s.namesIn(header), separator))
		form.body, form.line = header.end, header.line+int64(countLines(from.text[header.start:header.end]))
	}
	// Checked now, or a file of one line would pass for a header without rows.
	targets, err := findTargets(s.features, form.names(), form.columns)
	err = cmp.Or(err, form.checkLists(targets, s.features))
	if err != nil {
		return Form{}, err
	}
	form.skip, form.isJava = s.blanksOf(form.columns, form.family), form.family != rfcFamily && !form.stated
	form.isInferred = s.file.hasInferredFeatures
	form.hasPlusSigns = slices.ContainsFunc(chosen.body(), func(row sampleRow) bool {
		return slices.ContainsFunc(row.cells, isShortSigned)
	})
	if !form.stated && !form.isJava {
		from.start, from.line = form.body, form.line
		form.decimal = s.decimalOf(from, form, numberColumns(targets, s.features))
	}
	return form, nil
}

// excelHint is a first line that tells Excel the delimiter.
var excelHint = regexp.MustCompile(`^"?sep=([,;|:^~\t ])"?[\r\n]`)

func (s *sniffer) skipLines(from *sample) {
	if bytes.HasPrefix(from.text, byteOrderMark) {
		from.start = len(byteOrderMark)
	}
	lines := 0
	if hint := excelHint.FindSubmatch(from.text[from.start:min(from.start+8, len(from.text))]); hint != nil &&
		s.family() == rfcFamily {
		lines = 1
		if len(s.Delimiters) == 0 {
			s.Delimiters = []string{string(hint[1])}
		}
	}
	if s.SkipRows != nil {
		lines = *s.SkipRows
	}
	ahead := lookahead{from.text, -1, -1, -1, -1}
	for ; lines > 0 && from.start < len(from.text); lines-- {
		from.start, from.line = afterLineEnd(from.text, ahead.lineEnd(from.start)), from.line+1
	}
}

func (s *sniffer) namesIn(header sampleRow) []string {
	names := make([]string, len(header.cells))
	for i, cell := range header.cells {
		names[i] = strings.ReplaceAll(cell, separator, "")
	}
	return names
}

// blanksOf keeps a row of empty cells where it is a valid row of missing values.
func (s *sniffer) blanksOf(columns int, of family) blanks {
	needsValue := len(s.features) == 0 || slices.ContainsFunc(s.features, func(feature batch.Feature) bool {
		return feature.DType != batch.String && len(feature.Default) == 0
	})
	switch {
	case s.BlankRows == SkipBlankRows:
		return blanks{true, true, true}
	case s.BlankRows == KeepBlankRows, of == hiveFamily:
		return blanks{emptiness: columns > 1, spaces: columns > 1}
	case of == sparkFamily: // it writes no empty line, not even for a lone null
		return blanks{emptiness: true, spaces: columns > 1}
	default:
		return blanks{emptiness: true, spaces: columns > 1 || needsValue, cells: needsValue}
	}
}

func (s *sniffer) decimalOf(body sample, form Form, wantsNumber map[int]bool) byte {
	// Semicolons are the sign of a country in which points stand between thousands.
	text, suspectsPoints := body.text[body.start:], form.delimiter == ';'
	cellsMayHoldCommas := bytes.IndexByte(text, ',') >= 0 &&
		(!form.splitsAtCommas() || form.quote != none && bytes.IndexByte(text, form.quote) >= 0)
	if !cellsMayHoldCommas && !suspectsPoints {
		return 0
	}
	rows := cellsOf(read(body, form.dialect, true, math.MaxInt, math.MaxInt).rows, form.columns)
	inferring := len(s.features) == 0
	// Where commas separate cells, "1,5" may well be a list, unless it is asked for as a number.
	for column := 0; column < form.columns && (inferring || !form.splitsAtCommas()); column++ {
		wantsNumber[column] = wantsNumber[column] || !slices.ContainsFunc(rows, func(row []string) bool {
			return s.kindOf(row[column]) == wordCell
		})
	}
	point, comma, either := s.findDecimal(rows, wantsNumber)
	switch {
	case point && (!comma || form.splitsAtCommas()):
		return '.'
	case comma && !point && (!inferring || !form.splitsAtCommas()),
		suspectsPoints && either && !point && !cellsMayHoldCommas:
		return ','
	default:
		return 0
	}
}
