package detect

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
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// ErrShortSample asks for more of the file.
var ErrShortSample = format.ErrShortHead

// A sample is the start of a file, of which the lines before start are to be skipped.
type sample struct {
	text  []byte
	final bool
	start int
	line  int64
}

// A sniffer detects one file's format, given what the user has said. Features is empty if they are to be inferred.
type sniffer struct {
	Options
	csv.Notation
	features []batch.Feature
	// keepsEmptyCells lets rows of nothing but delimiters show the format, if the file has no other rows.
	keepsEmptyCells bool
}

// Sniff finds the format of the file that starts with head. Final says that the file ends there too. If head is too
// short, the error is ErrShortSample. A head that is longer than needed does not change the result.
func Sniff(head []byte, final bool, options Options, features []batch.Feature) (csv.Format, error) {
	options = options.unescaped()
	for size := SampleBytes; ; size *= 2 {
		if len(head) <= size && !final {
			return csv.Format{}, ErrShortSample
		}
		s := sniffer{Options: options, Notation: newNotation(options), features: features}
		format, err := s.sniff(sample{text: head[:min(size, len(head))], final: len(head) <= size, line: 1})
		if !errors.Is(err, ErrShortSample) {
			return format, err
		}
		if size > csv.MaxRowBytes {
			return csv.Format{}, fmt.Errorf("the first %d MiB hold no table", csv.MaxRowBytes>>20)
		}
	}
}

func (s *sniffer) sniff(from sample) (csv.Format, error) {
	if first := from.text[:min(len(from.text), 256)]; s.Encoding == "" && 3*bytes.Count(first, []byte{0}) > len(first) {
		return csv.Format{}, errors.New(`the text is full of zero bytes, as UTF-16 without a byte-order mark is; ` +
			`give encoding="utf-16-le", "utf-16-be" or "utf-8"`)
	}
	s.skipLines(&from)
	chosen, err := s.chooseDelimiter(from)
	s.keepsEmptyCells = err == nil && len(chosen.rows) == 0 && !s.blankRules(2, csv.RFCFamily).SkipsEmptyCells &&
		!s.picksColumnsByName()
	if s.keepsEmptyCells {
		chosen, err = s.chooseDelimiter(from)
	}
	if err != nil {
		return csv.Format{}, err
	}
	format := csv.Format{
		Dialect:    chosen.Dialect,
		Notation:   s.Notation,
		Charset:    s.charset(),
		Blanks:     skipAllBlanks,
		Columns:    chosen.width,
		HasHeader:  chosen.hasHeader,
		BodyOffset: from.start,
		BodyLine:   from.line,
	}
	if chosen.width == 0 {
		return format, chosen.firstError()
	}
	// A header in another encoding is the cause of whatever else seems wrong with it.
	if first := chosen.rows[0]; chosen.hasHeader || chosen.ambiguity != nil {
		for _, name := range first.cells {
			if err := format.Charset.Check([]byte(name)); err != nil {
				return csv.Format{}, &LineError{first.line, fmt.Errorf("%.40q %w", name, err)}
			}
		}
	}
	for _, row := range chosen.rows {
		if err := format.CheckSparkQuoting(from.text[row.start:row.textEnd]); err != nil {
			return csv.Format{}, &LineError{row.line, err}
		}
	}
	if chosen.ambiguity != nil {
		return csv.Format{}, chosen.ambiguity
	}
	if chosen.hasTitle {
		format.TitleLines = int(chosen.rows[0].line - 1)
	}
	if header := chosen.rows[0]; format.HasHeader {
		format.Header = unique.Make(strings.Join(s.namesIn(header), csv.ListSeparator))
		format.BodyOffset = header.end
		format.BodyLine = header.line + int64(csv.CountLines(from.text[header.start:header.end]))
	}
	// The features are checked now, or a file of one line of data would pass for a header without rows.
	targets, err := csv.FindTargets(s.features, format.Names(), format.Columns)
	err = cmp.Or(err, format.CheckLists(targets, s.features))
	if err != nil {
		return csv.Format{}, err
	}
	format.Blanks = s.blankRules(format.Columns, format.Family)
	format.IsJava = format.Family != csv.RFCFamily && !format.IsDecimalStated
	format.IsInferred = s.file.hasInferredFeatures
	format.HasPlusSigns = slices.ContainsFunc(chosen.body(), func(row sampleRow) bool {
		return slices.ContainsFunc(row.cells, csv.IsShortSigned)
	})
	if !format.IsDecimalStated && !format.IsJava {
		from.start, from.line = format.BodyOffset, format.BodyLine
		format.DecimalMark = s.decimalOf(from, format, csv.NumberColumns(targets, s.features))
	}
	return format, nil
}

// excelHint is a first line that tells Excel the delimiter.
var excelHint = regexp.MustCompile(`^"?sep=([,;|:^~\t ])"?[\r\n]`)

// skipLines moves the sample's start past a byte-order mark, and past Excel's hint or the user's skip_rows.
func (s *sniffer) skipLines(from *sample) {
	if bytes.HasPrefix(from.text, []byte(csv.ByteOrderMark)) {
		from.start = len(csv.ByteOrderMark)
	}
	lines := 0
	hint := excelHint.FindSubmatch(from.text[from.start:min(from.start+8, len(from.text))])
	if hint != nil && s.family() == csv.RFCFamily {
		lines = 1
		if len(s.Delimiters) == 0 {
			s.Delimiters = []string{string(hint[1])}
		}
	}
	if s.SkipRows != nil {
		lines = *s.SkipRows
	}
	for ; lines > 0 && from.start < len(from.text); lines-- {
		end := len(from.text)
		if length := bytes.IndexAny(from.text[from.start:], "\r\n"); length >= 0 {
			end = from.start + length
		}
		from.start = csv.AfterLineEnd(from.text, end)
		from.line++
	}
}

func (s *sniffer) namesIn(header sampleRow) []string {
	names := make([]string, len(header.cells))
	for i, cell := range header.cells {
		names[i] = strings.ReplaceAll(cell, csv.ListSeparator, "")
	}
	return names
}

var skipAllBlanks = csv.BlankRules{SkipsEmptyLines: true, SkipsSpaceLines: true, SkipsEmptyCells: true}

// blankRules decides which blank rows are skipped. A row of empty cells is kept where it is a valid row of missing
// values.
func (s *sniffer) blankRules(columns int, of csv.Family) csv.BlankRules {
	needsValue := len(s.features) == 0 || slices.ContainsFunc(s.features, func(feature batch.Feature) bool {
		return feature.DType != batch.String && len(feature.Default) == 0
	})
	switch {
	case s.BlankRows == SkipBlankRows:
		return skipAllBlanks
	case s.BlankRows == KeepBlankRows, of == csv.HiveFamily:
		return csv.BlankRules{SkipsEmptyLines: columns > 1, SkipsSpaceLines: columns > 1}
	case of == csv.SparkFamily: // it writes no empty line, not even for a lone null
		return csv.BlankRules{SkipsEmptyLines: true, SkipsSpaceLines: columns > 1}
	default:
		return csv.BlankRules{
			SkipsEmptyLines: true, SkipsSpaceLines: columns > 1 || needsValue, SkipsEmptyCells: needsValue,
		}
	}
}

// decimalOf returns the file's decimal mark, or 0 if the sample does not tell.
func (s *sniffer) decimalOf(body sample, format csv.Format, wantsNumber map[int]bool) byte {
	// Semicolons are the sign of a country in which points stand between thousands.
	suspectsPoints := format.Delimiter == ';'
	text := body.text[body.start:]
	cellsMayHoldCommas := bytes.IndexByte(text, ',') >= 0 &&
		(!format.SplitsAtCommas() || format.Quote != csv.NoByte && bytes.IndexByte(text, format.Quote) >= 0)
	if !cellsMayHoldCommas && !suspectsPoints {
		return 0
	}
	rows := cellsOf(parseSample(body, format.Dialect, true, math.MaxInt, math.MaxInt).rows, format.Columns)
	inferring := len(s.features) == 0
	// Where commas separate cells, "1,5" may well be a list, unless it is asked for as a number.
	for column := 0; column < format.Columns && (inferring || !format.SplitsAtCommas()); column++ {
		wantsNumber[column] = wantsNumber[column] || !slices.ContainsFunc(rows, func(row []string) bool {
			return s.KindOf(row[column]) == csv.WordCell
		})
	}
	point, comma, either := s.findDecimalMarks(rows, wantsNumber)
	switch {
	case point && (!comma || format.SplitsAtCommas()):
		return '.'
	case comma && !point && (!inferring || !format.SplitsAtCommas()),
		suspectsPoints && either && !point && !cellsMayHoldCommas:
		return ','
	default:
		return 0
	}
}

// findDecimalMarks says whether these columns have numbers that need a decimal point, numbers that need a decimal
// comma, and numbers that can be read with either.
func (s *sniffer) findDecimalMarks(rows [][]string, columns map[int]bool) (point, comma, either bool) {
	for _, row := range rows {
		for column, cell := range row {
			if columns[column] && strings.ContainsAny(cell, ".,") && !s.IsNull([]byte(cell)) {
				withPoint, withComma := csv.NumberReadings(csv.TrimSpace([]byte(cell)))
				point = point || withPoint && !withComma
				comma = comma || withComma && !withPoint
				either = either || withPoint && withComma
			}
		}
	}
	return point, comma, either
}
