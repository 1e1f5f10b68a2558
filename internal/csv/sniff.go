package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/batch"
)

// Options are the user's word on a file's form. What they leave open is found from its content.
type Options struct {
	Header    *bool  `json:"header,omitempty"`
	Delimiter string `json:"delimiter,omitempty"`
}

// Validate refuses options that no file could have.
func (o Options) Validate() error {
	if len(o.Delimiter) > 1 || strings.ContainsAny(o.Delimiter, "\"\r\n0123456789+-.") {
		return fmt.Errorf("delimiter %q cannot be used; give one ASCII character that is not a quote, a line end or part of a number", o.Delimiter)
	}
	return nil
}

// ErrShortSample asks for more of the file.
var ErrShortSample = errors.New("the sample holds too few rows")

const (
	usualDelimiters = ",\t;|"
	sampleRows      = 20
)

// Form is how one file is written. Files of equal form can share decoders.
type Form struct {
	dialect
	columns int
	// header holds the column names, separated by NUL so that forms can be compared.
	header    string
	hasHeader bool
}

// NewFramer returns a framer for a file of this form, from its first byte.
func (f Form) NewFramer() *Framer { return &Framer{dialect: f.dialect, skipHeader: f.hasHeader} }

// Sniff finds the form of the file that starts with sample. Final says that it ends there too.
func Sniff(sample []byte, final bool, options Options, features []batch.Feature) (Form, error) {
	candidates := options.Delimiter
	if candidates == "" {
		candidates = usualDelimiters
	}
	var readings []reading
	for _, delimiter := range []byte(candidates) {
		readings = append(readings, read(sample, final, delimiter))
	}
	// A wrong delimiter can see an open quote where the right one sees none, so one is enough.
	enough := final || len(sample) > MaxRowBytes || slices.ContainsFunc(readings, func(r reading) bool { return len(r.rows) > 1 })
	if !enough {
		return Form{}, ErrShortSample
	}
	chosen, err := chooseDelimiter(readings, features)
	if err != nil {
		return Form{}, err
	}
	form := Form{dialect: chosen.dialect}
	if len(chosen.rows) == 0 {
		return form, chosen.err
	}
	form.columns = len(chosen.rows[0])
	if options.Header != nil {
		form.hasHeader = *options.Header
	} else if form.hasHeader, err = startsWithHeader(chosen.rows, features); err != nil {
		return Form{}, err
	}
	if form.hasHeader {
		form.header = strings.Join(chosen.rows[0], "\x00")
	}
	return form, nil
}

// A reading is the first rows of a file, supposing one delimiter.
type reading struct {
	dialect
	rows [][]string
	err  error // what ended the rows early
}

func read(sample []byte, final bool, delimiter byte) reading {
	result := reading{dialect: dialect{delimiter, '\n'}}
	// A bare CR ends rows if it ends the first one. Elsewhere it is text.
	byCR := Framer{dialect: dialect{delimiter, '\r'}}
	text := bytes.TrimLeft(bytes.TrimPrefix(sample, byteOrderMark), "\r\n")
	if firstLine, _, _ := bytes.Cut(text, []byte("\n")); bytes.Contains(bytes.TrimRight(firstLine, "\r"), []byte("\r")) {
		if spans, _, _ := byCR.Frame(firstLine, false, nil); len(spans) > 0 && int(spans[0].End) < len(firstLine)-1 {
			result.terminator = '\r'
		}
	}
	framer := Framer{dialect: result.dialect}
	// Framing a few rows at a time keeps the cost of a sniff apart from the size of the sample.
	for size := 4096; len(result.rows) < sampleRows && len(sample) > 0 && result.err == nil; size *= 2 {
		part := sample[:min(size, len(sample))]
		spans, consumed, err := framer.Frame(part, final && len(part) == len(sample), nil)
		for _, span := range spans[:min(len(spans), sampleRows-len(result.rows))] {
			cells, err := result.cells(part[span.Start:span.End])
			if err != nil {
				result.err = fmt.Errorf("line %d: %w", span.Position, err)
				return result
			}
			result.rows = append(result.rows, cells)
		}
		if err != nil {
			result.err = fmt.Errorf("line %d: %w", framer.Position(), err)
		}
		if len(part) == len(sample) {
			break
		}
		sample = sample[consumed:]
	}
	return result
}

func chooseDelimiter(readings []reading, features []batch.Feature) (reading, error) {
	fallback := readings[0]
	// Each test narrows the field, unless none would be left: bad rows are reported where they are.
	readings = slices.DeleteFunc(readings, func(r reading) bool { return len(r.rows) == 0 || len(r.rows[0]) < 2 })
	for _, fits := range []func(reading) bool{
		func(r reading) bool { return r.hasColumnsOf(features) },
		reading.isRectangular,
		func(r reading) bool { return r.hasNumbersFor(features) },
	} {
		if slices.ContainsFunc(readings, fits) {
			readings = slices.DeleteFunc(readings, func(r reading) bool { return !fits(r) })
		}
	}
	switch len(readings) {
	case 0:
		return fallback, nil
	case 1:
		return readings[0], nil
	default:
		return reading{}, fmt.Errorf("the cells could be separated by %q or by %q; say which with delimiter=",
			string(readings[0].delimiter), string(readings[1].delimiter))
	}
}

func (r reading) hasColumnsOf(features []batch.Feature) bool {
	_, err := findTargets(features, r.rows[0], len(r.rows[0]))
	return err == nil
}

func (r reading) isRectangular() bool {
	return r.err == nil && !slices.ContainsFunc(r.rows, func(row []string) bool { return len(row) != len(r.rows[0]) })
}

func (r reading) hasNumbersFor(features []batch.Feature) bool {
	targets, _ := findTargets(features, r.rows[0], len(r.rows[0]))
	last := r.rows[len(r.rows)-1]
	return !slices.ContainsFunc(targets, func(t target) bool {
		// A decimal comma counts, or "1,5;2" would pass for a 1 and some text.
		return features[t.feature].DType != batch.String &&
			(t.column >= len(last) || kindOf(strings.Replace(last[t.column], ",", ".", 1)) == wordCell)
	})
}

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

func startsWithHeader(rows [][]string, features []batch.Feature) (bool, error) {
	var words, numbers int
	for i := range features {
		for _, source := range sourcesOf(&features[i]) {
			if source.Name != "" {
				return true, nil
			}
			if features[i].DType == batch.String || source.Index < 0 || source.Index >= len(rows[0]) {
				continue
			}
			switch kindOf(rows[0][source.Index]) {
			case wordCell:
				words++
			case numberCell:
				numbers++
			}
		}
	}
	switch {
	case words > 0 && numbers > 0:
		return false, errors.New("the first row has both words and numbers where numbers belong, so it is a header or a bad row; say which with header=True or header=False")
	case words+numbers > 0:
		return words > 0, nil
	}
	// The features' own cells say nothing, but other columns may.
	for column, cell := range rows[0] {
		if kindOf(cell) == wordCell && holdsNumbers(rows[1:], column) {
			return true, nil
		}
	}
	if slices.ContainsFunc(rows[0], func(cell string) bool { return kindOf(cell) == numberCell }) ||
		!slices.ContainsFunc(rows[0], func(cell string) bool { return kindOf(cell) == wordCell }) {
		return false, nil
	}
	return false, errors.New("the first row could be a header or data; say which with header=True or header=False")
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
